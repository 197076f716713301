//! What `emit` accepts, and how it refuses the rest.

use postgres::types::Type;
use serde_json::json;
use webhooks_e2e::{Fixture, SqlError, quote};

/// The error of an `emit` with these arguments, which must store nothing.
#[track_caller]
fn refusal(fx: &Fixture, arguments: &str) -> SqlError {
    let error = fx.db.error(&format!("SELECT webhooks.emit({arguments})"));
    assert_eq!(fx.db.count("webhooks.events"), 0);
    assert_eq!(fx.db.count("webhooks.deliveries"), 0);
    error
}

#[test]
fn data_may_be_a_literal_json_jsonb_text_or_a_bound_parameter() {
    let fx = Fixture::with_endpoint("crm");
    let data = r#"{"order": 42}"#;
    for cast in ["", "::json", "::jsonb", "::text"] {
        fx.db.call(&format!("emit('order.paid', '{data}'{cast})"));
    }
    let call = "SELECT webhooks.emit($1, $2)";
    fx.db.client().execute(call, &[&"order.paid", &data]).unwrap();
    let untyped = fx.db.client().prepare_typed(call, &[Type::UNKNOWN, Type::UNKNOWN]).unwrap();
    fx.db.client().execute(&untyped, &[&"order.paid", &data]).unwrap();

    for request in fx.receiver.wait_for(6) {
        assert_eq!(request.data(), json!({"order": 42}));
    }
}

#[test]
fn event_ids_are_prefixed_and_rise_with_time() {
    let fx = Fixture::new();
    let ids: Vec<_> = (0..50).map(|_| fx.db.emit("order.paid", "{}")).collect();
    assert!(ids.iter().all(|id| id.starts_with("evt_")), "{ids:?}");
    assert!(ids.is_sorted_by(|earlier, later| earlier < later), "{ids:?}");
}

#[test]
fn a_malformed_event_type_is_refused_with_a_hint() {
    let fx = Fixture::with_endpoint("crm");
    let too_long = "x".repeat(1000);
    for bad in ["", "order paid", "order.*", "order\"paid", "order\npaid", &too_long] {
        refusal(&fx, &format!("{}, '{{}}'", quote(bad)))
            .assert_sqlstate("22023")
            .assert_column("type")
            .assert_has_hint();
    }
}

#[test]
fn text_that_is_not_json_is_refused_with_a_hint() {
    let fx = Fixture::with_endpoint("crm");
    for bad in ["", "paid", "{\"a\":", "{'a': 1}", "{} {}", r#"1,"livemode":false"#] {
        refusal(&fx, &format!("'order.paid', {}", quote(bad)))
            .assert_sqlstate("22P02")
            .assert_column("data")
            .assert_has_hint();
    }
}

#[test]
fn a_null_type_data_or_account_is_refused() {
    let fx = Fixture::with_endpoint("crm");
    for (arguments, parameter) in [
        ("NULL, '{}'", "type"),
        ("'order.paid', NULL", "data"),
        ("'order.paid', NULL::jsonb", "data"),
        ("'order.paid', '{}', account => NULL", "account"),
    ] {
        refusal(&fx, arguments).assert_sqlstate("22004").assert_column(parameter);
    }
}

#[test]
fn a_payload_over_the_limit_is_refused_and_one_under_it_is_sent() {
    let fx = Fixture::with_endpoint("crm");
    fx.cluster.set("webhooks.max_payload_size", "16kB");
    refusal(&fx, "'order.paid', to_json(repeat('x', 17000))")
        .assert_sqlstate("54000")
        .assert_column("data")
        .assert_mentions("webhooks.max_payload_size")
        .assert_has_hint();

    fx.db.call("emit('order.paid', to_json(repeat('x', 15000)))");
    assert_eq!(fx.receiver.wait_for(1)[0].data(), json!("x".repeat(15000)));
}
