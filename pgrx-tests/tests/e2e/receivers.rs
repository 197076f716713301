//! Real requests, judged by the example receivers and by libraries that others wrote.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use webhooks_e2e::process::free_port;
use webhooks_e2e::sandbox::project_file;
use webhooks_e2e::{Daemon, Fixture, Request, Run, Scheme};

/// Each interpreter, with its files' extension.
const LANGUAGES: [(&str, &str); 2] = [("node", "mjs"), ("python3", "py")];

fn script(interpreter: &str, path: &str) -> Command {
    let mut command = Command::new(interpreter);
    command.arg(project_file(path)).env("PYTHONPATH", project_file("examples/receivers"));
    command
}

/// The request as the scripts in `pgrx-tests/verifiers` read it.
fn case(scheme: &str, request: &Request, secret: &str) -> Value {
    let headers: BTreeMap<_, _> = request.headers.iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    json!({ "scheme": scheme, "headers": headers, "body": request.text(), "secret": secret })
}

/// The request as it would have been signed an hour earlier.
fn stale(scheme: Scheme, request: &Request, secret: &str) -> Request {
    let then = scheme.timestamp(request).unwrap() - 3600;
    let mut stale = request.clone();
    for (name, value) in &mut stale.headers {
        match name.to_lowercase().rsplit('-').next() {
            Some("timestamp") => *value = then.to_string(),
            Some("signature") => *value = scheme.sign(secret, &request.event_id(), then, &request.body),
            _ => {}
        }
    }
    assert!(scheme.verifies(&stale, secret));
    stale
}

/// The libraries are `standardwebhooks` and Stripe's, in both languages. None reads the split scheme, or Ed25519.
#[test]
fn the_examples_and_the_official_libraries_accept_our_requests_and_no_forgery() {
    let fx = Fixture::with_endpoint("split");
    let combined = fx.endpoint_with("combined", "profile => 'mailland'");
    let standard = fx.endpoint_with("standard", "profile => 'standard'");
    let rotated = fx.db.call("rotate_secret(endpoint => 'standard', overlap => '1 day')");
    fx.db.call("define_profile('pair', base => 'standard', scheme => 'standard_ed25519')");
    let public_keys = [
        fx.endpoint_with("ed25519", "profile => 'pair'"),
        fx.db.call("rotate_secret(endpoint => 'ed25519', overlap => '1 day')"),
        fx.endpoint_with("other", "profile => 'pair', active => false"),
    ];
    let unrelated = fx.db.call("generate_secret('acme')");
    fx.db.emit("order.paid", r#"{"zz": 1.10, "name": "Zoë 🎉 مرحبا"}"#);
    fx.receiver.wait_for(4);

    let (mut cases, mut verdicts) = (Vec::new(), Vec::new());
    for (name, scheme, secret, accepted_by) in [
        ("split", Scheme::DEFAULT, &fx.secret, "example"),
        ("combined", Scheme::MAILLAND, &combined, "example library"),
        ("standard", Scheme::STANDARD, &standard, "example library"),
        ("standard", Scheme::STANDARD, &rotated, "example library"),
    ] {
        let genuine = fx.last_request(name);
        let altered = Request { body: genuine.text().replace("1.10", "1.1").into(), ..genuine.clone() };
        let unsigned = Request { headers: Vec::new(), ..genuine.clone() };
        cases
            .extend([&genuine, &altered, &unsigned, &stale(scheme, &genuine, secret)].map(|it| case(name, it, secret)));
        cases.push(case(name, &genuine, &unrelated));
        verdicts.extend([accepted_by, "", "", "", ""]);
    }
    let genuine = fx.last_request("ed25519");
    let altered = Request { body: genuine.text().replace("1.10", "1.1").into(), ..genuine.clone() };
    cases.extend(public_keys.iter().map(|key| case("ed25519", &genuine, key)));
    cases.push(case("ed25519", &altered, &public_keys[0]));
    verdicts.extend(["example", "example", "", ""]);
    for (interpreter, extension) in LANGUAGES {
        let judge = format!("pgrx-tests/verifiers/judge.{extension}");
        let output = script(interpreter, &judge).input(json!(cases).to_string()).run();
        assert_eq!(output.lines().collect::<Vec<_>>(), verdicts, "{interpreter}");
    }
}

#[test]
fn the_example_servers_take_a_delivery_and_refuse_one_under_another_secret() {
    let fx = Fixture::new();
    let _servers = LANGUAGES.map(|(interpreter, extension)| {
        let port = free_port();
        let mut server = script(interpreter, &format!("examples/receivers/server.{extension}"));
        server
            .env("PORT", port.to_string())
            .env("WEBHOOK_SECRET", &fx.secret)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        fx.db.create_endpoint(interpreter, &format!("http://localhost:{port}/in"), "");
        Daemon::start(&mut server, port)
    });
    for status in ["204", "401"] {
        let event = fx.db.emit("order.paid", r#"{"name": "Zoë"}"#);
        let statuses = format!("SELECT http_status FROM webhooks.deliveries WHERE event_id = '{event}'");
        fx.db.wait_for(&statuses, &[status; 2].join("\n"));
        fx.db.call("rotate_secret()");
    }
}
