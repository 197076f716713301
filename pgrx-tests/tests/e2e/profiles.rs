//! Profiles are data: the four built in, and those that `define_profile` makes.

use webhooks_e2e::{Fixture, Reply, Request, Scheme};

/// Those beside the ones that every request has.
fn header_names(request: &Request) -> Vec<String> {
    let common = ["accept", "content-length", "content-type", "host", "user-agent"];
    let names = request.headers.iter().map(|(name, _)| name.to_lowercase());
    let mut names: Vec<_> = names.filter(|name| !common.contains(&name.as_str())).collect();
    names.sort();
    names
}

#[test]
fn the_built_in_profiles_hold_the_published_values() {
    let fx = Fixture::new();
    let row =
        |columns: &str| fx.db.lines(&format!("SELECT concat_ws(' ', {columns}) FROM webhooks.profiles ORDER BY name"));
    assert_eq!(
        row("name, secret_scope, jitter, honor_retry_after, max_redirects, pause_after, pause_on_gone"),
        [
            "default account 0 f 0 f",
            "maildroppa account 0 f 0 f",
            "mailland endpoint 0 t 3 10 f",
            "standard endpoint 0.1 t 0 t"
        ]
    );
    assert_eq!(
        row("timeout, envelope, keep_success, keep_failed, keep_test"),
        ["00:00:15 t 30 days 90 days 30 days"; 4]
    );
    let plain = "This is a test webhook.";
    assert_eq!(row("test_message"), [plain, "This is a test webhook from Maildroppa.", plain, plain]);
    let ladder = "1 5 30 120 720 1440";
    assert_eq!(
        row(
            "(SELECT string_agg(trim_scale(round(extract(epoch FROM d) / 60, 2))::text, ' ') FROM unnest(retry_delays) d)"
        ),
        [ladder, ladder, "0 1 5 15 60", "0.08 5 30 120 300 600 840 1200 1440"]
    );
    let server_errors = "{[408,409),[429,430),[500,600)}";
    assert_eq!(
        row("(SELECT range_agg(int4range(s, s + 1)) FROM unnest(retry_statuses) s)"),
        [server_errors, server_errors, "{[408,409),[429,430),[500,501),[502,505)}", "{[300,410),[411,600)}"]
    );
}

#[test]
fn each_built_in_profile_sends_exactly_its_own_headers() {
    let fx = Fixture::new();
    for (profile, scheme, prefix, suffixes, user_agent) in [
        (
            "maildroppa",
            Scheme::MAILDROPPA,
            "x-maildroppa-",
            "delivery-id event-id signature timestamp",
            "Maildroppa-Webhooks/1.0",
        ),
        ("mailland", Scheme::MAILLAND, "x-mlnd-", "delivery-id event-id signature", "pg-webhooks/1.0"),
        ("standard", Scheme::STANDARD, "webhook-", "id signature timestamp", "pg-webhooks/1.0"),
    ] {
        let own_secret = fx.endpoint_with(profile, &format!("profile => '{profile}'"));
        let (event, delivery) = fx.emit_and_wait(&format!("endpoint = '{profile}' AND state = 'success'"));
        let request = fx.last_request(profile);

        let expected: Vec<_> = suffixes.split(' ').map(|suffix| format!("{prefix}{suffix}")).collect();
        assert_eq!(header_names(&request), expected);
        assert_eq!(request.header("User-Agent"), Some(user_agent));
        assert_eq!((request.method.as_str(), request.header("Content-Type")), ("POST", Some("application/json")));
        for (suffix, id) in [("id", &event), ("event-id", &event), ("delivery-id", &delivery)] {
            assert!(request.header(&format!("{prefix}{suffix}")).is_none_or(|value| value == id), "{request:?}");
        }
        assert!(scheme.verifies(&request, if own_secret == "NULL" { &fx.secret } else { &own_secret }));
    }
}

