//! One signed request at once, and whether real events could follow it.

use std::thread;

use serde_json::json;
use webhooks_e2e::{Fixture, PATIENT, Reply, Scheme, wait_until};

const TEST: &str = "webhooks.test_endpoint('crm')";

#[test]
fn a_test_is_one_signed_request_whose_result_goes_to_the_caller_and_the_history() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", r#"profile => 'maildroppa', events => '{order.paid}', headers => '{"X-Team": "blue"}'"#);
    fx.endpoint_with("bystander", "events => '{*, webhook.*}'");
    fx.receiver.reply("/crm", Reply::status(202).body("thanks"));
    let result = fx.db.row(&format!(
        "SELECT event_id, delivery_id, success, http_status, duration_ms >= 0, error, response_excerpt FROM {TEST}"
    ));
    assert_eq!(result[2..], ["t", "202", "t", "NULL", "thanks"]);

    let request = fx.last_request("crm");
    assert!(Scheme::MAILDROPPA.verifies(&request, &fx.secret));
    assert!(result[0].starts_with("evt_test_") && request.event_id() == result[0]);
    assert_eq!(request.header("X-Maildroppa-Delivery-Id"), Some(result[1].as_str()));
    assert_eq!(request.header("X-Team"), Some("blue"));
    assert_eq!((request.event_type().as_str(), &request.json()["livemode"]), ("webhook.test", &json!(false)));
    assert_eq!(request.data(), json!({ "message": "This is a test webhook from Maildroppa." }));
    assert_eq!(fx.db.value("SELECT payload FROM webhooks.events"), request.text());
    assert_eq!(
        fx.db.value("SELECT id, event_type, livemode, state, attempts, replayable FROM webhooks.deliveries"),
        format!("{}|webhook.test|f|success|1|f", result[1])
    );
}

#[test]
fn a_failed_test_is_not_retried_and_does_not_count_towards_a_pause() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "retry_delays => '{0}', pause_after => 1, pause_on_gone => true");
    fx.receiver.reply_in_turn("/crm", [Reply::status(503), Reply::status(410), Reply::close(), Reply::ok()]);
    for status in ["503", "410", "NULL"] {
        let result = fx.db.value(&format!("SELECT success, http_status, error IS NOT NULL FROM {TEST}"));
        assert_eq!(result, format!("f|{status}|t"));
    }
    assert_eq!(fx.db.value("SELECT state, consecutive_failures FROM webhooks.endpoints"), "active|0");
    fx.next_request("crm");
    assert_eq!(fx.receiver.request_count(), 4);
    assert_eq!(fx.db.count("webhooks.history('crm', 'test', 'failed') WHERE attempts = 1"), 3);
}

#[test]
fn a_test_sees_and_belongs_to_the_callers_transaction() {
    let fx = Fixture::new();
    fx.db.execute("BEGIN");
    fx.endpoint_with("crm", "account => 'acme'");
    let test = "SELECT success, error ~ 'secret' FROM webhooks.test_endpoint('crm', 'acme')";
    assert_eq!((fx.db.value(test).as_str(), fx.receiver.request_count()), ("f|t", 0));
    for change in ["generate_secret('acme')", "rotate_secret('acme')"] {
        let secret = fx.db.call(change);
        assert_eq!(fx.db.value(test), "t|NULL");
        assert!(Scheme::DEFAULT.verifies(&fx.last_request("crm"), &secret));
    }
    fx.db.execute("ROLLBACK");
    assert_eq!(fx.db.count("webhooks.deliveries") + fx.db.count("webhooks.events"), 0);
}

#[test]
fn a_test_ignores_a_hold_but_not_a_database_that_must_not_send() {
    let fx = Fixture::with_endpoint("crm");
    let test = format!("SELECT success FROM {TEST}");
    fx.db.call("hold('crm')");
    assert!(fx.db.is_true(&test));

    fx.db.error(&format!("BEGIN READ ONLY; {test}")).assert_sqlstate("25006");
    fx.db.execute("ROLLBACK");
    fx.db.call("hold_all()");
    fx.db.error(&test).assert_sqlstate("55000").assert_mentions("release_all");
    fx.db.call("release_all()");
    fx.cluster.set("webhooks.enabled", "off");
    fx.db.error(&test).assert_sqlstate("55000").assert_mentions("webhooks.enabled");
    assert_eq!(fx.receiver.request_count(), 1);
}

#[test]
fn a_cancel_or_a_statement_timeout_interrupts_a_test_that_hangs() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", PATIENT);
    fx.receiver.reply("/crm", Reply::hang());
    let (session, test) = (fx.cluster.connect(), format!("SELECT success FROM {TEST}"));
    let pid = session.value("SELECT pg_backend_pid()");
    let assert_interrupted_by = |interrupt: &dyn Fn()| {
        thread::scope(|scope| {
            let caller = scope.spawn(|| session.error(&test));
            interrupt();
            wait_until("the call ends", || caller.is_finished());
            caller.join().unwrap().assert_sqlstate("57014");
        });
    };

    assert_interrupted_by(&|| {
        fx.receiver.wait_for(1);
        fx.db.execute(&format!("SELECT pg_cancel_backend({pid})"));
    });
    session.execute("SET statement_timeout = 500");
    assert_interrupted_by(&|| ());

    assert_eq!(fx.db.count("webhooks.deliveries"), 0);
    fx.receiver.reply("/crm", Reply::ok());
    session.execute("RESET statement_timeout");
    assert!(session.is_true(&test));
}

#[test]
fn a_test_says_why_no_real_event_could_arrive() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.run_project_file("examples/mail-events.sql");
    let inbound = r#"{"product": ["Inbound"]}"#;
    for (events, filter, obstacle) in [
        ("*", "{}", None),
        ("*", inbound, None),
        ("message.opened, message.bounced", r#"{"domain": ["a.example"]}"#, None),
        ("message.opened, outside.catalog", inbound, None),
        ("webhook.*", "{}", None),
        ("message.opened, Message.Clicked", "{}", Some("not sent yet")),
        ("message.*", inbound, Some("filter excludes")),
        ("*", r#"{"product": ["sms"]}"#, Some("filter excludes")),
    ] {
        fx.db.call(&format!("update_endpoint('crm', events => '{{{events}}}', filter => '{filter}')"));
        let result = fx.db.row(&format!("SELECT success, reachable, reachable_detail FROM {TEST}"));
        assert_eq!(result[..2], ["t", if obstacle.is_none() { "t" } else { "f" }], "{events} {filter}");
        assert!(result[2].contains(obstacle.unwrap_or("NULL")), "{result:?}");
    }
}
