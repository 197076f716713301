//! How names become addresses, and addresses a connection.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use webhooks_e2e::{Certificate, Fixture, Host, PATIENT, Receiver, Reply, network};

#[test]
fn a_silent_first_name_server_is_passed_over() {
    network::alone(r"replace_file /etc/resolv.conf $'nameserver 127.0.0.2\nnameserver 127.0.0.1'", || {
        let silent = UdpSocket::bind("127.0.0.2:53").unwrap();
        let (fx, host) = (Fixture::new(), Host::unique());
        let _receiver = Receiver::public(&host);
        fx.db.create_public_endpoint("crm", &host.url("/in"));
        fx.emit_and_wait("state = 'success' AND attempts = 1");
        silent.set_nonblocking(true).unwrap();
        assert!(silent.recv(&mut [0; 512]).is_ok(), "the first server was not asked");
    });
}

#[test]
fn the_hosts_file_and_search_domains_are_used_and_what_they_give_is_vetted() {
    let setup = r"replace_file /etc/resolv.conf $'nameserver 127.0.0.1\nsearch nowhere.example svc.example'
        replace_file /etc/hosts $'127.0.0.1 localhost Listed.example.com # a comment'";
    network::alone(setup, || {
        let fx =
            Fixture::with_settings(&[("webhooks.allowed_origins", "http://listed.example.com:*, http://order_api:*")]);
        let (listed, receiver) = (Host::named("listed.example.com"), Receiver::plain_http());
        listed.stall();
        Host::named("order_api.svc.example").point_at(&[Ipv4Addr::LOCALHOST.into()]);
        for name in ["listed.example.com", "order_api"] {
            fx.db.create_endpoint(name, &receiver.url("/in").replace("localhost", name), "");
            fx.emit_and_wait(&format!("endpoint = '{name}' AND state = 'success'"));
        }
        assert_eq!(listed.query_count(), 0);
        fx.db.assert_refuses("create_endpoint('https://listed.example.com/')", "url", "private");
    });
}

#[test]
fn a_public_name_that_is_missing_for_a_while_is_not_sought_under_a_search_domain() {
    network::alone(r"replace_file /etc/resolv.conf $'nameserver 127.0.0.1\nsearch corp.example'", || {
        let (fx, host) = (Fixture::new(), Host::unique());
        let _receiver = Receiver::public(&host);
        fx.db.create_public_endpoint("crm", &host.url("/in"));
        // As a wildcard record would answer.
        let searched = Host::named(&format!("{}.corp.example", host.name));
        searched.point_at(&[Ipv4Addr::LOCALHOST.into()]);
        host.point_at(&[]);
        fx.emit_and_wait("error IS NOT NULL");
        let error = format!("DNS: could not resolve \"{}\": there is no such name", host.name);
        assert_eq!(fx.db.row("SELECT state, error FROM webhooks.deliveries"), ["pending", &error]);
        assert_eq!(searched.query_count(), 0);
    });
}

#[test]
fn an_answer_is_kept_for_as_long_as_its_record_allows() {
    let (fx, host) = (Fixture::new(), Host::unique());
    let receiver = Receiver::public(&host);
    receiver.reply("", Reply::ok().header("Connection", "close"));
    fx.db.create_public_endpoint("crm", &host.url("/in"));
    let deliver = || {
        let before = host.query_count();
        fx.emit_and_wait("state = 'success'");
        host.query_count() - before
    };
    assert!(deliver() > 0 && deliver() > 0);
    host.set_lifetime(300);
    assert!(deliver() > 0);
    assert_eq!([deliver(), deliver()], [0, 0]);

    // Unless its addresses fail.
    drop(receiver);
    let _moved = Receiver::public(&host);
    fx.emit_and_wait("error ~ '^connect'");
    assert!(deliver() > 0);
}

#[test]
fn names_that_stall_delay_no_other() {
    let fx = Fixture::new();
    let stalled: Vec<_> = (0..100).map(|_| Host::unique()).collect();
    for host in &stalled {
        fx.db.create_public_endpoint(&host.name, &host.url("/in"));
        host.stall();
    }
    let host = Host::unique();
    let _receiver = Receiver::public(&host);
    fx.db.call(&format!("create_endpoint('{}', '{{user.*}}', id => 'crm')", host.url("/in")));
    fx.db.emit("order.paid", "{}");
    let event = fx.db.emit("user.created", "{}");
    fx.db.wait_for_delivery(&event, "endpoint = 'crm' AND state = 'success'");
    fx.db.wait_until("SELECT count(*) > 0 FROM webhooks.attempts WHERE error ~ '^DNS: .* timed out'");
    let first_to_end =
        "SELECT endpoint FROM webhooks.attempts ORDER BY attempted_at + duration_ms * interval '1 ms' LIMIT 1";
    assert_eq!(fx.db.value(first_to_end), "crm");
}

/// A listener whose queue is full drops further packets, as a firewall would.
fn drop_packets_at(address: SocketAddr) -> (Socket, Vec<TcpStream>) {
    let listener = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
    listener.bind(&address.into()).and_then(|()| listener.listen(0)).unwrap();
    let queued = (0..8).map_while(|_| TcpStream::connect_timeout(&address, Duration::from_millis(200)).ok());
    (listener, queued.collect())
}

#[test]
fn an_address_that_drops_packets_does_not_hold_up_the_other_family() {
    let host = Host::unique();
    let fx = Fixture::with_settings(&[("webhooks.allowed_origins", &host.url(":*"))]);
    let receiver = Receiver::listen((Ipv4Addr::LOCALHOST, 0).into(), &host.name, Some(Certificate::Valid));
    let _silent = drop_packets_at((Ipv6Addr::LOCALHOST, receiver.address().port()).into());
    host.point_at(&[Ipv6Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into()]);
    fx.db.call(&format!("define_profile('patient', {PATIENT})"));
    fx.db.create_endpoint("crm", &receiver.url("/in"), "profile => 'patient'");
    fx.emit_and_wait("state = 'success' AND attempts = 1 AND duration_ms >= 250");
}

#[test]
fn a_named_nat64_prefix_reaches_public_hosts_and_no_private_one() {
    // These stand for the namespace's own 93.184.0.1, and for 127.0.0.1.
    let [public, private]: [Ipv6Addr; 2] =
        ["64:ff9b:1:5db8:0:100::", "64:ff9b:1:7f00:0:100::"].map(|text| text.parse().unwrap());
    network::alone(&format!("ip address add {public} dev lo; ip address add {private} dev lo"), || {
        let (fx, host) = (Fixture::new(), Host::unique());
        let receiver = Receiver::listen((public, 443).into(), &host.name, Some(Certificate::Valid));
        host.point_at(&[public.into()]);
        fx.db.assert_refuses(&format!("create_endpoint('{}')", host.url("/in")), "url", "private");

        fx.db.error("ALTER SYSTEM SET webhooks.nat64_prefix = '64:ff9b:1::'").assert_mentions("64:ff9b:1::/48");
        fx.cluster.set("webhooks.nat64_prefix", "64:ff9b:1::/48");
        fx.db.create_public_endpoint("crm", &host.url("/in"));
        fx.emit_and_wait("state = 'success'");
        host.point_at(&[private.into()]);
        receiver.close_connections();
        fx.emit_and_wait("state = 'failed' AND error ~ 'private'");
    });
}
