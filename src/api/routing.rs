//! The routing rules, for the SQL that must agree with `emit`.

use crate::outbox;
use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::error::{Error, Result};
use crate::routing::event_type;
use crate::routing::labels::{Filter, Labels};
use crate::routing::reachability::{self, KnownType};

sql_functions! {
    fn fold(name: Text) -> Result<String> {
        Ok(event_type::fold(&name))
    }

    fn type_pattern(r#type: Text) -> Result<String> {
        event_type::parse_pattern(&r#type).map(event_type::fold).map_err(|invalid| Error::invalid("type", invalid))
    }

    fn matching_patterns(r#type: Text) -> Result<Vec<String>> {
        Ok(event_type::matching_patterns(&r#type))
    }

    /// Whether `emit` would give the endpoint such an event, were the endpoint active.
    fn endpoint_wants(endpoint: i32, account: Text, r#type: Text, subject: Option<Text>, labels: Option<Jsonb>) -> Result<bool> {
        let routing = outbox::routing(&account, &r#type);
        Ok(routing.subscriber(endpoint).is_some_and(|subscriber| routing.matches(subscriber, subject.as_deref(), &stored_labels(labels))))
    }

    /// Called by the SQL of 0.1.0, until the update.
    fn filter_accepts(filter: Jsonb, labels: Option<Jsonb>) -> Result<bool> {
        Ok(stored_filter(&filter.0).accepts(&stored_labels(labels)))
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

fn stored_labels(json: Option<Jsonb>) -> Labels {
    json.and_then(|json| Labels::parse(&json.0).ok()).unwrap_or_default()
}
