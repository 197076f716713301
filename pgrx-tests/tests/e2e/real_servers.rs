//! Receivers behind nginx, Apache with PHP, Varnish and HAProxy.

use webhooks_e2e::certificates::{self, openssl};
use webhooks_e2e::process::free_port;
use webhooks_e2e::receiver::debian::Server;
use webhooks_e2e::{Fixture, PATIENT, quote};

const PHP_RECEIVER: &str = r#"<?php
$headers = getallheaders();
$signed = $headers['X-Webhook-Timestamp'] . '.' . file_get_contents('php://input');
$expected = 'v1=' . hash_hmac('sha256', $signed, trim(file_get_contents('DIR/secret')));
http_response_code(hash_equals($expected, $headers['X-Webhook-Signature']) ? 200 : 401);
echo $headers['x-API-version'] ?? 'none', ' ', strrev(bin2hex($headers['Authorization'] ?? ''));
"#;

fn nginx(directives: &str) -> Server {
    Server::setup()
        .nginx("", &format!("server {{ listen 127.0.0.1:PORT ssl; {directives} location / {{ return 204; }} }}"))
}

fn apache(fx: &Fixture, directives: &str) -> Server {
    let setup =
        Server::setup().file("in", PHP_RECEIVER).file("secret", &fx.secret).file("ca.pem", &certificates::ca_pem());
    setup.apache(&format!("SSLCACertificateFile DIR/ca.pem\n{directives}"))
}

/// The result of one test request, which must come long before the timeout.
fn tried(fx: &Fixture, server: &Server) -> String {
    fx.db.call(&format!("define_profile('patient', {PATIENT})"));
    fx.db.create_endpoint(&server.port.to_string(), &server.url("/in"), "profile => 'patient'");
    fx.db.execute("SET statement_timeout = '30s'");
    fx.db.value(&format!("SELECT coalesce(error, 'success') FROM webhooks.test_endpoint('{}')", server.port))
}

#[test]
fn php_finds_headers_as_the_manual_and_the_user_spell_them() {
    let fx = Fixture::new();
    let apache = apache(&fx, "");
    let headers = r#"headers => '{"x-API-version": "2", "Authorization": "Bearer clé"}'"#;
    fx.db.create_endpoint("php", &apache.url("/in"), headers);
    let sent: String = hex::encode("Bearer clé").chars().rev().collect();
    fx.emit_and_wait(&format!("state = 'success' AND response_excerpt = '2 {sent}'"));
}

#[test]
fn the_retry_after_of_varnish_does_not_shorten_the_ladder() {
    let fx = Fixture::new();
    let varnish = Server::setup().varnish(free_port());
    let url = format!("http://localhost:{}/in", varnish.port);
    fx.db.call("define_profile('long', base => 'standard', jitter => 0, retry_delays => '{1 s, 1 h}')");
    fx.db.create_endpoint("long", &url, "profile => 'long'");
    fx.db.create_endpoint("mailland", &url, "profile => 'mailland'");
    let (event, delivery) = fx.emit_and_wait("endpoint = 'long' AND http_status = 503");

    fx.db.wait_for_delivery(&delivery, "attempts = 2");
    assert_eq!(fx.db.retry_wait(&delivery), 3600.0);
    fx.db.wait_for_delivery(&event, "endpoint = 'mailland' AND attempts >= 2");
    let first_waits = "SELECT a.endpoint, b.attempted_at - a.attempted_at >= '5 s' FROM webhooks.attempts a
        JOIN webhooks.attempts b USING (delivery_id) WHERE (a.attempt, b.attempt) = (1, 2) ORDER BY 1";
    assert_eq!(fx.db.lines(first_waits), ["long|t", "mailland|t"]);
}

