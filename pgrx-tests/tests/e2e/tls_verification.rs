//! Certificates and host names are always verified.

use webhooks_e2e::{Certificate, Fixture, Receiver, certificates};

#[test]
fn a_bad_certificate_is_a_retryable_error_that_names_the_cause() {
    let fx = Fixture::new();
    let cases = [
        (Certificate::Expired, "expired"),
        (Certificate::WrongName, "name"),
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
