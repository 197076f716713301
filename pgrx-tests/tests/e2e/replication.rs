//! An event is sent once a failover cannot undo it, however its transaction came to commit.

use std::thread;

use webhooks_e2e::{Cluster, Fixture};

const WAITING: &str = "pg_stat_activity WHERE wait_event = 'SyncRep'";

/// Emits while the synchronous standby is away, and cuts the commit's wait short.
fn event_waits_for_the_standby_after(interrupt: impl Fn(&Fixture)) {
    commit_waits_for_the_standby("COMMIT", interrupt);
}

fn cancel_the_wait(fx: &Fixture) {
    fx.db.execute(&format!("SELECT pg_cancel_backend(pid) FROM {WAITING}"));
}

fn commit_waits_for_the_standby(commit: &str, interrupt: impl Fn(&Fixture)) {
    let fx = Fixture::with_settings(&[("max_prepared_transactions", "1")]);
    fx.endpoint("crm");
    fx.db.call("export_key()");
    let standby = fx.cluster.standby();
    fx.cluster.set("synchronous_standby_names", "*");
    fx.db.wait_for("SELECT sync_state FROM pg_stat_replication", "sync");
    fx.emit_and_wait("state = 'success'");
    let writer = fx.cluster.connect();
    writer.execute("BEGIN; SELECT webhooks.emit('order.unconfirmed', '{}')");
    if commit != "COMMIT" {
        writer.execute("PREPARE TRANSACTION 'order'");
    }
    standby.stop();

    thread::scope(|scope| {
        scope.spawn(|| writer.try_rows(commit));
        fx.db.wait_for(&format!("SELECT count(*) FROM {WAITING}"), "1");
        interrupt(&fx);
    });
    assert!(fx.db.wait_for_failing_check("standby").contains("synchronous_standby_names"));
    assert_eq!(fx.db.value("SELECT pending, waiting_on FROM webhooks.endpoint_stats"), "1|hold");
    // Retention runs after the worker's first chance to read.
    fx.db.execute("SET synchronous_commit = local; SELECT webhooks.emit('order.unwanted', '{}', account => 'other')");
    fx.cluster.set("webhooks.keep_events", "0");
    fx.db.wait_for("SELECT count(*) FROM webhooks.events WHERE account = 'other'", "0");
    assert_eq!(fx.receiver.request_count(), 1);

    standby.start();
    let event = fx.receiver.wait_for(2)[1].event_id();
    fx.db.wait_for_delivery(&event, "state = 'success'");
    assert_eq!(fx.db.failing_checks(), [""; 0]);
    fx.cluster.crash();
    standby.promote();
    assert_eq!(standby.connect().count(&format!("webhooks.events WHERE id = '{event}'")), 1);
}

#[test]
fn a_commit_that_a_restart_cut_off_waits_for_the_standby() {
    event_waits_for_the_standby_after(|fx| fx.cluster.restart());
}

#[test]
fn a_commit_that_a_crash_cut_off_waits_for_the_standby() {
    event_waits_for_the_standby_after(|fx| fx.cluster.crash_and_recover());
}

#[test]
fn a_commit_whose_wait_was_cancelled_waits_for_the_standby() {
    event_waits_for_the_standby_after(cancel_the_wait);
}

#[test]
fn a_prepared_commit_whose_wait_was_cancelled_waits_for_the_standby() {
    commit_waits_for_the_standby("COMMIT PREPARED 'order'", cancel_the_wait);
}

#[test]
fn giving_up_on_the_standby_lets_events_go() {
    let fx = Fixture::with_endpoint("crm");
    fx.cluster.set("synchronous_standby_names", "absent");
    fx.cluster.restart();
    fx.db.wait_for_failing_check("standby");
    fx.db.execute("SET synchronous_commit = local");
    let event = fx.db.emit("order.paid", "{}");
    fx.cluster.set("synchronous_standby_names", "");
    fx.db.wait_for_delivery(&event, "state = 'success'");
}

#[test]
fn a_prepared_transaction_that_a_subscription_commits_is_sent_at_once() {
    let two_phase = ("max_prepared_transactions", "4");
    let publisher = Cluster::builder().setting("wal_level", "logical").setting(two_phase.0, two_phase.1).start();
    let (source, fx) = (publisher.connect(), Fixture::with_settings(&[two_phase]));
    fx.endpoint("crm");
    let table = "CREATE TABLE orders (id int PRIMARY KEY)";
    source.execute(&format!("{table}; CREATE PUBLICATION orders FOR TABLE orders"));
    fx.db.execute(&format!("{table}; SELECT webhooks.watch('orders', '{{id}}')"));
    for trigger in fx.db.lines("SELECT quote_ident(tgname) FROM pg_trigger WHERE tgrelid = 'orders'::regclass") {
        fx.db.execute(&format!("ALTER TABLE orders ENABLE ALWAYS TRIGGER {trigger}"));
    }
    let connection = publisher.conninfo("postgres");
    fx.db.execute(&format!(
        "CREATE SUBSCRIPTION orders CONNECTION '{connection}' PUBLICATION orders WITH (two_phase, copy_data = false)"
    ));
    fx.db.wait_for("SELECT subtwophasestate FROM pg_subscription", "e");

    source.execute("BEGIN; INSERT INTO orders VALUES (1); PREPARE TRANSACTION 'order'");
    fx.db.wait_for("SELECT count(*) FROM pg_prepared_xacts", "1");
    // The worker has now read past the place where the prepared delivery will appear.
    fx.emit_and_wait("state = 'success'");
    source.execute("COMMIT PREPARED 'order'");
    assert_eq!(fx.receiver.wait_for(2)[1].event_type(), "orders.created");
}

#[test]
fn a_logical_copy_of_all_tables_is_held_until_it_is_released() {
    let fx = Fixture::with_settings(&[("wal_level", "logical")]);
    fx.endpoint("crm");
    fx.db.execute("SELECT webhooks.hold('crm'), webhooks.emit('order.paid', '{}')");
    let tables = ["node", "marker", "endpoint"].map(|name| format!("webhooks_internal.{name}")).join(", ");
    fx.db.execute(&format!("CREATE PUBLICATION moved FOR TABLE {tables}"));
    let copy = Fixture::with_settings(&[("wal_retrieve_retry_interval", "10ms")]);
    // The usual answer to the duplicate keys that an extension's own rows cause.
    copy.db.execute(&format!("TRUNCATE {tables}"));
    let connection = fx.cluster.conninfo("postgres");
    copy.db.execute(&format!("CREATE SUBSCRIPTION moved CONNECTION '{connection}' PUBLICATION moved"));
    copy.db.wait_for("SELECT count(*) FROM pg_subscription_rel WHERE srsubstate IN ('s', 'r')", "3");
    copy.db.wait_for_failing_check("copy");

    fx.db.execute("SELECT webhooks.release_all(), webhooks.release('crm')");
    copy.db.wait_for("SELECT held FROM webhooks.endpoints", "f");
    copy.db.execute("DROP SUBSCRIPTION moved");
    copy.db.wait_for_failing_check("copy");
    copy.db.call("release_all(backlog => 'send')");
    assert_eq!(copy.db.count("webhooks.health WHERE name = 'copy' AND ok"), 1);
}
