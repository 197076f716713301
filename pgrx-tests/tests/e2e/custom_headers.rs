//! An endpoint's own headers: checked, sealed, masked and kept across edits.

use serde_json::{Value, json};
use webhooks_e2e::{Fixture, Host, Receiver, Reply, quote};

use crate::tokens::Tenant;

const TOKEN: &str = "tok/3n-0f-the-crm";

fn set_headers(headers: &Value) -> String {
    format!("update_endpoint('crm', headers => {})", quote(&headers.to_string()))
}

fn with_token() -> Fixture {
    let fx = Fixture::new();
    fx.endpoint_with("crm", &format!(r#"headers => '{{"Authorization": "Bearer {TOKEN}", "X-Team": "blue-team"}}'"#));
    fx
}

fn numbered(count: usize) -> Value {
    (0..count).map(|number| (format!("X-{number}"), json!("value"))).collect()
}

#[test]
fn headers_at_every_limit_are_sent() {
    let fx = Fixture::with_endpoint("crm");
    let (long_name, long_value) = ("N".repeat(128), "é".repeat(2000));
    let mut headers = numbered(17);
    headers[&long_name] = json!(long_value);
    headers[" !#$%&'*+-.^_`|~ "] = json!("  two words ");
    headers["Accept"] = json!("text/plain");
    fx.db.call(&set_headers(&headers));

    let request = fx.next_request("crm");
    assert_eq!(request.header(&long_name), Some(long_value.as_str()));
    assert_eq!(request.header("!#$%&'*+-.^_`|~"), Some("two words"));
    assert_eq!(request.header("Accept"), Some("text/plain"));
    assert_eq!(fx.db.int("SELECT header_count FROM webhooks.endpoints"), 20);
}

#[test]
fn a_header_that_breaks_a_rule_is_refused_without_showing_its_value() {
    let fx = with_token();
    let reserved = ["content-type", "Content-Length", "HOST", "User-Agent", "Transfer-Encoding", "Connection", "TE"];
    let broken = [
        (numbered(21), "limit is 20"),
        (json!({ "N".repeat(129): TOKEN }), "128"),
        (json!({ "": TOKEN }), "token"),
        (json!({ "Zoë": TOKEN }), "token"),
        (json!({ format!("X-Key: {TOKEN}"): "" }), "token"),
        (json!({ "X-A": TOKEN, "x-a": TOKEN }), "unique"),
        (json!({ "X-A": "x".repeat(2001) }), "2000"),
        (json!({ "X-A": format!("{TOKEN}\r\nX-B: b") }), "line break"),
        (json!({ "X-A": format!("{TOKEN}\u{7f}") }), "control character"),
        (json!({ "X-A": 5 }), "string"),
        (json!({ "X-A": " " }), "needs a value"),
        (json!({ "x-webhook-anything": TOKEN }), "X-Webhook-"),
        (json!([TOKEN]), "object"),
    ];
    for (headers, rule) in broken.into_iter().chain(reserved.map(|name| (json!({ name: TOKEN }), "reserved"))) {
        let error = fx.db.assert_refuses(&set_headers(&headers), "headers", rule);
        assert!(!format!("{error:?}").contains(TOKEN), "{error:?}");
    }
    assert!(!fx.cluster.log().contains(TOKEN));

    fx.db.call(&set_headers(&json!({ "X-Maildroppa-Team": "blue" })));
    fx.db.assert_refuses("update_endpoint('crm', profile => 'maildroppa')", "profile", "X-Maildroppa-Team");
}

#[test]
fn a_value_is_in_no_view_dump_or_data_file_even_when_the_receiver_echoes_it() {
    let fx = with_token();
    fx.receiver.reply_with("/crm", |request| {
        let authorization = request.header("Authorization").unwrap();
        Reply::status(401).body(format!("got {authorization}, {TOKEN} and {}.", TOKEN.replace('/', "\\/")))
    });
    fx.emit_and_wait("state = 'failed'");
    let masked = "got ********, ******** and ********.";
    assert_eq!(fx.db.value("SELECT response_excerpt FROM webhooks.test_endpoint('crm')"), masked);
    assert_eq!(
        fx.db.lines("SELECT response_excerpt, request_headers FROM webhooks.history('crm')"),
        [format!(r#"{masked}|{{"X-Team": "********", "Authorization": "********"}}"#).as_str(); 2]
    );

    fx.db.execute("CHECKPOINT");
    let is_stored = |text: &str| {
        fx.db.is_true(&format!(
            "SELECT bool_or(position('{text}'::bytea IN pg_read_binary_file(pg_relation_filepath(oid))) > 0)
             FROM pg_class WHERE relnamespace = 'webhooks_internal'::regnamespace AND relkind = 'r'"
        ))
    };
    assert!(is_stored("Authorization") && !is_stored(TOKEN));
    let seen = fx.db.read_all_views() + &fx.cluster.log() + &fx.cluster.dump(&[]);
    assert!(seen.contains("X-Team") && !seen.contains(TOKEN) && !seen.contains("blue-team"), "{seen}");
}

#[test]
fn an_update_gives_the_whole_set_and_a_name_without_a_value_keeps_it() {
    let fx = with_token();
    let sent = |names: [&str; 3]| {
        let request = fx.next_request("crm");
        names.map(|name| request.header(name).unwrap_or("-")).join(", ")
    };
    let names = ["Authorization", "X-Team", "X-New"];
    fx.db.call("update_endpoint('crm', description => 'headers are not given')");
    assert_eq!(sent(names), format!("Bearer {TOKEN}, blue-team, -"));

    fx.db.call(&set_headers(&json!({ "authorization": null, "X-Team": "", "X-New": "new" })));
    assert_eq!(sent(names), format!("Bearer {TOKEN}, blue-team, new"));

    fx.db.assert_refuses(&set_headers(&json!({ "X-Renamed": null })), "headers", "needs a value");
    fx.db.call(&set_headers(&json!({ "X-Team": "red" })));
    assert_eq!(sent(names), "-, red, -");
    fx.db.assert_refuses(&set_headers(&json!({ "Authorization": null })), "headers", "needs a value");

    fx.db.call(&set_headers(&json!({})));
    assert_eq!(sent(names), "-, -, -");
}

#[test]
fn a_retry_and_a_replay_keep_the_headers_and_profile_of_their_event() {
    let fx = with_token();
    fx.receiver.reply_in_turn("/crm", [Reply::status(503), Reply::ok()]);
    let (_, delivery) = fx.emit_and_wait("attempts = 1");
    fx.db.call(r#"update_endpoint('crm', headers => '{"X-Team": "red"}', profile => 'maildroppa')"#);
    fx.db.retry_now(&delivery);
    fx.db.wait_for_delivery(&delivery, "state = 'success'");
    fx.db.replay(&delivery);

    for request in fx.receiver.wait_for(3) {
        assert_eq!(request.header("X-Team"), Some("blue-team"));
        assert!(request.header("Authorization").is_some() && request.header("X-Webhook-Signature").is_some());
    }
    fx.db.call("test_endpoint('crm')");
    let later = fx.last_request("crm");
    assert_eq!((later.header("X-Team"), later.header("X-Webhook-Signature")), (Some("red"), None));
}

#[test]
fn under_a_token_stored_values_stay_with_their_origin() {
    let fx = Fixture::new();
    let [first, second] = [(); 2].map(|()| Receiver::public(&Host::unique()));
    let headers = json!({ "Authorization": TOKEN, "X-Team": "blue" });
    fx.db.call(&format!("create_endpoint('{}', id => 'crm', headers => '{headers}')", first.url("/in")));
    let tenant = Tenant::of(&fx, "'default'");
    let to = |receiver: &Receiver, more: &str| format!("update_endpoint('crm', '{}'{more})", receiver.url("/moved"));
    fx.db.call("hold('crm'), webhooks.emit('order.paid', '{}')");

    tenant.select(&format!("webhooks.{}", to(&first, "")));
    for more in ["", ", apply_to_pending => true", r#", headers => '{"authorization": "", "X-Team": "red"}'"#] {
        let error = tenant.refused(&to(&second, more));
        error.assert_sqlstate("22023").assert_column("headers").assert_mentions("uthorization").assert_has_hint();
    }
    tenant
        .select(&format!("webhooks.{}", to(&second, r#", headers => '{"X-Team": "red"}', apply_to_pending => true"#)));
    fx.db.call("release('crm')");
    let request = second.wait_for(1).remove(0);
    assert_eq!((request.header("Authorization"), request.header("X-Team")), (None, Some("red")));

    fx.db.take_notices();
    fx.db.call(&to(&first, ""));
    fx.db.take_notices()[0].assert_mentions("X-Team");
    fx.db.call("test_endpoint('crm')");
    assert_eq!(first.wait_for(1)[0].header("X-Team"), Some("red"));
}
