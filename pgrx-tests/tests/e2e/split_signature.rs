//! Signing under the default profile, and the life of an account's secret.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use webhooks_e2e::{Fixture, Reply, Scheme, wait_until};

const VECTOR_SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

fn unix_time() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// The product's clock cannot be set, so the vector vouches for the verifier that checks it.
#[test]
fn the_verifier_reproduces_the_published_vector() {
    let body = r#"{"id":"evt_1","type":"order.paid","schema_version":"1","created_at":"2026-07-16T10:30:00Z","livemode":true,"data":{"name":"Zoë"}}"#;
    let sign = |scheme: Scheme| scheme.sign(VECTOR_SECRET, "evt_1", 1_784_197_800, body.as_bytes());
    let hex = "fee570f9a98a0907d8b4821d5ca0b14a14b87641cd57f2af55cd394cea630a9c";
    assert_eq!(sign(Scheme::DEFAULT), format!("v1={hex}"));
    assert_eq!(sign(Scheme::MAILLAND), format!("t=1784197800,v1={hex}"));
    assert_eq!(sign(Scheme::STANDARD), "v1,wjaKHenxpLXy1rr3YYwu/qRxQ/9EOPtdDkhpTzYyCBU=");
}

#[test]
fn a_request_is_a_signed_json_post_that_carries_both_ids() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.call(&format!("rotate_secret(secret => '{VECTOR_SECRET}')"));
    let before = unix_time();
    let (event, delivery) = fx.emit_and_wait("state = 'success'");

    let request = &fx.receiver.requests()[0];
    assert_eq!(request.method, "POST");
    assert_eq!(request.header("Content-Type"), Some("application/json"));
    assert_eq!(request.header("User-Agent"), Some("pg-webhooks/1.0"));
    assert_eq!(request.header("X-Webhook-Event-Id"), Some(&*event));
    assert_eq!(request.header("X-Webhook-Delivery-Id"), Some(&*delivery));
    assert!((before..=unix_time()).contains(&Scheme::DEFAULT.timestamp(request).unwrap()));
    assert!(Scheme::DEFAULT.verifies(request, VECTOR_SECRET));
    assert!(!Scheme::DEFAULT.verifies(request, &fx.secret));
}

#[test]
fn a_secret_is_32_random_bytes_and_is_shown_once() {
    let fx = Fixture::new();
    let random = BASE64.decode(fx.secret.strip_prefix("whsec_").unwrap());
    assert_eq!(random.unwrap().len(), 32);
    assert_ne!(fx.db.call("generate_secret('acme')"), fx.secret);

    fx.db.error("SELECT webhooks.generate_secret()").assert_has_hint();
    assert!(fx.db.is_true("SELECT webhooks.generate_secret(if_not_exists => true) IS NULL"));
    let state = "SELECT state, updated_at <= now() FROM webhooks.secrets WHERE account = 'default'";
    assert_eq!(fx.db.value(state), "ready|t");
}

#[test]
fn one_secret_signs_for_all_endpoints_of_its_account_and_no_other() {
    let fx = Fixture::with_endpoint("crm");
    fx.endpoint("erp");
    let acme_secret = fx.db.call("generate_secret('acme')");
    fx.endpoint_with("acme", "account => 'acme'");
    fx.db.emit("order.paid", "{}");
    fx.db.call("emit('order.paid', '{}', account => 'acme')");

    for request in fx.receiver.wait_for(3) {
        let is_acme = request.path() == "/acme";
        assert_eq!(Scheme::DEFAULT.verifies(&request, &acme_secret), is_acme);
        assert_eq!(Scheme::DEFAULT.verifies(&request, &fx.secret), !is_acme);
    }
}

#[test]
fn a_retry_and_a_replay_are_signed_afresh_with_the_current_secret() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply_in_turn("/crm", [Reply::status(503), Reply::ok()]);
    let (_, delivery) = fx.emit_and_wait("attempts = 1");
    let first_signed_at = Scheme::DEFAULT.timestamp(&fx.receiver.requests()[0]);
    wait_until("the next second", || Some(unix_time()) > first_signed_at);

    let second_secret = fx.db.call("rotate_secret()");
    fx.db.retry_now(&delivery);
    fx.db.wait_for_delivery(&delivery, "state = 'success'");
    let third_secret = fx.db.call("rotate_secret()");
    fx.db.replay(&delivery);

    let requests = fx.receiver.wait_for(3);
    for (request, secret) in requests.iter().zip([&fx.secret, &second_secret, &third_secret]) {
        assert!(Scheme::DEFAULT.verifies(request, secret));
    }
    assert!(Scheme::DEFAULT.timestamp(&requests[1]) > first_signed_at);
}

#[test]
fn a_waiting_backlog_is_signed_with_the_new_secret() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "max_concurrency => 1");
    let gate = fx.receiver.hold_replies("/crm", Reply::ok());
    fx.db.emit_many("order.paid", 20);
    fx.receiver.wait_for(1);
    let rotated = fx.db.call("rotate_secret()");
    gate.open();

    for request in &fx.receiver.wait_for(20)[1..] {
        assert!(Scheme::DEFAULT.verifies(request, &rotated), "{request:?}");
    }
}

#[test]
fn the_split_scheme_refuses_an_overlap() {
    let fx = Fixture::with_endpoint("crm");
    let rotate = "SELECT webhooks.rotate_secret(overlap => '1 hour')";
    fx.db.error(rotate).assert_column("overlap").assert_has_hint();
    fx.emit_and_wait("state = 'success'");
    assert!(Scheme::DEFAULT.verifies(&fx.receiver.requests()[0], &fx.secret));
}

#[test]
fn without_a_secret_a_delivery_fails_unsent_and_can_be_replayed_later() {
    let fx = Fixture::new();
    fx.endpoint_with("acme", "account => 'acme'");
    assert!(fx.db.take_notices().iter().any(|notice| notice.severity == "WARNING"));
    let state = "SELECT state FROM webhooks.secrets WHERE account = 'acme'";
    assert_eq!(fx.db.value(state), "missing");

    let event = fx.db.call("emit('order.paid', '{}', account => 'acme')");
    let unsent = "state = 'failed' AND attempts = 0 AND replayable AND error ~ 'secret'";
    let delivery = fx.db.wait_for_delivery(&event, unsent);
    assert_eq!(fx.receiver.connection_count(), 0);

    let secret = fx.db.call("generate_secret('acme')");
    fx.db.call(&format!("replay('{delivery}', account => 'acme')"));
    assert!(Scheme::DEFAULT.verifies(&fx.receiver.wait_for(1)[0], &secret));
}
