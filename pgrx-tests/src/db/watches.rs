//! Reading the events that triggers store.

use serde_json::Value;

use super::Db;

impl Db {
    /// Runs statements, and returns the type and the data of each event that they stored, in order.
    #[track_caller]
    pub fn events_of(&self, sql: &str) -> Vec<(String, Value)> {
        let before = self.count("webhooks.events");
        self.execute(sql);
        self.events_after(before)
    }

    /// All events but the first `skipped`.
    #[track_caller]
    pub fn events_after(&self, skipped: i64) -> Vec<(String, Value)> {
        let rows =
            self.rows(&format!("SELECT type, payload FROM webhooks.events ORDER BY created_at OFFSET {skipped}"));
        let data = |payload: &str| serde_json::from_str::<Value>(payload).expect("a JSON payload")["data"].take();
        rows.iter().map(|row| (row[0].clone(), data(&row[1]))).collect()
    }

    /// The types of the events that the statements stored, joined by spaces.
    #[track_caller]
    pub fn types_of(&self, sql: &str) -> String {
        Vec::from_iter(self.events_of(sql).into_iter().map(|(kind, _)| kind)).join(" ")
    }

    /// The data of the only event that the statements stored.
    #[track_caller]
    pub fn data_of(&self, sql: &str) -> Value {
        let mut events = self.events_of(sql);
        assert_eq!(events.len(), 1, "{sql:.2000}\ngave {events:?}");
        events.remove(0).1
    }

    /// What `watches` says is broken, after checking that `health` agrees.
    #[track_caller]
    pub fn watch_problems(&self) -> String {
        let problems = self.lines("SELECT problem FROM webhooks.watches WHERE NOT ok").join(" ");
        assert_eq!(self.is_true("SELECT ok FROM webhooks.health WHERE name = 'watches'"), problems.is_empty());
        problems
    }

    /// The account, type and subject of each event that the statements stored, with these paths into its data.
    #[track_caller]
    pub fn summary_of(&self, sql: &str, paths: &[&str]) -> Vec<String> {
        let before = self.count("webhooks.events");
        self.execute(sql);
        let values: String = paths.iter().map(|path| format!(", payload::json #>> '{{data,{path}}}'")).collect();
        self.lines(&format!(
            "SELECT account, type, subject{values} FROM webhooks.events ORDER BY created_at OFFSET {before}"
        ))
    }

    /// The messages, details and hints of the warnings that the statements gave.
    #[track_caller]
    pub fn warnings_of(&self, sql: &str) -> String {
        self.take_notices();
        self.execute(sql);
        let warnings = self.take_notices().into_iter().filter(|notice| notice.severity == "WARNING");
        warnings.map(|warning| format!("{} {} {}\n", warning.message, warning.detail, warning.hint)).collect()
    }
}
