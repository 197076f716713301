//! What is wrong on the sending side uses no attempt, pauses no endpoint, and shows in `health`.

use std::net::TcpStream;

use webhooks_e2e::process::free_port;
use webhooks_e2e::receiver::debian::Server;
use webhooks_e2e::{Cluster, Fixture, Host, Receiver, certificates, network, sandbox};

/// An endpoint that one failed attempt would end and pause.
fn touchy_endpoint(fx: &Fixture) -> Receiver {
    let host = Host::unique();
    let receiver = Receiver::public(&host);
    fx.db.call("define_profile('touchy', retry_delays => '{}', pause_after => 1)");
    fx.db.call(&format!("create_endpoint('{}', id => 'tenant', profile => 'touchy')", host.url("/in")));
    receiver
}

#[track_caller]
fn waits_until_repaired(fx: &Fixture, cause: &str, repair: impl FnOnce()) {
    let event = fx.db.emit("order.paid", "{}");
    fx.db.wait_until(&format!("SELECT NOT ok AND detail ~ '{cause}' FROM webhooks.health WHERE name = 'network'"));
    fx.db.wait_for_delivery(&event, "endpoint = 'tenant' AND state = 'pending' AND attempts = 0");
    repair();
    fx.db.wait_for_delivery(&event, "endpoint = 'tenant' AND state = 'success' AND attempts = 1");
}

#[test]
fn with_no_certificate_authorities_deliveries_wait_for_them() {
    let dir = sandbox::scratch_dir();
    let bundle = dir.path().join("bundle.pem");
    let fx = Fixture::on(Cluster::builder().env("SSL_CERT_FILE", bundle.to_str().unwrap()).start());
    let _receiver = touchy_endpoint(&fx);
    waits_until_repaired(&fx, "no certificate authorities", || sandbox::write_private(&bundle, certificates::ca_pem()));
    fx.db.wait_until("SELECT ok FROM webhooks.health WHERE name = 'network'");
}

#[test]
fn with_the_proxy_down_or_refusing_us_deliveries_wait_and_internal_ones_go_on() {
    let fx = Fixture::with_endpoint("ours");
    let receiver = touchy_endpoint(&fx);
    let demanding = Server::setup().haproxy("bind 127.0.0.1:PORT\nhttp-request deny deny_status 407");
    for (proxy, cause) in [
        (format!("127.0.0.1:{}", free_port()), "proxy.*refused"),
        (format!("127.0.0.1:{}", demanding.port), "proxy.*password"),
        (format!("{}:3128", Host::unique().name), "proxy.*resolve"),
    ] {
        fx.cluster.set("webhooks.proxy", &proxy);
        let connections = receiver.connection_count();
        waits_until_repaired(&fx, cause, || {
            fx.db.wait_for("SELECT pending FROM webhooks.endpoint_stats WHERE endpoint = 'ours'", "0");
            assert_eq!(receiver.connection_count(), connections);
            fx.cluster.set("webhooks.proxy", "");
        });
    }
}

#[test]
fn with_no_local_port_free_deliveries_wait_for_one() {
    network::alone("echo 40000 40015 >/proc/sys/net/ipv4/ip_local_port_range", || {
        let fx = Fixture::new();
        let receiver = touchy_endpoint(&fx);
        let hogs: Vec<_> = (0..32).map_while(|_| TcpStream::connect(receiver.address()).ok()).collect();
        waits_until_repaired(&fx, "no local port", || {
            hogs.iter().for_each(|hog| socket2::SockRef::from(hog).set_linger(Some(Default::default())).unwrap());
            drop(hogs);
        });
    });
}
