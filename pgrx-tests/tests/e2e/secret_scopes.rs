//! Secrets by endpoint, imported secrets, and rotation with an overlap.

use webhooks_e2e::{Fixture, Reply, Request, Scheme};

const BASE64_SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
const PLAIN_SECRET: &str = "legacy-secret-0123456789";

fn signature_count(request: &Request) -> usize {
    request.header("webhook-signature").unwrap().split(' ').count()
}

#[test]
fn each_endpoint_has_its_own_secret_and_rotates_it_alone() {
    let fx = Fixture::new();
    let [first, second] = ["first", "second"].map(|id| fx.endpoint_with(id, "profile => 'mailland'"));
    assert!(first != second && first.starts_with("whsec_") && first.len() == 50, "{first}");
    let listed = "SELECT endpoint, state FROM webhooks.secrets ORDER BY updated_at";
    assert_eq!(fx.db.lines(listed), ["NULL|ready", "first|ready", "second|ready"]);
    assert!(Scheme::MAILLAND.verifies(&fx.next_request("first"), &first));

    let rotated = fx.db.call("rotate_secret(endpoint => 'first')");
    fx.db.call("rotate_secret()");
    assert_eq!(fx.db.lines(listed), ["second|ready", "first|ready", "NULL|ready"]);
    assert!(Scheme::MAILLAND.verifies(&fx.next_request("first"), &rotated));
    assert!(Scheme::MAILLAND.verifies(&fx.next_request("second"), &second));
}

#[test]
fn an_imported_secret_signs_under_every_scheme_however_it_was_pasted() {
    let fx = Fixture::new();
    for (profile, scheme, secret) in
        [("mailland", Scheme::MAILLAND, PLAIN_SECRET), ("standard", Scheme::STANDARD, BASE64_SECRET)]
    {
        assert_eq!(fx.endpoint_with(profile, &format!("profile => '{profile}', secret => ' {secret}\r\n'")), secret);
        assert!(scheme.verifies(&fx.next_request(profile), secret));
    }
    fx.endpoint("crm");
    fx.db.call(&format!("rotate_secret(secret => '{PLAIN_SECRET}')"));
    assert!(Scheme::DEFAULT.verifies(&fx.next_request("crm"), PLAIN_SECRET));

    let import = format!("generate_secret('acme', secret => '{PLAIN_SECRET}', if_not_exists => true)");
    assert_eq!([fx.db.call(&import), fx.db.call(&import)], [PLAIN_SECRET, "NULL"]);
}

#[test]
fn no_change_puts_an_imported_secret_under_a_scheme_that_cannot_use_it() {
    let fx = Fixture::new();
    fx.db.call("define_profile('own', base => 'mailland')");
    fx.endpoint_with("crm", &format!("profile => 'own', secret => '{PLAIN_SECRET}'"));
    fx.db.assert_refuses("update_endpoint('crm', profile => 'standard')", "profile", "base64").assert_has_hint();
    fx.db.assert_refuses("define_profile('own', scheme => 'standard')", "scheme", "base64");

    fx.db.call("define_profile('shared', scheme => 'standard')");
    fx.db.call(&format!("rotate_secret(secret => '{PLAIN_SECRET}')"));
    let create = format!("create_endpoint('{}', internal => true, profile => 'shared')", fx.receiver.url("/in"));
    fx.db.assert_refuses(&create, "profile", "base64");

    let rotated = fx.db.call("rotate_secret(endpoint => 'crm')");
    fx.db.call("update_endpoint('crm', profile => 'standard')");
    assert!(Scheme::STANDARD.verifies(&fx.next_request("crm"), &rotated));
}

