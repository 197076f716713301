//! Sending a finished delivery again.

use webhooks_e2e::{Fixture, Reply, SqlError};

#[track_caller]
fn refusal(fx: &Fixture, delivery: &str) -> SqlError {
    let before = fx.db.count("webhooks.deliveries");
    let error = fx.db.error(&format!("SELECT webhooks.replay('{delivery}')"));
    assert_eq!(fx.db.count("webhooks.deliveries"), before);
    error
}

#[test]
fn a_successful_failed_or_dead_delivery_is_replayed_as_a_new_one() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "retry_delays => '{}'");
    for (status, state) in [(200, "success"), (400, "failed"), (500, "dead")] {
        fx.receiver.reply_in_turn("/crm", [Reply::status(status), Reply::ok()]);
        let (event, source) = fx.emit_and_wait(&format!("state = '{state}' AND replayable"));
        let replay = fx.db.replay(&source);

        assert_ne!(replay, source);
        let sent = format!("state = 'success' AND event_id = '{event}' AND replay_of = '{source}'");
        fx.db.wait_for_delivery(&replay, &sent);
        fx.db.wait_for_delivery(&source, &format!("state = '{state}' AND attempts = 1"));
        let request = fx.receiver.requests().pop().unwrap();
        assert_eq!(request.header("X-Webhook-Delivery-Id"), Some(&*replay));
    }
}

#[test]
fn a_pending_or_test_delivery_cannot_be_replayed() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply("/crm", Reply::status(503));
    let (_, pending) = fx.emit_and_wait("attempts = 1");
    let test = fx.db.value("SELECT delivery_id FROM webhooks.test_endpoint('crm')");

    refusal(&fx, &pending).assert_mentions("pending");
    refusal(&fx, &test).assert_mentions("test");
    assert_eq!(fx.db.count("webhooks.deliveries WHERE replayable"), 0);
}

#[test]
fn a_replay_to_an_inactive_endpoint_is_refused() {
    let fx = Fixture::with_endpoint("crm");
    let (_, delivery) = fx.emit_and_wait("state = 'success'");
    fx.db.call("disable_endpoint('crm')");
    refusal(&fx, &delivery).assert_sqlstate("55000").assert_has_hint();
}

#[test]
fn another_accounts_delivery_does_not_exist() {
    let fx = Fixture::with_endpoint("crm");
    let (_, delivery) = fx.emit_and_wait("state = 'success'");
    let foreign = fx.db.error(&format!("SELECT webhooks.replay('{delivery}', account => 'acme')"));
    foreign.assert_column("delivery_id").assert_mentions("does not exist");
    refusal(&fx, "dlv_unknown").assert_sqlstate(&foreign.sqlstate);
}

#[test]
fn racing_callers_make_one_pending_replay() {
    let fx = Fixture::with_endpoint("crm");
    let (_, source) = fx.emit_and_wait("state = 'success'");
    let gate = fx.receiver.hold_replies("/crm", Reply::ok());

    let winner = fx.cluster.connect();
    winner.execute("BEGIN");
    let replay = winner.replay(&source);
    assert_eq!(winner.race("COMMIT", || fx.db.replay(&source)), replay);
    assert_eq!(fx.db.count("webhooks.deliveries WHERE replay_of IS NOT NULL"), 1);

    gate.open();
    fx.db.wait_until_drained();
    assert_ne!(fx.db.replay(&source), replay);
}
