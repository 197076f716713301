//! Certificates and host names are always verified.

use std::time::Duration;

use webhooks_e2e::certificates::openssl::{self, P256};
use webhooks_e2e::{Certificate, Fixture, Receiver, Reply, certificates, wait_until};

#[test]
fn a_bad_certificate_is_a_retryable_error_that_names_the_cause() {
    let fx = Fixture::new();
    let cases = [
        (Certificate::Expired, "expired"),
        (Certificate::WrongName, "not valid for the name \"localhost\"; it is for someone-else.example.com$"),
        (Certificate::MissingIntermediate, "intermediate"),
        (Certificate::Untrusted, "issuer is unknown"),
    ];
    let receivers = cases.map(|(certificate, _)| {
        let receiver = Receiver::with_certificate(certificate);
        fx.db.create_endpoint(&format!("{certificate:?}"), &receiver.url("/in"), "");
        receiver
    });
    let event = fx.db.emit("order.paid", "{}");

    for (certificate, cause) in cases {
        let refused = format!(
            "endpoint = '{certificate:?}' AND state = 'pending' AND attempts = 1
             AND error ~ 'certificate' AND error ~ '{cause}'"
        );
        fx.db.wait_for_delivery(&event, &refused);
    }
    assert!(receivers.iter().all(|receiver| receiver.request_count() == 0));
}

#[test]
fn a_chain_through_an_intermediate_is_trusted() {
    let fx = Fixture::new();
    let receiver = Receiver::with_certificate(Certificate::Chained);
    fx.db.create_endpoint("crm", &receiver.url("/in"), "");
    fx.emit_and_wait("state = 'success'");
    assert_eq!(receiver.request_count(), 1);
}

#[test]
fn a_private_authority_is_trusted_once_ca_file_names_it() {
    let fx = Fixture::with_settings(&[("webhooks.ca_file", "")]);
    fx.endpoint("crm");
    let (_, delivery) = fx.emit_and_wait("attempts = 1 AND error ~ 'certificate'");
    assert_eq!(fx.receiver.request_count(), 0);

    fx.cluster.set("webhooks.ca_file", certificates::ca_file());
    fx.db.retry_now(&delivery);
    fx.db.wait_for_delivery(&delivery, "state = 'success' AND attempts = 2");
}

#[test]
fn a_session_is_not_resumed_once_its_certificate_has_expired() {
    let fx = Fixture::with_endpoint("warm");
    fx.next_request("warm");
    let receiver = Receiver::with_certificate(Certificate::ExpiringIn(Duration::from_secs(8)));
    receiver.reply("", Reply::ok().header("Connection", "close"));
    fx.db.create_endpoint("crm", &receiver.url("/in"), "");
    // Steady traffic keeps the worker, and its sessions fresh.
    wait_until("a delivery fails", || {
        let (_, delivery) = fx.emit_and_wait("endpoint = 'crm' AND attempts = 1");
        fx.db.count(&format!("webhooks.deliveries WHERE id = '{delivery}' AND error ~ 'expired'")) == 1
    });
    assert!(receiver.resumption_count() > 0);
}

#[test]
fn a_receivers_own_certificate_in_ca_file_is_trusted_with_its_name_and_dates_checked() {
    let fx = Fixture::new();
    let made = |name, more: &[&str]| openssl::self_signed(name, P256, more);
    let named = |name| ["-addext", name];
    let cases = [
        (made("ours", &named("subjectAltName=DNS:localhost")), "success"),
        (made("LocalHost", &[]), "success"),
        (made("localhost", &named("subjectAltName=DNS:a.example")), "it is for a.example$"),
        (made("b.example", &[]), "it is for b.example$"),
        (Certificate::Expired.issue(&["localhost"]), "has expired"),
        (made("localhost", &[]), "self-signed.*ca_certificate"),
    ];
    let listed: String = cases[..5].iter().map(|(identity, _)| &*identity.chain_pem).collect();
    fx.cluster.set("webhooks.ca_file", &fx.cluster.write_file("own.pem", listed));
    for (id, (identity, outcome)) in cases.iter().enumerate() {
        let receiver = Receiver::with_identity(identity);
        fx.db.create_endpoint(&id.to_string(), &receiver.url("/in"), "");
        fx.emit_and_wait(&format!("endpoint = '{id}' AND coalesce(error, state) ~ '{outcome}'"));
    }
}
