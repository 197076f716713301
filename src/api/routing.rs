//! The routing rules, for the SQL that must agree with `emit`.

use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::error::Result;
use crate::routing::event_type;
use crate::routing::labels::{Filter, Labels};
use crate::routing::reachability::{self, KnownType};

sql_functions! {
    fn fold(name: Text) -> Result<String> {
        Ok(event_type::fold(&name))
    }

    fn matching_patterns(r#type: Text) -> Result<Vec<String>> {
        Ok(event_type::matching_patterns(&r#type))
    }

    fn filter_accepts(filter: Jsonb, labels: Option<Jsonb>) -> Result<bool> {
        let labels = labels.and_then(|json| Labels::parse(&json.0).ok()).unwrap_or_default();
        Ok(stored_filter(&filter.0).accepts(&labels))
    }

    fn routing_obstacle(patterns: Vec<Option<String>>, filter: Jsonb) -> Result<Option<&'static str>> {
        let catalog = query!("catalog").rows(&[], |row| KnownType { name: row.next(), available: row.next(), labels: stored_filter(&row.next::<Text>()) });
        let patterns: Vec<_> = patterns.into_iter().flatten().collect();
        Ok(reachability::obstacle(&patterns, &stored_filter(&filter.0), &catalog))
    }
}

fn stored_filter(json: &str) -> Filter {
    Filter::parse(json).expect("checked when it was saved")
}
