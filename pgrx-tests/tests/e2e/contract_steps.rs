//! Steps that the tests of the delivery contracts share.

use webhooks_e2e::{Db, Fixture, Request, SqlError};

const CONFIGURATION: &str = "TABLE webhooks.endpoints; TABLE webhooks.secrets; TABLE webhooks.profiles; \
    TABLE webhooks.event_types; SELECT count(*) FROM webhooks.events";

/// The call of a function in `webhooks` must fail, name the parameter, state the rule, and change nothing.
#[track_caller]
pub fn assert_refuses(db: &Db, call: &str, parameter: &str, rule: &str) -> SqlError {
    let before = db.lines(CONFIGURATION);
    let error = db.error(&format!("SELECT webhooks.{call}"));
    error.assert_column(parameter).assert_mentions(rule);
    assert_eq!(db.lines(CONFIGURATION), before, "{call}");
    error
}

/// Calls a function in `webhooks`, and returns its value.
#[track_caller]
pub fn call(db: &Db, call: &str) -> String {
    db.value(&format!("SELECT webhooks.{call}"))
}

/// Emits an event, and returns the request that it makes to the endpoint, once that is recorded.
#[track_caller]
pub fn next_request(fx: &Fixture, endpoint: &str) -> Request {
    fx.emit_and_wait(&format!("endpoint = '{endpoint}' AND state = 'success'"));
    last_request(fx, endpoint)
}

#[track_caller]
pub fn last_request(fx: &Fixture, endpoint: &str) -> Request {
    fx.receiver.requests_to(&format!("/{endpoint}")).pop().expect("a request")
}

/// Emits with these arguments, and returns the endpoints that got a delivery, sorted and joined by spaces.
#[track_caller]
pub fn routed_to(db: &Db, arguments: &str) -> String {
    let event = call(db, &format!("emit({arguments})"));
    db.lines(&format!("SELECT endpoint FROM webhooks.deliveries WHERE event_id = '{event}' ORDER BY 1")).join(" ")
}

/// The seconds from the end of the latest attempt to the next, for the deliveries that meet a condition.
#[track_caller]
pub fn waits(db: &Db, condition: &str) -> Vec<f64> {
    let seconds = db.lines(&format!(
        "SELECT extract(epoch FROM d.next_retry_at - a.attempted_at) - a.duration_ms / 1000.0
         FROM (SELECT * FROM webhooks.deliveries WHERE {condition}) d
         JOIN webhooks.attempts a ON a.delivery_id = d.id AND a.attempt = d.attempts"
    ));
    seconds.iter().map(|seconds| seconds.parse().expect("a waiting retry")).collect()
}
