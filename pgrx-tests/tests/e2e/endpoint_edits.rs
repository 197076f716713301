//! Creating, listing, changing, disabling and deleting endpoints.

use webhooks_e2e::{Fixture, Reply, Scheme};

/// Leaves the endpoint `crm` one delivery that waits for a retry, and returns its id.
fn waiting_delivery(fx: &Fixture) -> String {
    fx.receiver.reply_in_turn("/crm", [Reply::status(503).header("Retry-After", "3600"), Reply::ok()]);
    fx.emit_and_wait("attempts = 1").1
}

#[test]
fn a_new_endpoint_is_active_for_everything_and_an_update_changes_only_what_is_given() {
    let fx = Fixture::new();
    let url = fx.receiver.url("/in?token=1");
    let id = fx.db.value(&format!("SELECT id FROM webhooks.create_endpoint(' {url}\r\n', internal => true)"));
    assert!(id.starts_with("ep_"), "{id}");
    let listed = || {
        fx.db.value(
            "SELECT url, state, events, header_count, header_names, filter, description, rate_limit FROM webhooks.endpoints",
        )
    };
    assert_eq!(listed(), format!("{url}|active|{{*}}|0|{{}}|{{}}|NULL|NULL"));

    let update = |arguments: &str| {
        let before = fx.db.value("SELECT updated_at FROM webhooks.endpoints");
        fx.db.call(&format!("update_endpoint(' {id} ', {arguments})"));
        assert!(fx.db.is_true(&format!("SELECT updated_at > '{before}' FROM webhooks.endpoints")));
    };
    update(r#"headers => '{"X-Team": "blue"}', filter => '{"a": ["b"]}', description => 'CRM', rate_limit => 5"#);
    update("events => ARRAY[' order.* ', 'user.created', 'ORDER.*']");
    assert_eq!(listed(), format!(r#"{url}|active|{{order.*,user.created}}|1|{{X-Team}}|{{"a": ["b"]}}|CRM|5"#));
    update("headers => '{}', filter => '{}', description => '', rate_limit => 0");
    assert_eq!(listed(), format!("{url}|active|{{order.*,user.created}}|0|{{}}|{{}}|NULL|NULL"));
}

#[test]
fn an_invalid_setting_is_refused_with_its_parameter_and_limit() {
    let fx = Fixture::with_endpoint("crm");
    let create = format!("create_endpoint('{}', internal => true", fx.receiver.url("/in"));
    for (parameter, value, rule) in [
        ("events", "'{}'", "at least 1"),
        ("events", "'{NULL}'", "null"),
        ("events", "'{order*}'", "order.*"),
        ("events", "ARRAY[repeat('x', 256)]", "255"),
        ("events", "ARRAY(SELECT 'type' || generate_series(1, 1001))", "1000"),
        ("filter", "'[]'", "object"),
        ("filter", r#"'{"product": []}'"#, "at least one value"),
        ("filter", r#"'{"product": [1]}'"#, "only strings"),
        ("filter", "jsonb_build_object('a', repeat('x', 70000))", "65536"),
        ("headers", r#"'{"X-New": null}'"#, "needs a value"),
        ("profile", "'nope'", "does not exist"),
        ("description", "repeat('x', 2001)", "2000"),
        ("max_concurrency", "0", "1 and 16384"),
        ("rate_limit", "-1", "0.1 and 1000000"),
    ] {
        for start in [&create, "update_endpoint('crm'"] {
            fx.db.assert_refuses(&format!("{start}, {parameter} => {value})"), parameter, rule);
        }
    }
    for (wrong, parameter, rule) in [
        (format!("{create}, id => ' ')"), "id", "1 to 255"),
        (format!("{create}, if_not_exists => true)"), "id", "needs an id"),
        (format!("{create}, account => NULL)"), "account", "null"),
        (format!("update_endpoint('crm', url => '{}#part')", fx.receiver.url("/in")), "url", "fragment"),
        (format!("update_endpoint('crm', url => '{}' || repeat('x', 2048))", fx.receiver.url("/")), "url", "2048"),
        ("update_endpoint('crm', internal => false)".into(), "url", "443"),
        ("update_endpoint('crm', profile => 'standard')".into(), "profile", "secret scope"),
        ("update_endpoint('crm', account => 'acme')".into(), "endpoint", "does not exist"),
        ("update_endpoint(NULL)".into(), "endpoint", "null"),
    ] {
        fx.db.assert_refuses(&wrong, parameter, rule);
    }
}

#[test]
fn an_id_is_unique_in_its_account_and_if_not_exists_leaves_the_first_alone() {
    let fx = Fixture::new();
    let secret = fx.endpoint_with("crm", "profile => 'standard'");
    let again = format!("create_endpoint('{}', id => 'crm', internal => true", fx.receiver.url("/other"));
    fx.db.assert_refuses(&format!("{again})"), "id", "already exists").assert_sqlstate("42710");
    assert_eq!(fx.db.call(&format!("{again}, profile => 'standard', if_not_exists => true)")), "(crm,)");
    fx.db.call(&format!("{again}, account => 'acme')"));
    assert!(Scheme::STANDARD.verifies(&fx.next_request("crm"), &secret));
    assert_eq!(fx.db.count("webhooks.endpoints"), 2);
}

#[test]
fn disabling_ends_what_is_pending_and_leaves_the_endpoint_editable() {
    let fx = Fixture::with_endpoint("crm");
    let waiting = waiting_delivery(&fx);
    let gate = fx.receiver.hold_replies("/crm", Reply::status(500).header("Retry-After", "0"));
    let in_flight = fx.db.emit("order.paid", "{}");
    fx.receiver.wait_for(2);

    assert_eq!(fx.db.call("disable_endpoint('crm')"), "2");
    gate.open();
    fx.db.wait_for_delivery(&waiting, "state = 'failed' AND attempts = 1 AND error ~ 'disabled' AND NOT replayable");
    fx.db.wait_for_delivery(&in_flight, "state = 'failed' AND attempts = 1 AND http_status = 500");
    assert_eq!(fx.db.routed_to("'order.paid', '{}'"), "");
    fx.db.assert_refuses("test_endpoint('crm')", "endpoint", "not active").assert_has_hint();

    fx.db.call(&format!("update_endpoint('crm', url => '{}')", fx.receiver.url("/moved")));
    assert_eq!(fx.db.value("SELECT state FROM webhooks.endpoints"), "inactive");
    assert_eq!(fx.db.count("webhooks.history('crm')"), 2);
    fx.db.call("enable_endpoint('crm')");
    fx.emit_and_wait("state = 'success'");
    assert_eq!((fx.receiver.requests_to("/crm").len(), fx.receiver.requests_to("/moved").len()), (2, 1));
}

#[test]
fn deleting_removes_the_secrets_keeps_the_deliveries_and_bequeaths_nothing() {
    let fx = Fixture::new();
    let old_secret = fx.endpoint_with("crm", r#"profile => 'standard', headers => '{"X-Key": "first"}'"#);
    let waiting = waiting_delivery(&fx);
    fx.db.call(r#"update_endpoint('crm', headers => '{"X-Key": "second"}')"#);
    assert_eq!(fx.db.call("delete_endpoint('crm')"), "1");

    assert_eq!(fx.db.count("webhooks.endpoints"), 0);
    // No view shows ciphertexts, so only the tables can prove that they are gone.
    assert_eq!(fx.db.count("webhooks_internal.secret WHERE owner <> 0"), 0);
    assert_eq!(fx.db.count("webhooks_internal.revision, unnest(header_values)"), 0);
    fx.db.wait_for_delivery(&waiting, "endpoint = 'crm' AND state = 'failed' AND error ~ 'deleted'");
    fx.db.assert_refuses("delete_endpoint('crm')", "endpoint", "does not exist");

    assert_ne!(fx.endpoint_with("crm", "profile => 'standard'"), old_secret);
    assert_eq!(fx.db.count("webhooks.history('crm')"), 0);
    assert_eq!(fx.db.int("SELECT consecutive_failures FROM webhooks.endpoints"), 0);
    fx.db.assert_refuses(&format!("replay('{waiting}')"), "delivery_id", "deleted");
    assert_eq!(fx.next_request("crm").header("X-Key"), None);
}

#[test]
fn stopping_an_endpoint_strands_neither_an_uncommitted_event_nor_one_in_flight() {
    let fx = Fixture::new();
    let writer = fx.cluster.connect();
    for (id, stop) in [
        ("disabled", "SELECT webhooks.disable_endpoint('disabled')"),
        ("deleted", "SELECT webhooks.delete_endpoint('deleted')"),
        ("revived", "SELECT webhooks.disable_endpoint('revived'); SELECT webhooks.enable_endpoint('revived')"),
    ] {
        let path = format!("/{id}");
        fx.endpoint(id);
        let gate = fx.receiver.hold_replies(&path, Reply::status(503));
        let in_flight = fx.db.emit("order.paid", "{}");
        fx.receiver.wait_for_path(&path, 1);
        writer.execute("BEGIN");
        let uncommitted = writer.emit("order.paid", "{}");
        fx.db.execute(stop);
        writer.execute("COMMIT");
        gate.open();

        fx.db.wait_for_delivery(&in_flight, "state = 'failed' AND attempts = 1");
        fx.db.wait_for_delivery(&uncommitted, "state = 'failed' AND attempts = 0 AND error LIKE 'stopped:%'");
        assert_eq!(fx.receiver.requests_to(&path).len(), 1);
    }
}
