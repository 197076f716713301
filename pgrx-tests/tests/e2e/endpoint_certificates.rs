//! `client_certificate`, `client_key` and `ca_certificate`.

use webhooks_e2e::certificates::openssl::{self, P256};
use webhooks_e2e::certificates::{self, Identity};
use webhooks_e2e::receiver::debian::Server;
use webhooks_e2e::{Certificate, Fixture, Host, Receiver, quote};

fn arguments(certificate: &str, key: &str) -> String {
    format!("client_certificate => {}, client_key => {}", quote(certificate), quote(key))
}

pub fn identity(client: &Identity) -> String {
    arguments(&client.chain_pem, &client.key_pem)
}

/// Answers with the name in the client's certificate, which is optional. It resumes sessions, and
/// closes the connection at `/close`.
fn naming_server(trusted: &str, names: &[&str], more: &str) -> Server {
    let setup = Server::setup().identity(&Certificate::Valid.issue(names)).file("clients.pem", trusted);
    setup.nginx(
        "",
        &format!(
            "server {{ listen 127.0.0.1:PORT ssl; ssl_client_certificate clients.pem; ssl_verify_client optional;
               location / {{ return 200 [$ssl_client_s_dn]; }} {more}
               location /close {{ keepalive_timeout 0; return 200 [$ssl_client_s_dn]; }} }}"
        ),
    )
}

fn answers(fx: &Fixture) -> Vec<String> {
    fx.db.wait_until_drained();
    fx.db.lines("SELECT DISTINCT endpoint, response_excerpt FROM webhooks.deliveries ORDER BY 1, 2")
}

#[test]
fn endpoints_of_one_origin_share_no_connection_or_session() {
    let (fx, authority) = (Fixture::new(), openssl::self_signed("Clients", P256, &[]));
    let server = naming_server(&authority.chain_pem, &["localhost"], "");
    for path in ["/keep", "/close"] {
        fx.db.create_endpoint(&format!("none{path}"), &server.url(path), "");
        for name in ["a", "b"] {
            fx.db.create_endpoint(
                &format!("{name}{path}"),
                &server.url(path),
                &identity(&openssl::issued_by(&authority, name, P256, 90)),
            );
        }
    }
    fx.db.emit_many("order.paid", 30);
    let expected =
        ["a/close|[CN=a]", "a/keep|[CN=a]", "b/close|[CN=b]", "b/keep|[CN=b]", "none/close|[]", "none/keep|[]"];
    assert_eq!(answers(&fx), expected);
}

#[test]
fn a_new_certificate_applies_to_the_backlog_and_none_goes_to_another_origin() {
    let (fx, authority, host) = (Fixture::new(), openssl::self_signed("Clients", P256, &[]), Host::unique());
    let address = webhooks_e2e::network::public_address();
    host.point_at(&[address.into()]);
    let more = format!("listen {address}:443 ssl; location /away {{ return 307 {}; }}", host.url("/in"));
    let server = naming_server(&authority.chain_pem, &["localhost", &host.name], &more);
    let [old, new] = ["old", "new"].map(|name| identity(&openssl::issued_by(&authority, name, P256, 90)));
    fx.db.call("define_profile('follows', max_redirects => 1)");
    fx.db.create_endpoint("crm", &server.url("/in"), &format!("profile => 'follows', {old}"));
    fx.emit_and_wait("response_excerpt = '[CN=old]'");

    fx.db.call("hold('crm')");
    let waiting = fx.db.emit("order.paid", "{}");
    fx.db.call(&format!("update_endpoint('crm', url => '{}', {new})", server.url("/away")));
    fx.db.call("release('crm')");
    fx.db.wait_for_delivery(&waiting, "response_excerpt = '[CN=new]'");
    assert_eq!(fx.db.int("SELECT count(DISTINCT client_identity) FROM webhooks_internal.revision"), 1);
    fx.emit_and_wait("response_excerpt = '[]'");

    let moving = format!("update_endpoint('crm', url => '{}'", host.url("/in"));
    fx.db.assert_refuses(&format!("{moving})"), "client_certificate", "another origin");
    fx.db.call(&format!("{moving}, client_certificate => '')"));
    fx.emit_and_wait("response_excerpt = '[]'");
    let replay = fx.db.replay(&fx.db.wait_for_delivery(&waiting, "true"));
    fx.db.wait_for_delivery(&replay, "response_excerpt = '[CN=new]'");
}

