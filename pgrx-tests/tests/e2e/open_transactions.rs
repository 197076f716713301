//! An application that leaves a transaction open never stalls the other endpoints.

use webhooks_e2e::{Fixture, Reply};

fn other_endpoint_flows(fx: &Fixture) {
    let event = fx.db.emit("other.event", "{}");
    fx.db.wait_for_delivery(&event, "state = 'success'");
}

fn with_two_endpoints() -> Fixture {
    let fx = Fixture::new();
    fx.endpoint_with("locked", "events => '{order.*}'");
    fx.endpoint_with("other", "events => '{other.*}'");
    fx
}

#[test]
fn an_uncommitted_call_delays_only_its_own_rows_and_a_rollback_loses_no_outcome() {
    let fx = with_two_endpoints();
    let application = fx.cluster.connect();
    let calls = [
        "cancel(endpoint => 'locked')",
        "erase('order:1')",
        "disable_endpoint('locked')",
        "delete_endpoint('locked')",
        "purge('0')",
        "rotate_secret()",
        "hold_all()",
    ];
    for (round, call) in calls.iter().enumerate() {
        let gate = fx.receiver.hold_replies("/locked", Reply::ok());
        let event = fx.db.call("emit('order.paid', '{}', subject => 'order:1')");
        fx.receiver.wait_for_path("/locked", round + 1);
        application.execute(&format!("BEGIN; SELECT webhooks.{call}"));
        gate.open();
        other_endpoint_flows(&fx);
        other_endpoint_flows(&fx);

        application.execute("ROLLBACK");
        fx.db.wait_for_delivery(&event, "state = 'success' AND attempts = 1");
        assert_eq!(fx.receiver.requests_to("/locked").len(), round + 1, "{call}");
    }
}

#[test]
fn a_backlog_under_an_uncommitted_cancel_is_not_sent_on_and_on() {
    const BACKLOG: usize = 4000;
    let fx = with_two_endpoints();
    let gate = fx.receiver.hold_replies("/locked", Reply::ok());
    fx.db.emit_many("order.paid", BACKLOG);
    fx.receiver.wait_for(1);
    let application = fx.cluster.connect();
    application.execute("BEGIN; SELECT webhooks.cancel(endpoint => 'locked')");
    gate.open();
    fx.db.emit_many("other.event", BACKLOG);
    fx.db.wait_for("SELECT pending FROM webhooks.endpoint_stats WHERE endpoint = 'other'", "0");
    application.execute("COMMIT");

    let sent = fx.receiver.requests_to("/locked").len();
    assert!(sent < BACKLOG / 2, "{sent} outcomes were kept in memory");
    fx.db.wait_until_drained();
}

#[test]
fn locked_tables_cost_no_attempt_and_no_repeat() {
    let fx = with_two_endpoints();
    let application = fx.cluster.connect();
    application.execute(
        "CREATE TABLE orders (id int); SELECT webhooks.watch('orders', '{id}');
         COMMIT; BEGIN; LOCK orders; LOCK webhooks.deliveries IN ACCESS SHARE MODE",
    );
    other_endpoint_flows(&fx);

    // As CREATE INDEX does. Nothing can be recorded, and sending goes on.
    application.execute("LOCK webhooks_internal.history IN SHARE MODE");
    for sent in 2..=10 {
        fx.db.emit("other.event", "{}");
        fx.receiver.wait_for(sent);
    }
    application.execute("COMMIT");
    fx.db.wait_until_drained();

    // As VACUUM FULL does.
    application.execute("BEGIN; LOCK webhooks_internal.secret");
    let event = fx.db.emit("other.event", "{}");
    application.wait_until_blocking();
    application.execute("COMMIT");
    fx.db.wait_for_delivery(&event, "state = 'success'");
    assert_eq!((fx.receiver.request_count(), fx.db.count("webhooks.attempts")), (11, 11));
    assert!(!fx.cluster.log().contains("worker failed"));
}
