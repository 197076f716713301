//! Redirects are answers like any other, or are followed and vetted hop by hop.

use std::time::Duration;

use webhooks_e2e::{Fixture, Host, Receiver, Reply, Scheme};

/// Returns the secret of an endpoint `crm` that follows three redirects and has a custom header.
fn following_endpoint(fx: &Fixture) -> String {
    fx.endpoint_with("crm", r#"profile => 'mailland', headers => '{"Authorization": "Bearer s3cr3t"}'"#)
}

#[test]
fn with_no_redirects_allowed_a_3xx_is_an_answer_like_any_other() {
    let fx = Fixture::with_endpoint("final");
    fx.endpoint_with("retried", "profile => 'standard'");
    fx.receiver.reply("", Reply::redirect(307, "/moved").header("Retry-After", "3600"));
    let (event, _) = fx.emit_and_wait("endpoint = 'final' AND state = 'failed' AND http_status = 307");
    fx.db.wait_for_delivery(&event, "endpoint = 'retried' AND state = 'pending' AND http_status = 307");
    assert_eq!(fx.receiver.request_count(), 2);
}

#[test]
fn four_codes_are_followed_as_the_same_signed_post() {
    let fx = Fixture::new();
    let secret = following_endpoint(&fx);
    for status in [301, 302, 307, 308] {
        fx.receiver.reply("/crm", Reply::redirect(status, "moved?from=crm"));
        let (first, second) = (fx.next_request("crm"), fx.last_request("moved"));
        assert_eq!((second.method.as_str(), second.target.as_str()), ("POST", "/moved?from=crm"));
        assert_eq!((&second.headers, &second.body), (&first.headers, &first.body));
        assert!(Scheme::MAILLAND.verifies(&second, &secret));
    }
    assert_eq!(fx.db.count("webhooks.attempts"), 4);

    fx.receiver.reply("/crm", Reply::redirect(303, "/moved"));
    fx.emit_and_wait("state = 'failed' AND attempts = 1 AND http_status = 303");
}

#[test]
fn custom_headers_do_not_go_to_another_origin() {
    let fx = Fixture::new();
    let secret = following_endpoint(&fx);
    let elsewhere = Receiver::public(&Host::unique());
    fx.receiver.reply("/crm", Reply::redirect(308, &elsewhere.url("/first")));
    elsewhere.reply("/first", Reply::redirect(308, "/second"));
    assert!(fx.next_request("crm").header("Authorization").is_some());

    for request in elsewhere.wait_for(2) {
        assert_eq!(request.header("Authorization"), None);
        assert!(Scheme::MAILLAND.verifies(&request, &secret));
    }
}

#[test]
fn three_hops_are_followed_and_a_fourth_is_a_final_failure() {
    let fx = Fixture::new();
    following_endpoint(&fx);
    for (from, to) in [("/crm", "/1"), ("/1", "/2"), ("/2", "/3")] {
        fx.receiver.reply(from, Reply::redirect(307, to));
    }
    fx.emit_and_wait("state = 'success' AND attempts = 1");
    fx.receiver.reply("/3", Reply::redirect(307, "/4"));
    fx.emit_and_wait("state = 'failed' AND attempts = 1 AND error ~ 'limit is 3'");
    assert!(fx.receiver.requests_to("/4").is_empty());
}

#[test]
fn a_hop_that_breaks_a_rule_is_a_final_failure_and_is_never_contacted() {
    let fx = Fixture::new();
    following_endpoint(&fx);
    let (public_host, private_host) = (Host::unique(), Host::unique());
    let public = Receiver::public(&public_host);
    let private = Receiver::private(&private_host);
    private_host.point_at(&[private.address().ip()]);
    let plain = Receiver::listen((public.address().ip(), 80).into(), &public_host.name, None);

    for (reply, rule) in [
        (Reply::redirect(302, &private.url("/in")), "private"),
        (Reply::redirect(302, &plain.url("/in")), "https"),
        (Reply::redirect(302, &format!("https://{}/in", public.address().ip())), "IP address"),
        (Reply::redirect(302, &public.url("/in").replace("//", "//user@")), "user name"),
        (Reply::status(302), "Location"),
        (Reply::status(302).header("Location", b"/caf\xe9"), "not UTF-8"),
    ] {
        fx.receiver.reply("/crm", reply);
        fx.emit_and_wait(&format!("state = 'failed' AND attempts = 1 AND http_status = 302 AND error ~ '{rule}'"));
    }
    assert_eq!([public, private, plain].map(|receiver| receiver.connection_count()), [0; 3]);
}

#[test]
fn a_test_that_is_sent_on_to_an_unknown_name_has_made_an_attempt() {
    let fx = Fixture::new();
    following_endpoint(&fx);
    fx.receiver.reply("/crm", Reply::redirect(307, &format!("https://{}/in", Host::unique().name)));
    fx.db.call("test_endpoint('crm')");
    assert_eq!(fx.db.value("SELECT attempts, error ~ '^DNS' FROM webhooks.deliveries"), "1|t");
}

#[test]
fn all_hops_share_one_timeout() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "max_redirects => 3, timeout => '1 s'");
    let most_of_it = Duration::from_millis(600);
    fx.receiver.reply("/crm", Reply::redirect(307, "/moved").delay(most_of_it));
    fx.receiver.reply("/moved", Reply::ok().delay(most_of_it));
    fx.emit_and_wait("state = 'pending' AND attempts = 1 AND error ~ 'timed out'");
}