#[test]
fn pem_works_as_people_paste_it() {
    let fx = Fixture::new();
    let server = naming_server(&certificates::ca_pem(), &["localhost"], "ssl_verify_depth 2;");
    let Identity { chain_pem: chain, key_pem: key } = Certificate::Chained.issue(&["client.example"]);
    let (leaf, intermediate) = chain.split_at(chain.rfind("-----BEGIN").unwrap());
    let both = format!("Bag Attributes\n{key}{chain}");
    for (index, pasted) in [
        arguments(&format!("\u{feff}{}", chain.replace('\n', "\r\n")), &key.replace('\n', "\r\n")),
        arguments(&format!("  {} ", chain.replace('\n', "\n    ")), key.trim()),
        arguments(&format!("{}{leaf}", intermediate.trim()), &openssl::filter("pkey -traditional", &key)),
        arguments(&chain.replace('\n', " "), &key.replace('\n', "")),
        arguments(&format!("\u{feff}{}\u{feff}{key}", chain.trim()), ""),
        arguments(&both, &both),
        format!("client_certificate => {}", quote(&both)),
    ]
    .iter()
    .enumerate()
    {
        fx.db.create_endpoint(&index.to_string(), &server.url("/in"), pasted);
        fx.emit_and_wait(&format!("endpoint = '{index}' AND state = 'success' AND response_excerpt ~ 'CN='"));
    }
}

#[test]
fn a_wrong_pem_is_refused_without_being_shown() {
    let fx = Fixture::with_endpoint("crm");
    let [Identity { chain_pem: chain, key_pem: key }, other] =
        [(); 2].map(|()| Certificate::Valid.issue(&["a.example"]));
    let weak = openssl::self_signed("weak", "rsa:1024", &[]);
    let commented_out = format!("\n{chain}").replace("\n-----", "\n# -----");
    let cut: String =
        chain.lines().enumerate().filter(|(index, _)| *index != 2).map(|(_, line)| format!("{line}\n")).collect();
    for (given, parameter, rule) in [
        (arguments(&chain, &other.key_pem), "client_key", "does not belong"),
        (arguments(&key, &chain), "client_certificate", "no PEM certificate"),
        (arguments(&chain, "/etc/ssl/client.key"), "client_key", "no PEM private key"),
        (arguments(&chain, &openssl::filter("pkey -aes128 -passout pass:word", &key)), "client_key", "passphrase"),
        (arguments(&cut, &key), "client_certificate", "cannot be read"),
        (arguments(&chain[..200], &key), "client_certificate", "not valid PEM"),
        (arguments(&chain.repeat(200), &key), "client_certificate", "65536"),
        (identity(&weak), "client_key", "2048"),
        (format!("client_certificate => {}", quote(&chain)), "client_key", "no PEM private key"),
        (format!("client_key => {}", quote(&key)), "client_certificate", "needed"),
        (format!("ca_certificate => {}", quote(&commented_out)), "ca_certificate", "no PEM certificate"),
        (format!("ca_certificate => {}", quote(&key)), "ca_certificate", "no PEM certificate"),
        (format!("ca_certificate => {}", quote(&chain.repeat(200))), "ca_certificate", "65536"),
    ] {
        let error = fx.db.assert_refuses(&format!("update_endpoint('crm', {given})"), parameter, rule);
        assert!(!format!("{error:?}{}", fx.cluster.log()).contains(key.lines().nth(1).unwrap()));
    }
}

