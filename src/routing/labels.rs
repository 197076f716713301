//! Labels on events, and the filters that select by them. Case and outer spaces do not count.

use crate::invalid::{Invalid, quoted};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};

const MAX_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct Labels(BTreeMap<String, String>);

/// The values wanted for each label; in the catalog, the values that a type can carry.
#[derive(Default)]
pub struct Filter(BTreeMap<String, BTreeSet<String>>);

impl Labels {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        let hint = "Give an object of strings, such as {\"product\": \"marketing\"}.";
        let invalid = |detail| Invalid::new("invalid labels", detail, hint);
        let mut labels = BTreeMap::new();
        for (name, value) in object(json).map_err(invalid)? {
            match value {
                Value::String(value) => drop(labels.insert(fold(&name), fold(&value))),
                Value::Null => {}
                _ => return Err(invalid(format!("The value of {} must be a string.", quoted(&name)))),
            }
        }
        Ok(Self(labels))
    }
}

impl Filter {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        let hint = "List the values for each label, as in {\"product\": [\"marketing\"]}.";
        let invalid = |detail| Invalid::new("invalid list of label values", detail, hint);
        let mut filter = Self::default();
        for (name, values) in object(json).map_err(invalid)? {
            let values = values.as_array().map_or(std::slice::from_ref(&values), Vec::as_slice);
            let folded: Option<Vec<_>> = values.iter().map(|value| value.as_str().map(fold)).collect();
            let folded = folded
                .filter(|folded| !folded.is_empty())
                .ok_or_else(|| invalid(format!("{} must list at least one value, and only strings.", quoted(&name))))?;
            filter.0.entry(fold(&name)).or_default().extend(folded);
        }
        Ok(filter)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn accepts(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(name, wanted)| labels.0.get(name).is_some_and(|value| wanted.contains(value)))
    }

    /// A label that `carried` does not list may have any value.
    pub fn can_accept(&self, carried: &Filter) -> bool {
        self.0.iter().all(|(name, wanted)| carried.0.get(name).is_none_or(|values| !wanted.is_disjoint(values)))
    }
}

fn object(json: &str) -> Result<Map<String, Value>, String> {
    if json.len() > MAX_BYTES {
        return Err(format!("The JSON has {} bytes, and the limit is {MAX_BYTES}.", json.len()));
    }
    serde_json::from_str(json).map_err(|_| "The value must be a JSON object.".to_owned())
}

fn fold(text: &str) -> String {
    text.trim().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn every_label_that_a_filter_names_must_match() {
        let filter = Filter::parse(r#"{"product": "marketing", "domain": ["a", "B"]}"#).unwrap();
        for (labels, accepted) in [
            (r#"{"product": "Marketing", "domain": "b", "other": "x"}"#, true),
            (r#"{"product": "marketing", "domain": "c"}"#, false),
            (r#"{"product": "marketing"}"#, false),
        ] {
            assert_eq!(filter.accepts(&Labels::parse(labels).unwrap()), accepted, "{labels}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn labels_pass_a_filter_made_of_them(labels in prop::collection::btree_map(r"\PC{0,4}", r"\PC{0,4}", 0..4)) {
            let json = serde_json::to_string(&labels).unwrap();
            prop_assert!(Filter::parse(&json).unwrap().accepts(&Labels::parse(&json).unwrap()));
        }

        #[test]
        fn only_an_object_is_a_filter(json in r#"[\[\]{}":,a1 ]{0,12}"#) {
            let is_object = json.trim().starts_with('{');
            prop_assert!(is_object || Filter::parse(&json).is_err());
        }
    }
}
