//! `webhooks.proxy`, against tinyproxy.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use webhooks_e2e::process::free_port;
use webhooks_e2e::{Certificate, Cluster, Daemon, Fixture, Host, Receiver, Scheme, sandbox};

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
    fx.emit_and_wait("state = 'failed' AND attempts = 0 AND error ~ 'private'");
    assert_eq!(proxy.tunnels().len(), 2);

    let impostor = Receiver::with_certificate(Certificate::WrongName);
    fx.db.create_endpoint("impostor", &impostor.url("/in"), "");
    fx.emit_and_wait("endpoint = 'impostor' AND error LIKE 'TLS: %'");
    assert_eq!(proxy.tunnels().pop(), Some(impostor.address().to_string()));
}

#[test]
fn a_proxy_that_refuses_or_is_down_is_named_and_never_bypassed() {
    let fx = Fixture::with_endpoint("crm");
    let proxy = Tinyproxy::start(&fx, "BasicAuth sender pass-word");
    fx.db.error("ALTER SYSTEM SET webhooks.proxy = 'socks5://localhost:1080'").assert_mentions("http://host:port");
    for (setting, error) in [(format!("127.0.0.1:{}", free_port()), "refused"), (proxy.address.clone(), "407")] {
        fx.cluster.set("webhooks.proxy", &setting);
        fx.emit_and_wait(&format!("state = 'pending' AND error LIKE 'proxy: %{error}%'"));
    }
    assert_eq!(fx.receiver.connection_count(), 0);

    fx.cluster.set("webhooks.proxy", &format!("http://sender:pass%2Dword@{}", proxy.address));
    fx.db.call("retry_now(endpoint => 'crm')");
    assert!(fx.receiver.wait_for(2).iter().all(|request| request.header("Proxy-Authorization").is_none()));

    let monitor = fx.cluster.create_user("monitor", "IN ROLE webhooks_monitor");
    monitor.error("SHOW webhooks.proxy").assert_sqlstate("42501");
}

#[test]
fn proxy_variables_in_the_servers_environment_are_ignored() {
    let proxy = Receiver::plain_http();
    let variables = ["https_proxy", "HTTPS_PROXY", "ALL_PROXY"];
    let builder = (variables.iter()).fold(Cluster::builder(), |builder, name| builder.env(name, &proxy.url("")));
    let fx = Fixture::on(builder.trusting_receivers().start());
    fx.endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    assert_eq!(proxy.connection_count(), 0);
}
