//! Whether real events can reach an endpoint, judged by its subscription and the catalog.

use super::event_type::{fold, is_ours, matching_patterns};
use super::labels::Filter;

const NOTICES: [&str; 2] = ["webhook.endpoint_paused", "webhook.delivery_dead"];

pub struct KnownType {
    pub name: String,
    pub available: bool,
    pub labels: Filter,
}

/// Why no event can arrive, if none can.
pub fn obstacle(patterns: &[String], filter: &Filter, catalog: &[KnownType]) -> Option<&'static str> {
    let mut is_any_sent = false;
    for pattern in patterns.iter().map(|pattern| fold(pattern)) {
        let matches = |name: &str| matching_patterns(name).contains(&pattern);
        let known: Vec<_> = catalog.iter().filter(|known| matches(&known.name)).collect();
        let (is_sent, passes) = if is_ours(&pattern) {
            // Notices carry no labels.
            (NOTICES.into_iter().any(matches), filter.is_empty())
        } else if known.is_empty() || (pattern == "*" && filter.is_empty()) {
            // Types outside the catalog work too, and nothing is known against them.
            (true, true)
        } else {
            let mut available = known.iter().filter(|known| known.available).peekable();
            (available.peek().is_some(), available.any(|known| filter.can_accept(&known.labels)))
        };
        if is_sent && passes {
            return None;
        }
        is_any_sent |= is_sent;
    }
    Some(if is_any_sent {
        "The endpoint's filter excludes every event type that it subscribes to."
    } else {
        "The endpoint subscribes only to event types that are not sent yet."
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_reach_a_subscriber_to_them_unless_it_has_a_filter() {
        let judge = |pattern: &str, filter| obstacle(&[pattern.into()], &Filter::parse(filter).unwrap(), &[]);
        assert_eq!([judge("webhook.*", "{}"), judge("Webhook.Delivery_Dead", "{}")], [None; 2]);
        assert!(judge("webhook.*", r#"{"shop": "oslo"}"#).unwrap().contains("filter"));
        assert!(judge("webhook.test", "{}").unwrap().contains("not sent"));
    }
}
