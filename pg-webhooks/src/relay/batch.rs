//! Events on their way, as one array for each column.

use tokio_postgres::Row;

/// What `emit` was given, named and ordered as both `webhooks_outbox.read` and `webhooks.feed_source` have them.
pub const COLUMNS: [&str; 8] =
    ["types", "data", "accounts", "subjects", "labels", "idempotency_keys", "endpoints", "send_ats"];

/// A result of `webhooks_outbox.read`.
pub struct Batch(pub Row);

/// What the hub made of a batch. An event with no reason is in its hands.
pub struct Receipt {
    pub numbers: Vec<i64>,
    pub ids: Vec<String>,
    pub reasons: Vec<Option<String>>,
}

impl Batch {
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
