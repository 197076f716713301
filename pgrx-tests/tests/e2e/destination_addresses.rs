//! What a host's name resolves to, when it is saved and when it is used.
//! The full table of blocked ranges is a unit test, with no socket.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use webhooks_e2e::{Fixture, Host, Receiver, assert_took, network};

#[track_caller]
fn assert_saved_with_a_warning(fx: &Fixture, host: &Host) {
    fx.db.create_public_endpoint("crm", &host.url("/in"));
    let notices = fx.db.take_notices();
    assert_eq!(notices.len(), 1, "{notices:#?}");
    assert_eq!(notices[0].assert_mentions(&host.name).severity, "WARNING");
}

#[test]
fn a_host_with_any_private_address_is_refused_when_saved() {
    let fx = Fixture::new();
    let public = IpAddr::from(network::public_address());
    let loopback = IpAddr::from(Ipv4Addr::LOCALHOST);
    let host = Host::unique();
    for answer in [
        &[loopback][..],
        &[public, loopback],
        &[public, Ipv6Addr::LOCALHOST.into()],
        &[Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()],
    ] {
        host.point_at(answer);
        let create = format!("SELECT webhooks.create_endpoint('{}')", host.url("/in"));
        fx.db.error(&create).assert_column("url").assert_has_hint();
    }
    assert_eq!(fx.db.count("webhooks.endpoints"), 0);
}

#[test]
fn a_host_that_turns_private_fails_the_delivery_without_a_connection() {
    let fx = Fixture::new();
    let host = Host::unique();
    let (public, private) = (Receiver::public(&host), Receiver::private(&host));
    fx.db.create_public_endpoint("crm", &host.url("/in"));

    let (public_ip, private_ip) = (public.address().ip(), private.address().ip());
    for answer in [&[private_ip][..], &[public_ip, private_ip]] {
        host.point_at(answer);
        fx.emit_and_wait("state = 'failed' AND attempts = 0 AND error ~ 'private'");
    }
    assert_eq!(public.connection_count() + private.connection_count(), 0);
}

#[test]
fn an_internal_endpoints_connection_is_not_lent_to_an_ordinary_one() {
    let fx = Fixture::new();
    let host = Host::unique();
    host.point_at(&[network::public_address().into()]);
    fx.db.create_public_endpoint("tenant", &host.url("/tenant"));
    fx.db.call("disable_endpoint('tenant')");

    let private = Receiver::private(&host);
    host.point_at(&[private.address().ip()]);
    fx.cluster.set("webhooks.allowed_origins", &host.url(""));
    fx.db.create_endpoint("ours", &host.url("/ours"), "");
    fx.emit_and_wait("state = 'success'");

    fx.db.call("enable_endpoint('tenant')");
    fx.emit_and_wait("endpoint = 'tenant' AND state = 'failed' AND attempts = 0");
    assert!(private.requests_to("/tenant").is_empty());
}

#[test]
fn an_unknown_name_is_a_warning_when_saved_and_is_retried_when_sending() {
    let fx = Fixture::new();
    let host = Host::unique();
    assert_saved_with_a_warning(&fx, &host);
    let (_, delivery) = fx.emit_and_wait("state = 'pending' AND error ~* 'DNS|resolve'");

    let receiver = Receiver::public(&host);
    fx.db.retry_now(&delivery);
    fx.db.wait_for_delivery(&delivery, "state = 'success'");
    assert_eq!(receiver.request_count(), 1);
}

#[test]
fn a_lookup_that_stalls_is_given_two_seconds_when_saving_and_four_when_sending() {
    let fx = Fixture::new();
    let host = Host::unique();
    host.stall();

    let saving = Instant::now();
    assert_saved_with_a_warning(&fx, &host);
    assert_took(saving.elapsed(), Duration::from_secs(2));

    let sending = Instant::now();
    fx.emit_and_wait("state = 'pending' AND error ~* 'DNS|resolve'");
    assert_took(sending.elapsed(), Duration::from_secs(4));
}

#[test]
fn a_test_of_an_unknown_name_fails_with_no_attempt() {
    let fx = Fixture::new();
    assert_saved_with_a_warning(&fx, &Host::unique());
    let test = "SELECT success, http_status, error ~* 'DNS|resolve' FROM webhooks.test_endpoint('crm')";
    assert_eq!(fx.db.value(test), "f|NULL|t");
    assert_eq!(fx.db.value("SELECT state, attempts FROM webhooks.history('crm')"), "failed|0");
}