#[test]
fn unusual_tls_works_or_says_what_to_change() {
    let fx = Fixture::new();
    for (directives, outcome) in [
        ("ssl_protocols TLSv1.2;", "success"),
        ("ssl_protocols TLSv1.3; ssl_ecdh_curve secp521r1;", "success"),
        ("ssl_protocols TLSv1.2; ssl_ecdh_curve secp521r1:prime256v1;", "success"),
        ("ssl_protocols TLSv1.2; ssl_ciphers ECDHE-ECDSA-AES128-SHA256;", "an AES-GCM or ChaCha20 cipher"),
        ("ssl_protocols TLSv1.1; ssl_ciphers ALL:@SECLEVEL=0;", "must offer TLS 1.3, or TLS 1.2"),
        ("ssl_reject_handshake on;", "no certificate for this host name"),
    ] {
        let result = tried(&fx, &nginx(directives));
        assert!(result.contains(outcome), "{directives} {result}");
    }
    let plain = Server::setup().nginx("", "server { listen 127.0.0.1:PORT; }");
    assert_eq!(tried(&fx, &plain), "TLS: the receiver does not speak TLS on this port");
}

#[test]
fn apache_may_ask_for_an_optional_certificate_in_the_handshake_and_is_told_so_if_it_asks_later() {
    let fx = Fixture::new();
    let for_a_path = "<Location /in>\nSSLVerifyClient optional\n</Location>";
    for (version, directives, outcome) in [
        ("TLSv1.2", "SSLVerifyClient optional", "success"),
        ("TLSv1.3", "SSLVerifyClient optional", "success"),
        ("TLSv1.2", for_a_path, "for the whole host, not for a path"),
        ("TLSv1.3", for_a_path, "for the whole host, not for a path"),
    ] {
        let result = tried(&fx, &apache(&fx, &format!("SSLProtocol {version}\n{directives}")));
        assert!(result.contains(outcome), "{version} {directives} {result}");
    }
}

#[test]
fn nginx_and_haproxy_accept_a_client_certificate_and_refuse_to_go_without() {
    let fx = Fixture::new();
    let authority = openssl::self_signed("Clients", openssl::P256, &[]);
    let setup = || Server::setup().file("clients.pem", &authority.chain_pem);
    let nginx = setup().nginx(
        "",
        "server { listen 127.0.0.1:PORT ssl; ssl_client_certificate clients.pem; ssl_verify_client on;
           location / { return 200 $ssl_client_s_dn; } }",
    );
    let haproxy = setup().haproxy(
        "bind 127.0.0.1:PORT ssl crt DIR/server.pem ca-file DIR/clients.pem verify required
         http-request return status 200 content-type text/plain lf-string CN=%[ssl_c_s_dn(CN)]",
    );
    assert_eq!(tried(&fx, &nginx), "response: HTTP 400 Bad Request");
    assert_eq!(tried(&fx, &haproxy), "TLS: the receiver requires a client certificate");

    for (name, key) in [("rsa", "rsa:2048"), ("ecdsa", openssl::P256), ("ed25519", "ed25519")] {
        let client = openssl::issued_by(&authority, name, key, 90);
        let (certificate, key) = (quote(&client.chain_pem), quote(&client.key_pem));
        fx.db.execute(&format!(
            "SELECT webhooks.update_endpoint(id, client_certificate => {certificate}, client_key => {key}) FROM webhooks.endpoints"
        ));
        let event = fx.db.emit("order.paid", "{}");
        let answers =
            format!("SELECT count(*), response_excerpt FROM webhooks.attempts WHERE event_id = '{event}' GROUP BY 2");
        fx.db.wait_for(&answers, &format!("2|CN={name}"));
    }
}

#[test]
fn a_body_that_nginx_finds_too_large_fails_alone() {
    let fx = Fixture::new();
    let nginx = nginx("client_max_body_size 1k;");
    fx.db.create_endpoint("crm", &nginx.url("/in"), "");
    let event = fx.db.value("SELECT webhooks.emit('order.paid', to_json(repeat('x', 8000000)))");
    fx.db.wait_for_delivery(&event, "state = 'failed' AND attempts = 1 AND http_status = 413");
    fx.emit_and_wait("state = 'success'");
}
