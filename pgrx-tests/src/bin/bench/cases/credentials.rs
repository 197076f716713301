//! What authentication costs.

use webhooks_e2e::receiver::debian::Server;
use webhooks_e2e::{Certificate, certificates, quote};

use super::site::Site;
use super::throughput::DRAIN_SIZE;
use crate::lab::Lab;
use crate::report::{PER_SECOND, Row, Target};
use crate::run::Run;
use crate::sender::Ours;

/// As long as the signed tokens of common providers.
const TOKEN_BYTES: usize = 800;

pub fn each(lab: &Lab) -> Vec<Row> {
    let token = format!(r#"location /token {{ return 200 '{{"access_token": "{}"}}'; }}"#, "t".repeat(TOKEN_BYTES));
    let start = |directives: &str| {
        let setup = Server::setup().file("ca.pem", &certificates::ca_pem());
        let server = format!("server {{ listen 127.0.0.1:PORT ssl; {directives} location / {{ return 204; }} }}");
        Site::start(setup, "", &format!("keepalive_requests 1000000000; ssl_protocols TLSv1.3; {server}"))
    };
    let (open, tokens) = (start(""), start(&token));
    let guarded = start("ssl_client_certificate ca.pem; ssl_verify_client on; ssl_verify_depth 2;");
    let client = Certificate::Rsa.issue(&["client.example"]);
    let identity = format!("client_certificate => {}", quote(&client.in_one_file()));
    let oauth2 = format!(
        r#"oauth2 => '{{"token_url": "{}", "client_id": "a", "client_secret": "b"}}'"#,
        tokens.server.url("/token")
    );

    let count = lab.scaled(DRAIN_SIZE);
    let rate = |site: &Site, options: &str| {
        let ours = Ours::new(lab);
        ours.call("define_profile('pair', base => 'standard', scheme => 'standard_ed25519')");
        ours.create_endpoint("crm", &site.server.url("/"), options);
        ours.emit_usual(count);
        Run::start(&ours, site).finish(count).rate
    };
    let [plain, oauth2, mutual, ed25519] = lab.rounds(3, || {
        [rate(&open, ""), rate(&open, &oauth2), rate(&guarded, &identity), rate(&open, "profile => 'pair'")]
    });
    let row =
        |what, figure, target| Row::new(what, figure, PER_SECOND).against("the plain drain", plain.clone(), target);
    vec![
        row("Drain with OAuth2", oauth2, Target::AtLeast(0.8)),
        row("Drain with mutual TLS", mutual, Target::AtLeast(0.8)),
        row("Drain with Ed25519 signatures", ed25519, Target::None),
    ]
}
