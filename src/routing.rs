//! The rules that decide which endpoints want an event. They need no database.

pub mod event_type;
pub mod labels;
pub mod reachability;