#[test]
fn a_defined_profile_starts_from_its_base_and_a_change_applies_at_once() {
    let fx = Fixture::new();
    fx.db.call("define_profile(' Acme ', base => 'MailLand', header_prefix => 'Acme-', user_agent => 'Acme/2')");
    let secret = fx.endpoint_with("crm", "profile => 'ACME'");
    let request = fx.next_request("crm");
    assert!(Scheme::Combined("Acme-").verifies(&request, &secret));
    assert_eq!(request.header("User-Agent"), Some("Acme/2"));

    fx.db.call("define_profile('acme', scheme => ' Standard', pause_after => 0, retry_statuses => '{404,404,403}')");
    assert!(Scheme::Standard("Acme-").verifies(&fx.next_request("crm"), &secret));
    let fields = "SELECT max_redirects, pause_after, retry_statuses FROM webhooks.profiles WHERE name = 'acme'";
    assert_eq!(fx.db.value(fields), "3|NULL|{403,404}");

    fx.receiver.reply_in_turn("/crm", [Reply::status(404), Reply::status(503)]);
    fx.emit_and_wait("state = 'failed' AND attempts = 2 AND http_status = 503");
}

#[test]
fn without_the_envelope_the_data_goes_alone_and_a_replay_keeps_that_body() {
    let fx = Fixture::new();
    fx.db.call("define_profile('bare', envelope => false)");
    fx.endpoint_with("crm", "profile => 'bare'");
    let (event, delivery) = fx.emit_and_wait("state = 'success'");
    fx.db.call("define_profile('bare', envelope => true)");
    fx.db.replay(&delivery);

    for request in fx.receiver.wait_for(2) {
        assert_eq!(request.text(), r#"{"order": 42}"#);
        assert_eq!(request.header("X-Webhook-Event-Id"), Some(event.as_str()));
        assert!(Scheme::DEFAULT.verifies(&request, &fx.secret));
    }
    assert_eq!(fx.next_request("crm").event_type(), "order.paid");
}

#[test]
fn an_invalid_profile_is_refused_with_its_parameter_and_limit() {
    let fx = Fixture::new();
    fx.db.call("define_profile('acme')");
    fx.endpoint_with("crm", r#"profile => 'acme', headers => '{"X-Team": "blue"}'"#);
    for (parameter, value, rule) in [
        ("base", "'nope'", "does not exist"),
        ("scheme", "'md5'", "split, combined, standard"),
        ("secret_scope", "'global'", "account, endpoint"),
        ("secret_scope", "'endpoint'", "endpoint \"crm\" uses"),
        ("header_prefix", "'X Acme:'", "1 to 64"),
        ("header_prefix", "'x-'", "X-Team"),
        ("user_agent", r"E'a\r\nb'", "1 to 255"),
        ("timeout", "'0'", "5 minutes"),
        ("timeout", "'301 s'", "5 minutes"),
        ("retry_delays", "'{1 s, -1 s}'", "30 days"),
        ("retry_delays", "'{NULL}'", "30 days"),
        ("retry_delays", "array_fill(interval '1 s', '{101}')", "100"),
        ("jitter", "'NaN'", "0 and 1"),
        ("retry_statuses", "'{200}'", "300 and 599"),
        ("max_redirects", "11", "0 and 10"),
        ("pause_after", "-1", "at least 1"),
        ("test_message", "repeat('x', 1001)", "1000"),
        ("keep_success", "'-1 s'", "100 years"),
        ("keep_failed", "'101 years'", "100 years"),
        ("keep_test", "'-1 s'", "100 years"),
    ] {
        fx.db.assert_refuses(&format!("define_profile('acme', {parameter} => {value})"), parameter, rule);
    }
    fx.db.assert_refuses("define_profile(' ')", "name", "1 to 63");
    fx.db.assert_refuses("define_profile(NULL)", "name", "null");
    fx.db.assert_refuses("define_profile('Standard', jitter => 0)", "name", "read-only").assert_has_hint();
}
