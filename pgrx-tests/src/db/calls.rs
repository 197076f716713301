//! Calling the extension's functions.

use super::{Db, SqlError, quote};

const CONFIGURATION: &str = "TABLE webhooks.endpoints; TABLE webhooks.secrets; TABLE webhooks.profiles; \
    TABLE webhooks.event_types; SELECT count(*) FROM webhooks.events";

impl Db {
    /// Calls a function of the `webhooks` schema, such as `hold('crm')`, and returns its value.
    #[track_caller]
    pub fn call(&self, call: &str) -> String {
        self.value(&format!("SELECT webhooks.{call}"))
    }

    /// The call must fail, name the parameter, state the rule, and change nothing.
    #[track_caller]
    pub fn assert_refuses(&self, call: &str, parameter: &str, rule: &str) -> SqlError {
        let before = self.lines(CONFIGURATION);
        let error = self.error(&format!("SELECT webhooks.{call}"));
        error.assert_column(parameter).assert_mentions(rule);
        assert_eq!(self.lines(CONFIGURATION), before, "{call}");
        error
    }

    /// Creates the extension and the default account's secret, and returns the secret.
    #[track_caller]
    pub fn install(&self) -> String {
        self.execute("CREATE EXTENSION webhooks");
        let secret = self.value("SELECT webhooks.generate_secret()");
        self.take_notices();
        secret
    }

    /// Creates an `internal` endpoint. `options` are further named arguments, such as
    /// `profile => 'standard'`, or empty. Returns the endpoint's own secret, or `NULL`.
    #[track_caller]
    pub fn create_endpoint(&self, id: &str, url: &str, options: &str) -> String {
        let (id, url) = (quote(id), quote(url));
        let comma = if options.is_empty() { "" } else { ", " };
        self.value(&format!(
            "SELECT secret FROM webhooks.create_endpoint(
                {url}, id => {id}, internal => true{comma}{options})"
        ))
    }

    /// Creates an ordinary endpoint, as a tenant would.
    #[track_caller]
    pub fn create_public_endpoint(&self, id: &str, url: &str) {
        let (id, url) = (quote(id), quote(url));
        self.execute(&format!("SELECT webhooks.create_endpoint({url}, id => {id})"));
    }

    /// Returns the new delivery's id.
    #[track_caller]
    pub fn replay(&self, delivery: &str) -> String {
        self.value(&format!("SELECT webhooks.replay({})", quote(delivery)))
    }

    /// Returns how many deliveries became due.
    #[track_caller]
    pub fn retry_now(&self, delivery: &str) -> i64 {
        self.int(&format!("SELECT webhooks.retry_now({})", quote(delivery)))
    }

    /// Returns the event's id.
    #[track_caller]
    pub fn emit(&self, event_type: &str, data: &str) -> String {
        let (event_type, data) = (quote(event_type), quote(data));
        self.value(&format!("SELECT webhooks.emit({event_type}, {data})"))
    }

    /// Emits `{"n": 1}` to `{"n": count}` in one statement.
    #[track_caller]
    pub fn emit_many(&self, event_type: &str, count: usize) {
        self.execute(&format!(
            "SELECT count(webhooks.emit({}, json_build_object('n', n)))
             FROM generate_series(1, {count}) n",
            quote(event_type)
        ));
    }

    /// Emits with these arguments, and returns the endpoints that got a delivery, sorted and joined by spaces.
    #[track_caller]
    pub fn routed_to(&self, arguments: &str) -> String {
        let event = self.call(&format!("emit({arguments})"));
        self.lines(&format!("SELECT endpoint FROM webhooks.deliveries WHERE event_id = '{event}' ORDER BY 1")).join(" ")
    }
}
