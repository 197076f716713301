//! The `standard_ed25519` scheme, verified by OpenSSL.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use webhooks_e2e::{Fixture, Request};

/// The first vector of RFC 8032.
const SEED: &str = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
const PUBLIC: &str = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";

fn with_profile() -> Fixture {
    let fx = Fixture::new();
    fx.db.call("define_profile('pair', base => 'standard', scheme => 'standard_ed25519')");
    fx
}

/// For each of the request's signatures.
pub fn openssl_verdicts(fx: &Fixture, request: &Request, public_key: &str) -> Vec<bool> {
    let header = |name| request.header(name).unwrap();
    let pem = format!(
        "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEA{}\n-----END PUBLIC KEY-----\n",
        &public_key["whpk_".len()..]
    );
    let signed = format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), request.text());
    let verify = |signature: &str| {
        let signature = BASE64.decode(signature.strip_prefix("v1a,").unwrap()).unwrap();
        let mut openssl = Command::new("openssl");
        openssl.args(["pkeyutl", "-verify", "-rawin", "-pubin", "-inkey", &fx.cluster.write_file("public.pem", &pem)]);
        openssl.args([
            "-in",
            &fx.cluster.write_file("signed", &signed),
            "-sigfile",
            &fx.cluster.write_file("signature", signature),
        ]);
        openssl.output().unwrap().status.success()
    };
    header("webhook-signature").split(' ').map(verify).collect()
}

#[test]
fn requests_verify_with_the_public_key_and_no_call_shows_the_private_one() {
    let fx = with_profile();
    let shown = || fx.db.value("SELECT public_key FROM webhooks.secrets WHERE endpoint = 'crm'");
    let first = fx.endpoint_with("crm", "profile => 'pair'");
    assert_eq!(first, shown());
    assert_eq!(openssl_verdicts(&fx, &fx.next_request("crm"), &first), [true]);

    let second = fx.db.call("rotate_secret(endpoint => 'crm', overlap => '1 day')");
    assert_eq!(second, shown());
    let request = fx.next_request("crm");
    assert_eq!([&second, &first].map(|key| openssl_verdicts(&fx, &request, key)), [[true, false], [false, true]]);
    assert!(![fx.db.read_all_views(), fx.cluster.dump(&[])].concat().contains("whsk_"));
}

#[test]
fn a_private_key_is_imported_in_either_form() {
    let fx = with_profile();
    let encoded = |hex: &str| BASE64.encode(hex::decode(hex).unwrap());
    for (id, key) in [("seed", SEED.to_owned()), ("pair", [SEED, PUBLIC].concat())] {
        let returned = fx.endpoint_with(id, &format!("profile => 'pair', secret => ' whsk_{} '", encoded(&key)));
        assert_eq!(returned, format!("whpk_{}", encoded(PUBLIC)));
    }
    for wrong in
        [format!("whsk_{}", encoded(&[SEED, SEED].concat())), format!("whpk_{}", encoded(PUBLIC)), fx.secret.clone()]
    {
        fx.db.assert_refuses(&format!("rotate_secret(endpoint => 'seed', secret => '{wrong}')"), "secret", "whsk_");
    }
}

#[test]
fn a_private_key_never_becomes_a_shared_secret() {
    let fx = with_profile();
    fx.endpoint_with("pair", "profile => 'pair'");
    fx.endpoint_with("shared", "profile => 'standard'");
    fx.db.assert_refuses("update_endpoint('pair', profile => 'mailland')", "profile", "key pair");
    fx.db.assert_refuses("update_endpoint('shared', profile => 'pair')", "profile", "key pair");
    fx.db.assert_refuses("define_profile('pair', scheme => 'split')", "scheme", "key pair");
    fx.db.assert_refuses(
        "define_profile('wide', scheme => 'standard_ed25519', secret_scope => 'account')",
        "secret_scope",
        "endpoint",
    );
}

#[test]
fn a_shared_secret_of_the_standard_scheme_is_imported_with_24_to_64_bytes() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "profile => 'standard'");
    let rotate =
        |bytes| format!("rotate_secret(endpoint => 'crm', secret => 'whsec_{}')", BASE64.encode(vec![7; bytes]));
    for bytes in [7, 23, 65] {
        fx.db.assert_refuses(&rotate(bytes), "secret", &format!("24 to 64 bytes, and this secret decodes to {bytes}"));
    }
    fx.db.call(&rotate(24));
    fx.db.call(&rotate(64));

    // One that was stored before the rule goes on signing.
    let short = "whsec_BwcHBwcHBw==";
    fx.db.execute(&format!("UPDATE webhooks_internal.secret SET sealed = webhooks_internal.seal('{short}')"));
    assert!(webhooks_e2e::Scheme::STANDARD.verifies(&fx.next_request("crm"), short));
}