#[test]
fn an_endpoints_own_authority_is_trusted_for_it_alone() {
    let fx = Fixture::with_settings(&[("webhooks.ca_file", "")]);
    fx.endpoint_with("own", &format!("ca_certificate => {}", quote(&certificates::ca_pem())));
    fx.emit_and_wait("state = 'success'");
    fx.endpoint("other");
    fx.emit_and_wait("endpoint = 'other' AND error ~ 'issuer is unknown'");
    assert_eq!(fx.db.lines("SELECT credentials FROM webhooks.endpoints ORDER BY id"), ["{}", "{ca_certificate}"]);

    let impostor = Receiver::with_certificate(Certificate::WrongName);
    fx.db.call(&format!("update_endpoint('own', url => '{}')", impostor.url("/in")));
    fx.emit_and_wait("endpoint = 'own' AND error ~ 'not valid for the name'");
    fx.db.call(&format!("update_endpoint('own', url => '{}')", fx.receiver.url("/own")));
    fx.next_request("own");
    fx.db.call("update_endpoint('own', ca_certificate => '')");
    fx.emit_and_wait("endpoint = 'own' AND error ~ 'issuer is unknown'");
}

#[test]
fn health_warns_before_a_client_certificate_expires() {
    let (fx, authority) = (Fixture::with_endpoint("crm"), openssl::self_signed("Clients", P256, &[]));
    for (days, is_ok) in [(13, "f"), (15, "t")] {
        fx.db.call(&format!(
            "update_endpoint('crm', {})",
            identity(&openssl::issued_by(&authority, "shop", P256, days))
        ));
        let shown = "SELECT credentials, round(extract(epoch FROM client_certificate_expires_at - now()) / 86400) FROM webhooks.endpoints";
        assert_eq!(fx.db.value(shown), format!("{{client_certificate}}|{days}"));
        assert_eq!(fx.db.value("SELECT ok FROM webhooks.health WHERE name = 'client_certificates'"), is_ok);
    }
}

#[test]
fn credentials_are_sealed_follow_the_key_and_go_with_their_endpoint() {
    let (fx, authority) = (Fixture::new(), openssl::self_signed("Clients", P256, &[]));
    let server = naming_server(
        &authority.chain_pem,
        &["localhost"],
        r#"location /token { return 200 '{"access_token": "$ssl_client_serial"}'; }"#,
    );
    let client = openssl::issued_by(&authority, "shop", P256, 90);
    let oauth2 =
        format!(r#"{{"token_url": "{}", "client_id": "shop", "client_secret": "s3cret"}}"#, server.url("/token"));
    let all =
        format!("{}, oauth2 => '{oauth2}', ca_certificate => {}", identity(&client), quote(&certificates::ca_pem()));
    fx.cluster.set("webhooks.ca_file", "");
    fx.db.create_endpoint("crm", &server.url("/in"), &all);
    let (dump, old_key) = (fx.cluster.dump(&[]), fx.db.call("export_key()"));
    let key_line = client.key_pem.lines().nth(1).unwrap();
    assert!(![key_line, &hex::encode(key_line)].iter().any(|text| dump.contains(text)));

    fx.cluster.set("webhooks.key_file", &fx.cluster.write_file("new.key", "ab".repeat(32)));
    fx.db.call(&format!("import_key('{old_key}', reseal => true)"));
    fx.emit_and_wait("response_excerpt = '[CN=shop]'");

    let copy = fx.cluster.restore("copy", &dump);
    copy.execute("DELETE FROM webhooks_internal.secret");
    let import = format!("SELECT webhooks.import_key('{}'", "ab".repeat(32));
    copy.error(&format!("{import})")).assert_mentions("the key is wrong");
    copy.execute(&format!("{import}, discard_unreadable => true)"));
    assert_eq!(copy.value("SELECT credentials, client_certificate_expires_at FROM webhooks.endpoints"), "{}|NULL");

    fx.db.call("delete_endpoint('crm')");
    assert_eq!(fx.db.count("webhooks_internal.sealed_value"), 1);
}
