//! Shutdowns, crashes and failover need no manual step, and lose nothing.

use nix::sys::signal::Signal;
use webhooks_e2e::process::send_signal;
use webhooks_e2e::worker::{WORKER, Worker};
use webhooks_e2e::{Cluster, Fixture, PATIENT, Reply, Scheme, wait_until};

/// Leaves one request hanging, and answers the next.
fn with_hanging_request(fx: &Fixture) -> String {
    let before = fx.receiver.request_count();
    fx.receiver.reply_in_turn("/crm", [Reply::hang(), Reply::ok()]);
    let event = fx.db.emit("order.paid", "{}");
    fx.receiver.wait_for(before + 1);
    event
}

#[test]
fn a_request_that_a_fault_cuts_off_is_sent_again_with_no_new_emit() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", PATIENT);
    let signal = |function: &str, from: &str| fx.db.execute(&format!("SELECT {function}(pid) FROM {from}"));
    let faults: [&dyn Fn(); 5] = [
        &|| signal("pg_terminate_backend", WORKER),
        &|| signal("pg_terminate_backend", "pg_stat_activity WHERE backend_type LIKE 'webhooks %'"),
        &|| fx.cluster.kill_backend(Worker::of(&fx.db).pid),
        &|| fx.cluster.restart(),
        &|| {
            fx.cluster.crash_and_recover();
        },
    ];
    for fault in faults {
        let event = with_hanging_request(&fx);
        fault();
        fx.db.wait_for_delivery(&event, "state = 'success' AND attempts = 1");
    }
}

#[test]
fn a_missing_synchronous_standby_stops_neither_the_worker_nor_a_shutdown() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", PATIENT);
    fx.cluster.set("synchronous_standby_names", "absent");
    fx.db.execute("SET synchronous_commit = local");
    fx.emit_and_wait("state = 'success'");
    with_hanging_request(&fx);
    fx.cluster.stop();
}

#[test]
fn an_asynchronous_commit_is_on_disk_before_it_is_sent() {
    let lazy = [("wal_writer_delay", "10s"), ("wal_writer_flush_after", "1GB"), ("synchronous_commit", "off")];
    let fx = Fixture::with_settings(&lazy);
    fx.endpoint_with_profile("crm", PATIENT);
    fx.receiver.reply("/crm", Reply::hang());
    for sent in 1..=4 {
        let written = fx.db.row("SELECT webhooks.emit('order.paid', '{}'), pg_current_wal_insert_lsn()").remove(1);
        fx.receiver.wait_for(sent);
        assert!(fx.db.is_true(&format!("SELECT pg_current_wal_flush_lsn() > '{written}'")));
    }
    fx.cluster.crash_and_recover();
    assert_eq!(fx.db.count("webhooks.events"), 4);
}

#[test]
fn a_standby_older_than_the_extension_shows_the_views_and_takes_over() {
    let primary = Cluster::builder().trusting_receivers().start();
    let standby = primary.standby();
    let fx = Fixture::on(primary);
    fx.endpoint_with_profile("crm", PATIENT);
    fx.db.execute("CREATE TABLE orders (id int); SELECT webhooks.watch('orders', '{id}')");
    fx.emit_and_wait("state = 'success'");
    let event = with_hanging_request(&fx);
    let reader = standby.connect();
    standby.catch_up_with(&fx.cluster);

    assert!(reader.read_all_views().contains(&event));
    assert_eq!(reader.lines("SELECT state FROM webhooks.history('crm')"), ["pending", "success"]);
    assert_eq!(reader.call("export_key()"), fx.db.call("export_key()"));
    reader.error("SELECT webhooks.emit('order.paid', '{}')").assert_sqlstate("25006");
    reader.error("SELECT webhooks.test_endpoint('crm')").assert_sqlstate("25006");
    assert_eq!(fx.receiver.request_count(), 2);

    fx.cluster.crash();
    standby.promote();
    reader.wait_for_delivery(&event, "state = 'success'");
    assert!(Scheme::DEFAULT.verifies(&fx.receiver.requests()[2], &fx.secret));
}

#[test]
fn cancelling_the_workers_query_repeats_no_request() {
    let fx = Fixture::with_endpoint("crm");
    let gate = fx.receiver.hold_replies("/crm", Reply::ok());
    let event = fx.db.emit("order.paid", "{}");
    fx.receiver.wait_for(1);
    fx.db.execute("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE backend_type LIKE 'webhooks%'");
    gate.open();
    fx.db.wait_for_delivery(&event, "state = 'success'");
    assert_eq!(fx.receiver.request_count(), 1);
}

#[test]
fn a_worker_that_never_got_the_signal_to_reload_hears_of_it_from_the_launcher() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", PATIENT);
    // A worker does not leave while it has a request in flight.
    with_hanging_request(&fx);
    let worker = Worker::of(&fx.db);
    fx.db.execute("ALTER SYSTEM SET webhooks.allowed_origins = ''");
    let launcher = fx.db.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'webhooks launcher'");
    send_signal(launcher.parse().unwrap(), Signal::SIGHUP);
    wait_until("the worker refuses the origin", || {
        let (event, _) = fx.emit_and_wait("state <> 'pending'");
        fx.db.count(&format!("webhooks.deliveries WHERE event_id = '{event}' AND error LIKE 'not sent: %'")) == 1
    });
    assert_eq!(Worker::of(&fx.db), worker);
}
