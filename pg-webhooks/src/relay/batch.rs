//! Events on their way, as one array for each column.

use tokio_postgres::Row;

/// What `emit` was given and when, named and ordered as both `webhooks_outbox.read` and `webhooks.feed_source` have them.
pub const COLUMNS: [&str; 9] =
    ["types", "data", "accounts", "subjects", "labels", "idempotency_keys", "endpoints", "send_ats", "queued_ats"];

/// A result of `webhooks_outbox.read`.
pub struct Batch(pub Row);

/// What the hub made of a batch. An event with no reason is in its hands.
pub struct Receipt {
    pub numbers: Vec<i64>,
    pub ids: Vec<String>,
    pub reasons: Vec<Option<String>>,
}

/// The hub that an outbox feeds, and how many batches have left it. The two databases must agree on both.
#[derive(PartialEq)]
pub struct Progress {
    pub hub: String,
    pub batches: i64,
}

impl Batch {
    pub fn progress(&self) -> Option<Progress> {
        Some(Progress { hub: self.0.get::<_, Option<_>>("hub")?, batches: self.0.get("batches") })
    }

    pub fn numbers(&self) -> Vec<i64> {
        self.0.get::<_, Option<_>>("numbers").unwrap_or_default()
    }

    pub fn ids(&self) -> Vec<String> {
        self.0.get::<_, Option<_>>("ids").unwrap_or_default()
    }

    pub fn column(&self, name: &str) -> Vec<Option<&str>> {
        self.0.get::<_, Option<_>>(name).unwrap_or_default()
    }

    /// Where to read next, once this batch has been cleared.
    pub fn place(&self) -> serde_json::Value {
        self.0.get("place")
    }

    pub fn server_run(&self) -> &str {
        self.0.get("server_run")
    }

    pub fn has_more(&self) -> bool {
        self.0.get("has_more")
    }

    pub fn lag_seconds(&self) -> f64 {
        self.0.get("lag_seconds")
    }
}
