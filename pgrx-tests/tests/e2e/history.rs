//! An endpoint's history.

use webhooks_e2e::{Fixture, Reply};

fn events_in(fx: &Fixture, arguments: &str) -> Vec<String> {
    fx.db.lines(&format!("SELECT event_id FROM webhooks.history({arguments})"))
}

#[test]
fn history_is_newest_first_and_pages_by_fifty() {
    let fx = Fixture::with_endpoint("crm");
    fx.endpoint("erp");
    let mut events: Vec<_> = (0..60).map(|_| fx.db.emit("order.paid", "{}")).collect();
    events.reverse();
    fx.db.wait_until_drained();

    assert_eq!(events_in(&fx, "'crm'"), events[..50]);
    assert_eq!(events_in(&fx, "'crm', max_rows => 3"), events[..3]);
    let last = fx.db.value("SELECT id FROM webhooks.history('crm') OFFSET 49");
    assert_eq!(events_in(&fx, &format!("'crm', before => '{last}'")), events[50..]);
}

#[test]
fn history_filters_by_state_and_by_mode() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply_in_turn("/crm", [503, 200, 400, 200].map(Reply::status));
    let [pending, success, failed] = [(); 3].map(|()| fx.emit_and_wait("attempts = 1").0);
    let test = fx.db.value("SELECT event_id FROM webhooks.test_endpoint('crm')");

    let cases: [(&str, &[&str]); 7] = [
        ("mode => 'all'", &[&test, &failed, &success, &pending]),
        ("mode => 'production'", &[&failed, &success, &pending]),
        ("mode => 'test'", &[&test]),
        ("state => 'pending'", &[&pending]),
        ("state => 'failed'", &[&failed]),
        ("state => 'dead'", &[]),
        ("mode => 'production', state => 'success'", &[&success]),
    ];
    for (filter, expected) in cases {
        assert_eq!(events_in(&fx, &format!("'crm', {filter}")), expected, "{filter}");
    }
}

#[test]
fn a_row_shows_what_a_settings_page_needs() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply("/crm", Reply::status(503).body("try later"));
    let event = fx.db.emit("subscriber.created", r#"{"subscriber": {"email": "zoe@example.com"}}"#);
    let delivery = fx.db.wait_for_delivery(&event, "attempts = 1");

    let row = fx.db.value(
        "SELECT id, event_id, event_type, state, http_status, attempts, subscriber_email,
                response_excerpt, replayable, error ~ '503', duration_ms >= 0,
                now() BETWEEN created_at AND next_retry_at
         FROM webhooks.history('crm')",
    );
    let shown = "subscriber.created|pending|503|1|zoe@example.com|try later|f|t|t|t";
    assert_eq!(row, format!("{delivery}|{event}|{shown}"));
    assert!(delivery.starts_with("dlv_"));
}

#[test]
fn history_refuses_a_foreign_or_null_endpoint_and_unknown_filters() {
    let fx = Fixture::with_endpoint("crm");
    for (arguments, parameter) in [
        ("'crm', account => 'acme'", "endpoint"),
        ("NULL", "endpoint"),
        ("'crm', account => NULL", "account"),
        ("'crm', mode => 'live'", "mode"),
        ("'crm', state => 'done'", "state"),
        ("'crm', max_rows => -1", "max_rows"),
    ] {
        fx.db.error(&format!("SELECT * FROM webhooks.history({arguments})")).assert_column(parameter);
    }
}

#[test]
fn unsuccessful_means_failed_and_dead() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "retry_delays => '{}'");
    for status in [400, 200, 503] {
        fx.receiver.reply("/crm", Reply::status(status));
        fx.emit_and_wait("state <> 'pending'");
    }
    fx.db.execute("SELECT webhooks.hold('crm'), webhooks.emit('order.paid', '{}')");
    assert_eq!(fx.db.lines("SELECT state FROM webhooks.history('crm', state => ' Unsuccessful')"), ["dead", "failed"]);
}
