//! What an event looks like on the wire, and who gets it.

use std::collections::HashSet;

use webhooks_e2e::{Fixture, Reply};

#[test]
fn the_envelope_has_its_keys_in_order_and_its_time_in_utc() {
    let fx = Fixture::with_settings(&[("timezone", "Asia/Kathmandu"), ("datestyle", "German")]);
    fx.endpoint("crm");
    let event = fx.db.emit("order.paid", r#"{"order":42}"#);
    let [created_at, stored] = &fx.db.row(
        r#"SELECT to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), payload
           FROM webhooks.events"#,
    )[..] else {
        unreachable!()
    };

    let expected = format!(
        r#"{{"id":"{event}","type":"order.paid","schema_version":"1","created_at":"{created_at}","livemode":true,"data":{{"order":42}}}}"#
    );
    assert_eq!(fx.receiver.wait_for(1)[0].text(), expected);
    assert_eq!(*stored, expected);
}

#[test]
fn each_active_subscriber_of_the_account_gets_its_own_delivery_of_one_event() {
    let fx = Fixture::with_endpoint("everything");
    fx.endpoint_with("exact", "events => '{order.paid}'");
    fx.endpoint_with("other_type", "events => '{order.refunded}'");
    fx.endpoint_with("inactive", "active => false");
    fx.endpoint_with("other_account", "account => 'acme'");
    let event = fx.db.emit("order.paid", "{}");
    fx.db.wait_until_drained();

    let endpoints = fx.db.lines("SELECT endpoint FROM webhooks.deliveries ORDER BY 1");
    assert_eq!(endpoints, ["everything", "exact"]);
    let requests = fx.receiver.requests();
    assert!(requests.iter().all(|request| request.event_id() == event));
    let deliveries: HashSet<_> = (requests.iter()).map(|request| request.header("X-Webhook-Delivery-Id")).collect();
    assert_eq!((requests.len(), deliveries.len()), (2, 2));
}

#[test]
fn retries_and_replays_keep_the_first_url_and_the_same_bytes() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply_in_turn("/crm", [Reply::status(500), Reply::ok()]);
    let (event, delivery) = fx.emit_and_wait("attempts = 1");
    let moved = fx.receiver.url("/moved");
    fx.db.call(&format!("update_endpoint('crm', url => '{moved}')"));

    fx.db.retry_now(&delivery);
    fx.db.wait_for_delivery(&delivery, "state = 'success'");
    fx.db.replay(&delivery);
    let requests = fx.receiver.wait_for_path("/crm", 3);
    for request in &requests {
        assert_eq!(request.header("X-Webhook-Event-Id"), Some(&*event));
        assert_eq!(request.text(), requests[0].text());
    }

    let later = fx.db.emit("order.paid", "{}");
    assert_eq!(fx.receiver.wait_for_path("/moved", 1)[0].event_id(), later);
}

#[test]
fn a_waiting_delivery_outlives_the_subscription_that_made_it() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.call("hold('crm')");
    let event = fx.db.emit("order.paid", "{}");
    fx.db.call("update_endpoint('crm', events => '{user.*}')");
    fx.db.call("release('crm')");
    assert_eq!(fx.receiver.wait_for(1)[0].event_id(), event);
}

#[test]
fn creating_subscribing_or_activating_never_backfills() {
    let fx = Fixture::new();
    fx.endpoint_with("activated", "active => false");
    fx.endpoint_with("subscribed", "events => '{order.refunded}'");
    fx.db.emit("order.paid", "{}");
    fx.endpoint("created");
    fx.db.execute(
        "SELECT webhooks.enable_endpoint('activated');
         SELECT webhooks.update_endpoint('subscribed', events => '{order.paid}')",
    );
    let later = fx.db.emit("order.paid", "{}");
    fx.db.wait_until_drained();

    let sent: Vec<_> = fx.receiver.requests().iter().map(|request| request.event_id()).collect();
    assert_eq!(sent, [&*later; 3]);
}

#[test]
fn a_slow_delivery_does_not_hold_back_later_ones() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply_with("/crm", |request| match &*request.event_type() {
        "report.slow" => Reply::hang(),
        _ => Reply::ok(),
    });
    // Concurrency starts low and grows with successes.
    fx.db.emit_many("order.paid", 20);
    fx.db.wait_until_drained();
    let slow = fx.db.emit("report.slow", "{}");
    fx.receiver.wait_for(21);

    fx.emit_and_wait("state = 'success'");
    fx.db.wait_for_delivery(&slow, "state = 'pending' AND attempts = 0");
}

#[test]
fn a_request_whose_answer_was_lost_in_a_crash_is_sent_again() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply_in_turn("/crm", [Reply::hang(), Reply::ok()]);
    let event = fx.db.emit("order.paid", "{}");
    fx.receiver.wait_for(1);
    fx.cluster.crash_and_recover();

    fx.db.wait_for_delivery(&event, "state = 'success'");
    let requests = fx.receiver.requests();
    assert_eq!(requests[0].text(), requests[1].text());
}
