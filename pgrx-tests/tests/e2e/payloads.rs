//! A payload is opaque text from `emit` to the socket.

use webhooks_e2e::{Fixture, Request, Scheme, quote};

#[track_caller]
fn assert_carries(fx: &Fixture, request: &Request, data: &str) {
    let text = request.text();
    assert!(text.ends_with(&format!(r#""data":{data}}}"#)), "{text:.2000}");
    assert!(Scheme::DEFAULT.verifies(request, &fx.secret));
}

#[test]
fn awkward_json_is_sent_as_given_and_its_signature_verifies() {
    let fx = Fixture::with_endpoint("crm");
    let deep = "[".repeat(500) + &"]".repeat(500);
    let payloads = [
        r#"{"zz":1,"a":2}"#,
        r#"{"a":1,"a":2}"#,
        "{ \"spaced\" :\n\t[ 1.10 , 1E2 ] }",
        "12345678901234567890.123456789",
        "-1.7976931348623157e+308",
        "1e999",
        r#"{"emoji":"👩‍👩‍👧 🎉","arabic":"مرحبا بالعالم"}"#,
        r#""\u00e9 \ud83c\udf89 \u0000 \/ \\ \"""#,
        "null",
        &deep,
    ];
    for data in payloads {
        for cast in ["", "::json"] {
            let emit = format!("SELECT webhooks.emit('order.paid', {}{cast})", quote(data));
            fx.db.wait_for_delivery(&fx.db.value(&emit), "state = 'success'");
            assert_carries(&fx, &fx.receiver.requests().pop().unwrap(), data);
        }
    }
}

#[test]
fn jsonb_keeps_every_digit() {
    let fx = Fixture::with_endpoint("crm");
    let number = "12345678901234567890.123456789";
    fx.db.call(&format!("emit('order.paid', '{number}'::jsonb)"));
    assert_carries(&fx, &fx.receiver.wait_for(1)[0], number);
}

#[test]
fn a_payload_close_to_the_default_limit_arrives_whole() {
    let fx = Fixture::with_endpoint("crm");
    let data = format!("\"{}\"", "é".repeat(4_000_000));
    fx.db.emit("report.ready", &data);
    assert_carries(&fx, &fx.receiver.wait_for(1)[0], &data);
}
