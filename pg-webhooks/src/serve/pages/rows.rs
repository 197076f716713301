//! The columns that the pages read from the extension's views and functions.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Time(pub Timestamp);

impl TryFrom<String> for Time {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

/// A filter, or the labels that a type can have.
#[derive(Deserialize)]
pub struct Labels(Map<String, Value>);

impl Labels {
    /// Each label with each of its values.
    pub fn pairs(&self) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for (name, values) in &self.0 {
            for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
                pairs.push((name.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into)));
            }
        }
        pairs
    }
}

#[derive(Deserialize)]
pub struct Viewer {
    pub account: Option<String>,
    pub access: String,
    pub now: Time,
    /// Whether the token expires soon enough to travel in a link.
    pub is_brief: bool,
}

#[derive(Deserialize)]
pub struct Secret {
    /// Null while it is missing.
    pub updated_at: Option<Time>,
    pub overlap_until: Option<Time>,
    pub public_key: Option<String>,
}

#[derive(Deserialize)]
pub struct Endpoint {
    pub id: String,
    pub url: String,
    pub state: String,
    pub held: bool,
    pub events: Vec<String>,
    pub filter: Labels,
    pub header_names: Vec<String>,
    pub description: Option<String>,
    pub max_concurrency: i64,
    pub rate_limit: Option<f64>,
    pub ordered: bool,
    pub batch_size: Option<i64>,
    pub consecutive_failures: i64,
    pub credentials: Vec<String>,
    pub created_at: Time,
    pub updated_at: Time,
    /// Only in the list of endpoints.
    #[serde(default)]
    pub activity: Vec<Bucket>,
    /// Only outside that list, as is the next.
    pub template_text: Option<String>,
    pub batch_seconds: Option<f64>,
}

#[derive(Deserialize)]
pub struct Stats {
    pub pending: i64,
    pub last_error: Option<String>,
    pub last_error_at: Option<Time>,
    pub last_success_at: Option<Time>,
}

#[derive(Deserialize)]
pub struct Pause {
    pub id: String,
    pub url: String,
    pub message: Option<String>,
    pub last_error: Option<String>,
    pub missed_since: Time,
}

#[derive(Deserialize)]
pub struct Profile {
    pub scheme: String,
    pub header_prefix: String,
}

#[derive(Deserialize)]
pub struct Delivery {
    pub id: String,
    pub event_id: String,
    pub event_type: Option<String>,
    pub endpoint: String,
    pub url: Option<String>,
    pub livemode: bool,
    pub state: String,
    pub attempts: i64,
    pub http_status: Option<u16>,
    pub duration_ms: Option<f64>,
    pub next_retry_at: Option<Time>,
    pub error: Option<String>,
    pub response_excerpt: Option<String>,
    pub request_headers: Option<Labels>,
    pub subscriber_email: Option<String>,
    pub subject: Option<String>,
    pub replay_of: Option<String>,
    pub replayable: Option<bool>,
    pub batched: Option<bool>,
    pub created_at: Time,
}

/// A page of a search that found nothing has one row, which only carries the cursor.
#[derive(Deserialize)]
pub struct Found {
    pub next: Option<String>,
    #[serde(flatten)]
    pub delivery: Option<Delivery>,
}

#[derive(Deserialize)]
pub struct Attempt {
    pub attempt: i64,
    pub attempted_at: Time,
    pub http_status: Option<u16>,
    pub duration_ms: Option<f64>,
    pub error: Option<String>,
    pub response_excerpt: Option<String>,
}

#[derive(Deserialize)]
pub struct TestResult {
    pub success: bool,
    pub event_id: String,
    pub delivery_id: String,
    pub http_status: Option<u16>,
    pub duration_ms: Option<f64>,
    pub error: Option<String>,
    pub response_excerpt: Option<String>,
    pub reachable: bool,
    pub reachable_detail: Option<String>,
}

#[derive(Deserialize)]
pub struct Bucket {
    pub start: Time,
    pub successes: i64,
    pub failures: i64,
    pub avg_duration_ms: f64,
    pub max_duration_ms: f64,
}

#[derive(Deserialize)]
pub struct EventType {
    pub r#type: String,
    pub description: Option<String>,
    pub available: bool,
    pub labels: Labels,
    pub example: Option<String>,
    pub schema: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
pub struct Target {
    pub id: String,
    pub url: String,
}

#[derive(Deserialize)]
pub struct Notice {
    pub id: i64,
    pub created_at: Time,
    pub account: String,
    pub endpoint: String,
    pub kind: String,
    pub message: String,
}

#[derive(Deserialize)]
pub struct Check {
    pub name: String,
    pub ok: Option<bool>,
    pub detail: Option<String>,
    pub hint: Option<String>,
}

#[derive(Deserialize)]
pub struct Backlog {
    pub pending: i64,
    pub oldest_pending_at: Option<Time>,
}

#[derive(Deserialize)]
pub struct Account {
    pub account: String,
    pub endpoints: i64,
    pub failing_endpoints: i64,
    pub pending: i64,
}

#[derive(Deserialize)]
pub struct Failing {
    pub position: i64,
    pub matches: bool,
    /// Whether the page examined no more after it.
    pub is_last: bool,
    pub account: String,
    pub endpoint: String,
    pub url: String,
    pub state: String,
    pub consecutive_failures: i64,
    pub last_error: Option<String>,
    pub last_success_at: Option<Time>,
}

#[derive(Deserialize)]
pub struct Watch {
    pub relation: String,
    pub kind: String,
    pub event: Option<String>,
    pub operations: Option<Vec<String>>,
    pub account: Option<String>,
    pub account_column: Option<String>,
    pub problem: Option<String>,
}

#[derive(Deserialize)]
pub struct Token {
    pub id: String,
    pub account: Option<String>,
    pub access: String,
    pub description: Option<String>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub expired: bool,
}