#[test]
fn during_an_overlap_both_secrets_sign_and_afterwards_only_the_new_one() {
    let fx = Fixture::new();
    let old = fx.endpoint_with("crm", "profile => 'standard'");
    fx.receiver.reply_in_turn("/crm", [Reply::status(503).header("Retry-After", "3600"), Reply::ok()]);
    let (_, waiting) = fx.emit_and_wait("attempts = 1");

    let new = fx.db.call("rotate_secret(endpoint => 'crm', overlap => '1 day')");
    fx.db.retry_now(&waiting);
    let retry = &fx.receiver.wait_for(2)[1];
    assert!(Scheme::STANDARD.verifies(retry, &old) && Scheme::STANDARD.verifies(retry, &new));
    assert_eq!(signature_count(retry), 2);

    let at_once = fx.db.call("rotate_secret(endpoint => 'crm')");
    let request = fx.next_request("crm");
    assert!(signature_count(&request) == 1 && Scheme::STANDARD.verifies(&request, &at_once));

    let last = fx.db.call("rotate_secret(endpoint => 'crm', overlap => '1 s')");
    fx.next_request("crm");
    // Timestamps are whole seconds, so the overlap runs to the end of its last one.
    fx.db.wait_until(
        "SELECT overlap_until IS NULL AND clock_timestamp() > updated_at + '2 s' FROM webhooks.secrets WHERE endpoint = 'crm'",
    );
    let request = fx.next_request("crm");
    assert!(signature_count(&request) == 1 && Scheme::STANDARD.verifies(&request, &last));
}

#[test]
fn an_accounts_secret_overlaps_only_while_every_endpoint_can_carry_two_signatures() {
    let fx = Fixture::new();
    fx.db.call("define_profile('shared', base => 'standard', secret_scope => 'account')");
    assert_eq!(fx.endpoint_with("crm", "profile => 'shared'"), "NULL");
    let new = fx.db.call("rotate_secret(overlap => '1 hour')");
    let request = fx.next_request("crm");
    assert!(Scheme::STANDARD.verifies(&request, &fx.secret) && Scheme::STANDARD.verifies(&request, &new));

    fx.endpoint("split");
    fx.db.assert_refuses("rotate_secret(overlap => '1 hour')", "overlap", "standard").assert_has_hint();
}

#[test]
fn a_wrong_call_is_refused_without_showing_the_secret() {
    let fx = Fixture::with_endpoint("crm");
    for profile in ["mailland", "standard"] {
        fx.endpoint_with(profile, &format!("profile => '{profile}'"));
    }
    let create = format!("create_endpoint('{}', internal => true", fx.receiver.url("/in"));
    for (wrong, parameter, rule) in [
        (format!("{create}, secret => '{PLAIN_SECRET}')"), "secret", "no secret of their own"),
        (format!("{create}, profile => 'standard', secret => '{PLAIN_SECRET}')"), "secret", "base64"),
        (format!("rotate_secret(endpoint => 'standard', secret => '{PLAIN_SECRET}')"), "secret", "base64"),
        (format!("rotate_secret(secret => '{PLAIN_SECRET} x')"), "secret", "no spaces"),
        ("rotate_secret(secret => 'short')".into(), "secret", "16 to 256"),
        ("rotate_secret(endpoint => 'mailland', overlap => '1 h')".into(), "overlap", "one signature"),
        ("rotate_secret(endpoint => 'standard', overlap => '-1 h')".into(), "overlap", "1 year"),
        ("rotate_secret(endpoint => 'crm')".into(), "endpoint", "no secret of its own"),
        ("rotate_secret(endpoint => NULL)".into(), "endpoint", "null"),
        ("rotate_secret('acme', 'standard')".into(), "endpoint", "does not exist"),
        (format!("generate_secret('{BASE64_SECRET}')"), "account", "secret =>"),
        (format!("rotate_secret('{BASE64_SECRET}')"), "account", "secret =>"),
        (format!("rotate_secret('default', '{BASE64_SECRET}')"), "endpoint", "secret =>"),
        ("rotate_secret('acme')".into(), "account", "has no secret"),
    ] {
        let error = fx.db.assert_refuses(&wrong, parameter, rule);
        let seen = format!("{error:?}{}", fx.cluster.log());
        assert!(!seen.contains(PLAIN_SECRET) && !seen.contains(BASE64_SECRET), "{seen}");
    }
}
