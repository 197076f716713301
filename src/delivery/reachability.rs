//! Whether real events can reach an endpoint, judged by its subscription and the catalog.

use super::event_type::{fold, matching_patterns};
use super::labels::Filter;

pub struct KnownType {
    pub name: String,
    pub available: bool,
    pub labels: Filter,
}

/// Why no event can arrive, if none can.
pub fn obstacle(patterns: &[String], filter: &Filter, catalog: &[KnownType]) -> Option<&'static str> {
    let mut subscribed = Vec::new();
    for pattern in patterns.iter().map(|pattern| fold(pattern)) {
        let before = subscribed.len();
        subscribed.extend(catalog.iter().filter(|known| matching_patterns(&known.name).contains(&pattern)));
        // Types outside the catalog work too, and nothing is known against them.
        if subscribed.len() == before || (pattern == "*" && filter.is_empty()) {
            return None;
        }
    }
    subscribed.retain(|known| known.available);
    if subscribed.is_empty() {
        Some("The endpoint subscribes only to event types that are not sent yet.")
    } else if !subscribed.iter().any(|known| filter.can_accept(&known.labels)) {
        Some("The endpoint's filter excludes every event type that it subscribes to.")
    } else {
        None
    }
}
