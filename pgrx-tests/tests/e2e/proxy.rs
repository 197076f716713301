//! `webhooks.proxy`, against tinyproxy and Squid.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use webhooks_e2e::process::free_port;
use webhooks_e2e::receiver::debian::Server;
use webhooks_e2e::{
    Certificate, Cluster, Daemon, Fixture, Host, Receiver, Reply, Scheme, network, sandbox, wait_until,
};

struct Tinyproxy {
    address: String,
    log: PathBuf,
    _daemon: Daemon,
}

impl Tinyproxy {
    fn start(fx: &Fixture, directives: &str) -> Self {
        let (port, log) = (free_port(), fx.cluster.dir().join("tinyproxy.log"));
        let config = format!("Listen 127.0.0.1\nPort {port}\nTimeout 60\nLogLevel Connect\n{directives}\n");
        let mut command = sandbox::unprivileged("tinyproxy");
        command
            .args(["-d", "-c", &fx.cluster.write_file("tinyproxy.conf", config)])
            .stdout(File::create(&log).unwrap());
        Self { address: format!("127.0.0.1:{port}"), log, _daemon: Daemon::start(&mut command, port) }
    }

    /// Where it has been asked to connect to.
    fn tunnels(&self) -> Vec<String> {
        let log = fs::read_to_string(&self.log).unwrap();
        log.lines().filter_map(|line| Some(line.split_once("): CONNECT ")?.1.split(' ').next()?.to_owned())).collect()
    }
}

#[test]
fn the_proxy_is_given_only_vetted_addresses_and_tls_is_still_verified() {
    let fx = Fixture::new();
    let proxy = Tinyproxy::start(&fx, "");
    let host = Host::unique();
    let receiver = Receiver::public(&host);
    fx.db.create_public_endpoint("crm", &host.url("/in"));
    fx.emit_and_wait("state = 'success'");
    assert!(proxy.tunnels().is_empty());

    fx.cluster.set("webhooks.proxy", &format!(" HTTP://{} ", proxy.address));
    (0..3).for_each(|_| drop(fx.emit_and_wait("state = 'success'")));
    assert_eq!(proxy.tunnels(), [receiver.address().to_string()]);
    assert!(fx.db.is_true("SELECT success FROM webhooks.test_endpoint('crm')"));
    assert!(receiver.requests().iter().all(|request| Scheme::DEFAULT.verifies(request, &fx.secret)));

    host.point_at(&[Ipv4Addr::LOCALHOST.into()]);
    receiver.close_connections();
    fx.emit_and_wait("state = 'failed' AND error ~ 'private'");
    assert_eq!(proxy.tunnels().len(), 2);

    let address = network::public_address();
    host.point_at(&[address.into()]);
    let impostor = Receiver::listen((address, 443).into(), &host.name, Some(Certificate::WrongName));
    fx.emit_and_wait("error LIKE 'TLS: %'");
    assert_eq!(proxy.tunnels().pop(), Some(impostor.address().to_string()));
}

#[test]
fn the_proxys_password_goes_to_it_alone_and_a_host_that_it_cannot_reach_uses_an_attempt() {
    let (fx, host) = (Fixture::new(), Host::unique());
    let (proxy, receiver) = (Tinyproxy::start(&fx, "BasicAuth sender pass-word"), Receiver::public(&host));
    fx.db.create_public_endpoint("crm", &host.url("/in"));
    fx.db.error("ALTER SYSTEM SET webhooks.proxy = 'socks5://localhost:1080'").assert_mentions("http://host:port");
    fx.cluster.set("webhooks.proxy", &format!("http://sender:pass%2Dword@{}", proxy.address));
    fx.emit_and_wait("state = 'success'");
    assert_eq!((proxy.tunnels().len(), receiver.requests()[0].header("Proxy-Authorization")), (1, None));

    host.point_at(&[network::public_address().into()]);
    drop(receiver);
    fx.emit_and_wait("state = 'pending' AND error ~ '^proxy: .*HTTP 5'");

    let monitor = fx.cluster.create_user("monitor", "IN ROLE webhooks_monitor");
    monitor.error("SHOW webhooks.proxy").assert_sqlstate("42501");
}

#[test]
fn a_proxy_that_hangs_up_uses_an_attempt_only_if_it_answers_otherwise() {
    let (fx, host, proxy) = (Fixture::new(), Host::unique(), Receiver::plain_http());
    let _receiver = Receiver::public(&host);
    fx.db.create_public_endpoint("crm", &host.url("/in"));
    fx.cluster.set("webhooks.proxy", &proxy.address().to_string());
    proxy.reply("", Reply::close());
    let event = fx.db.emit("order.paid", "{}");
    fx.db.wait_until("SELECT NOT ok AND detail ~ 'proxy cannot be used' FROM webhooks.health WHERE name = 'network'");
    fx.db.wait_for_delivery(&event, "attempts = 0");

    proxy.reply_with("", |request| if request.method == "CONNECT" { Reply::close() } else { Reply::status(405) });
    fx.db.wait_for_delivery(&event, "attempts = 1 AND error ~ '^proxy: .*no answer to CONNECT'");
}

#[test]
fn squid_with_rules_for_names_is_given_names_and_internal_endpoints_go_direct() {
    let (fx, host) = (Fixture::with_endpoint("ours"), Host::unique());
    let _receiver = Receiver::public(&host);
    let squid = Server::setup()
        .squid("acl partners dstdomain -n .example.com\nhttp_access allow partners\nhttp_access deny all");
    fx.cluster.set("webhooks.proxy", &format!("127.0.0.1:{}", squid.port));
    fx.db.create_public_endpoint("crm", &host.url("/in"));
    let (event, delivery) = fx.emit_and_wait("endpoint = 'crm' AND error ~ '403.*webhooks.proxy_resolves_names'");
    fx.db.wait_for_delivery(&event, "endpoint = 'ours' AND state = 'success'");

    fx.cluster.set("webhooks.proxy_resolves_names", "on");
    fx.db.retry_now(&delivery);
    fx.db.wait_for_delivery(&delivery, "state = 'success'");
    fx.db.create_public_endpoint("stranger", &Host::named("stranger.example.org").url("/in"));
    fx.emit_and_wait("endpoint = 'stranger' AND error = 'proxy: it answered CONNECT with HTTP 403'");
    wait_until("Squid logs the name", || squid.log().contains("CONNECT stranger.example.org:443"));
    assert!(fx.db.take_notices().is_empty());
}

#[test]
fn proxy_variables_in_the_servers_environment_are_ignored() {
    let proxy = Receiver::plain_http();
    let variables = ["https_proxy", "HTTPS_PROXY", "ALL_PROXY"];
    let builder = (variables.iter()).fold(Cluster::builder(), |builder, name| builder.env(name, &proxy.url("")));
    let fx = Fixture::on(builder.trusting_receivers().start());
    let host = Host::unique();
    let _receiver = Receiver::public(&host);
    fx.db.create_public_endpoint("crm", &host.url("/in"));
    fx.emit_and_wait("state = 'success'");
    assert_eq!(proxy.connection_count(), 0);
}
