//! The guarantees of the harness that other tests lean on.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use webhooks_e2e::{Cluster, Host, Receiver, Run};

#[test]
fn the_only_network_interface_is_loopback() {
    let up = Command::new("ip").args(["-brief", "link", "show", "up"]).run();
    let names: Vec<_> = up.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["lo"]);
}

#[test]
fn a_name_resolves_as_the_test_says() {
    let host = Host::unique();
    let resolve = || Some((host.name.as_str(), 443).to_socket_addrs().ok()?.next()?.ip());
    assert_eq!(resolve(), None);
    let receiver = Receiver::public(&host);
    assert_eq!(resolve(), Some(receiver.address().ip()));
    let loopback = IpAddr::from(Ipv4Addr::LOCALHOST);
    host.point_at(&[loopback]);
    assert_eq!(resolve(), Some(loopback));
}

#[test]
fn a_session_follows_its_cluster_through_crashes_and_into_a_standby() {
    let cluster = Cluster::builder().start();
    let db = cluster.connect();
    db.execute("CREATE TABLE kept AS SELECT 1");
    cluster.crash_and_recover();
    cluster.kill_backend(db.value("SELECT pg_backend_pid()").parse().unwrap());
    cluster.set("work_mem", "5MB");
    assert_eq!(db.value("SHOW work_mem"), "5MB");

    let standby = cluster.standby();
    standby.promote();
    assert_eq!(standby.psql("postgres", "TABLE kept"), "1\n");
}

#[test]
fn an_internal_error_in_the_log_fails_the_test() {
    let cluster = Cluster::builder().start();
    let raise = "DO $$ BEGIN RAISE internal_error; END $$";
    cluster.connect().error(raise).assert_sqlstate("XX000");
    assert!(catch_unwind(AssertUnwindSafe(|| drop(cluster))).is_err());
}
