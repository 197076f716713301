//! A template's body is sent and signed in place of the envelope.

use serde_json::json;
use webhooks_e2e::manual::Page;
use webhooks_e2e::{Fixture, Gate, Host, Receiver, Reply, Scheme, quote};

fn set(template: &str) -> String {
    format!("update_endpoint('chat', template => {})", quote(template))
}

fn with_template(template: &str) -> Fixture {
    let fx = Fixture::with_endpoint("chat");
    fx.db.call(&set(template));
    fx
}

#[test]
fn the_manuals_template_posts_a_signed_message() {
    let (fx, host) = (Fixture::new(), Host::unique());
    let slack = Receiver::public(&host);
    let recipe = Page::read("docs/guides/endpoints.md").section("Templates").sql().take_containing("template =>");
    fx.db.execute(&recipe.replace("$1", &quote(&slack.url("/services/T0"))));
    fx.db.emit("order.paid", r#"{"order": "\"7\" {{/id}}"}"#);

    let request = slack.wait_for(1).remove(0);
    assert_eq!(request.json(), json!({ "text": r#"Order "7" {{/id}} was paid"# }));
    assert!(Scheme::DEFAULT.verifies(&request, &fx.secret));
}

#[test]
fn values_keep_their_digits_and_other_endpoints_get_the_envelope() {
    let fx = with_template(r#"["{{/data/total}}", "{{/data/none}}", "{{/type}}!", 1.50]"#);
    fx.endpoint("crm");
    fx.db.emit("order.paid", r#"{"total": 12345678901234567890.10}"#);

    assert_eq!(
        fx.receiver.wait_for_path("/chat", 1)[0].text(),
        r#"[12345678901234567890.10, null, "order.paid!", 1.50]"#
    );
    assert_eq!(fx.receiver.wait_for_path("/crm", 1)[0].event_type(), "order.paid");
}

#[test]
fn a_delivery_keeps_its_template_through_edits_and_replays() {
    let fx = with_template(r#"{"v": 1}"#);
    fx.db.call("hold('chat')");
    let event = fx.db.emit("order.paid", "{}");
    fx.db.call(&set(r#"{"v": 2}"#));
    fx.db.call("release('chat')");
    let delivery = fx.db.wait_for_delivery(&event, "state = 'success'");
    assert_eq!(fx.db.call(&format!("delivery_payload('{delivery}')")), r#"{"v": 1}"#);
    fx.db.call(&format!("replay('{delivery}')"));
    assert_eq!(Vec::from_iter(fx.receiver.wait_for(2).iter().map(|request| request.json()["v"].clone())), [1, 1]);

    fx.db.call("update_endpoint('chat', headers => '{\"X-Team\": \"blue\"}')");
    fx.db.call("test_endpoint('chat')");
    assert_eq!(fx.last_request("chat").json(), json!({ "v": 2 }));

    fx.db.call(&set("null"));
    assert_eq!(fx.next_request("chat").event_type(), "order.paid");
}

#[test]
fn a_broken_template_is_refused_when_saved() {
    let fx = with_template(r#"{"v": 1}"#);
    for (template, rule) in [
        (json!({ "text": "{{/data/order" }), "not closed"),
        (json!({ "{{/data/a {{/id}}": 1 }), "not closed"),
        (json!("{{data.order}}"), "not a pointer"),
        (json!("{{/order}}"), "/data"),
        (json!("{{/data/a~b}}"), "~0"),
        (json!(format!("{{{{/data{}}}}}", "/a".repeat(16))), "16 levels"),
    ] {
        fx.db.assert_refuses(&set(&template.to_string()), "template", rule);
    }
    assert_eq!(
        fx.db.error(&format!("SELECT webhooks.{}", set(&json!("x".repeat(16_383)).to_string()))).sqlstate,
        "54000"
    );
    assert_eq!(fx.db.value("SELECT template FROM webhooks.endpoints"), r#"{"v": 1}"#);
}

#[test]
fn a_body_past_the_limit_fails_unsent() {
    let fx = with_template(&json!("{{/data}}".repeat(50)).to_string());
    let event = fx.db.emit("order.paid", &json!("x".repeat(10_000)).to_string());
    fx.db.wait_for_delivery(&event, "state = 'failed' AND attempts = 0 AND error LIKE 'not sent: The template%'");
    assert_eq!(fx.receiver.request_count(), 0);
}

#[test]
fn a_delivery_shows_the_body_that_was_sent_after_its_endpoint_is_deleted() {
    let fx = with_template(r#"{"order": "{{/data/order}}"}"#);
    let (_, delivery) = fx.emit_and_wait("state = 'success'");
    fx.db.call("delete_endpoint('chat')");
    assert_eq!(fx.db.call(&format!("delivery_payload('{delivery}')")), fx.last_request("chat").text());
}

#[test]
fn a_replay_into_a_batch_shows_the_envelope_that_was_sent() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "envelope => false");
    let (_, first) = fx.emit_and_wait("state = 'success'");
    fx.db.call("update_endpoint('crm', profile => 'default', batch_size => 10)");
    let replay = fx.db.call(&format!("replay('{first}', use_current => true)"));
    let requests = fx.receiver.wait_for(2);
    let shown = |id: &str| {
        fx.db.value(&format!("SELECT batched, webhooks.delivery_payload(id) FROM webhooks.search(id => '{id}')"))
    };
    assert_eq!(shown(&first), format!("f|{}", requests[0].text()));
    assert_eq!(shown(&replay), format!("t|{}", requests[1].text().trim_matches(['[', ']'])));
}

#[test]
fn a_request_in_flight_during_an_edit_is_recorded_as_it_was_sent() {
    let fx = with_template(r#"{"v": 1}"#);
    let gate = Gate::default();
    fx.receiver.reply("/chat", Reply::ok().after(&gate));
    let event = fx.db.emit("order.paid", "{}");
    let request = fx.receiver.wait_for(1).remove(0);
    fx.db.call(r#"update_endpoint('chat', template => '{"v": 2}', apply_to_pending => true)"#);
    gate.open();
    let delivery = fx.db.wait_for_delivery(&event, "state = 'success'");
    assert_eq!(fx.db.call(&format!("delivery_payload('{delivery}')")), request.text());
}
