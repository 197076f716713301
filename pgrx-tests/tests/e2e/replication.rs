//! An event is sent once a failover cannot undo it, however its transaction came to commit.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use tempfile::TempDir;
use webhooks_e2e::{Cluster, Db, Fixture, Installation, Run, sandbox};

const WAITING: &str = "pg_stat_activity WHERE wait_event = 'SyncRep'";
const TWO_PHASE: (&str, &str) = ("max_prepared_transactions", "4");

/// A primary that has sent one event, and its synchronous standby.
struct Servers {
    fx: Fixture,
    standby: Cluster,
    _library: TempDir,
}

impl Servers {
    fn start() -> Self {
        let dir = sandbox::scratch_dir();
        let library = dir.path().join("stall.so");
        let source = sandbox::project_file("pgrx-tests/tests/e2e/replication/stall.c");
        Command::new("cc")
            .args(["-shared", "-fPIC", "-I"])
            .arg(server_headers())
            .arg("-o")
            .arg(&library)
            .arg(source)
            .run();
        let libraries = format!("{}, webhooks", library.display());
        let fx = Fixture::with_settings(&[TWO_PHASE, ("shared_preload_libraries", &libraries)]);
        fx.endpoint("crm");
        fx.db.call("export_key()");
        let standby = fx.cluster.standby();
        fx.cluster.set("synchronous_standby_names", "*");
        fx.db.wait_for("SELECT sync_state FROM pg_stat_replication", "sync");
        fx.emit_and_wait("state = 'success'");
        Self { fx, standby, _library: dir }
    }

    /// Commits an event while the standby is away, and cuts the commit's wait short.
    fn event_waits_for_the_standby(&self, committer: &Db, commit: &str, interrupt: impl Fn(&Fixture)) {
        let Self { fx, standby, .. } = self;
        standby.stop();
        thread::scope(|scope| {
            scope.spawn(|| committer.try_rows(commit));
            fx.db.wait_for(&format!("SELECT count(*) FROM {WAITING}"), "1");
            interrupt(fx);
        });
        assert!(fx.db.wait_for_failing_check("standby").contains("synchronous_standby_names"));
        assert_eq!(fx.db.value("SELECT pending, waiting_on FROM webhooks.endpoint_stats"), "1|hold");
        assert_eq!(requests_after_a_read(fx), 1);

        standby.start();
        let event = fx.receiver.wait_for(2)[1].event_id();
        fx.db.wait_for_delivery(&event, "state = 'success'");
        assert_eq!(fx.db.failing_checks(), [""; 0]);
        fx.cluster.crash();
        standby.promote();
        assert_eq!(standby.connect().count(&format!("webhooks.events WHERE id = '{event}'")), 1);
    }
}

/// A staged copy of a system's server leaves them out, but has its layout below a directory of the sandbox.
fn server_headers() -> PathBuf {
    let staged = PathBuf::from(Installation::under_test().command("pg_config").arg("--includedir-server").run().trim());
    match staged.strip_prefix(sandbox::root()) {
        Ok(inside) if !staged.exists() => Path::new("/").join(PathBuf::from_iter(inside.iter().skip(1))),
        _ => staged,
    }
}

/// A new worker reads the whole queue before it runs retention, and records its requests before it leaves.
fn requests_after_a_read(fx: &Fixture) -> usize {
    fx.cluster.set("webhooks.keep_events", "0");
    for _ in 0..2 {
        fx.db.terminate_worker();
        fx.db.execute(
            "SET synchronous_commit = local; SELECT webhooks.emit('order.unwanted', '{}', account => 'other')",
        );
        fx.db.wait_for("SELECT count(*) FROM webhooks.events WHERE account = 'other'", "0");
    }
    fx.receiver.request_count()
}

/// The worker gets to read between the commit's showing and its session's report.
fn cancel_the_wait(fx: &Fixture) {
    let pid = fx.db.value(&format!("SELECT pid FROM {WAITING}"));
    let stall = fx.cluster.write_file(&format!("data/stall_{pid}"), "");
    fx.db.execute(&format!("SELECT pg_cancel_backend({pid})"));
    fx.db.wait_for("SELECT count(*) FROM webhooks.deliveries", "2");
    let seen = (requests_after_a_read(fx), fx.db.failing_checks().len());
    fs::remove_file(stall).unwrap();
    assert_eq!(seen, (1, 0));
}

fn after_emit(ending: &str, commit: &str, interrupt: impl Fn(&Fixture)) {
    let servers = Servers::start();
    let writer = servers.fx.cluster.connect();
    writer.execute(&format!("BEGIN; SELECT webhooks.emit('order.unconfirmed', '{{}}'); {ending}"));
    servers.event_waits_for_the_standby(&writer, commit, interrupt);
}

#[test]
fn a_commit_that_a_restart_cut_off_waits_for_the_standby() {
    after_emit("", "COMMIT", |fx| fx.cluster.restart());
}

#[test]
fn a_commit_that_a_crash_cut_off_waits_for_the_standby() {
    after_emit("", "COMMIT", |fx| fx.cluster.crash_and_recover());
}

#[test]
fn a_commit_whose_wait_was_cancelled_waits_for_the_standby() {
    after_emit("", "COMMIT", cancel_the_wait);
}

#[test]
fn a_prepared_commit_whose_wait_was_cancelled_waits_for_the_standby() {
    after_emit("PREPARE TRANSACTION 'order'", "COMMIT PREPARED 'order'", cancel_the_wait);
}

#[test]
fn a_subscriptions_prepared_commit_whose_wait_was_cut_short_waits_for_the_standby() {
    let terminate = |fx: &Fixture| fx.db.execute(&format!("SELECT pg_terminate_backend(pid) FROM {WAITING}"));
    for interrupt in [cancel_the_wait, terminate] {
        let servers = Servers::start();
        let publisher = prepare_on_a_publisher(&servers.fx, "on");
        servers.fx.db.wait_for(&format!("SELECT count(*) FROM {WAITING}"), "0");
        servers.event_waits_for_the_standby(&publisher.connect(), "COMMIT PREPARED 'order'", interrupt);
    }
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

/// Returns the publisher of a row that the subscriber watches and has prepared.
fn prepare_on_a_publisher(fx: &Fixture, synchronous_commit: &str) -> Cluster {
    let publisher = Cluster::builder().setting("wal_level", "logical").setting(TWO_PHASE.0, TWO_PHASE.1).start();
    let source = publisher.connect();
    let table = "CREATE TABLE orders (id int PRIMARY KEY)";
    source.execute(&format!("{table}; CREATE PUBLICATION orders FOR TABLE orders"));
    fx.db.execute(&format!("{table}; SELECT webhooks.watch('orders', '{{id}}')"));
    for trigger in fx.db.lines("SELECT quote_ident(tgname) FROM pg_trigger WHERE tgrelid = 'orders'::regclass") {
        fx.db.execute(&format!("ALTER TABLE orders ENABLE ALWAYS TRIGGER {trigger}"));
    }
    let connection = publisher.conninfo("postgres");
    fx.db.execute(&format!(
        "CREATE SUBSCRIPTION orders CONNECTION '{connection}' PUBLICATION orders
         WITH (two_phase, copy_data = false, synchronous_commit = {synchronous_commit})"
    ));
    fx.db.wait_for("SELECT subtwophasestate FROM pg_subscription", "e");

    source.execute("BEGIN; INSERT INTO orders VALUES (1); PREPARE TRANSACTION 'order'");
    fx.db.wait_for("SELECT count(*) FROM pg_prepared_xacts", "1");
    publisher
}

#[test]
fn a_prepared_transaction_that_a_subscription_commits_is_sent_at_once() {
    let fx = Fixture::with_settings(&[TWO_PHASE]);
    fx.endpoint("crm");
    let publisher = prepare_on_a_publisher(&fx, "off");
    // The worker has now read past the place where the prepared delivery will appear.
    fx.emit_and_wait("state = 'success'");
    publisher.connect().execute("COMMIT PREPARED 'order'");
    assert_eq!(fx.receiver.wait_for(2)[1].event_type(), "orders.created");
}

#[test]
fn a_logical_copy_of_all_tables_is_held_until_it_is_released() {
    let fx = Fixture::with_settings(&[("wal_level", "logical")]);
    fx.endpoint("crm");
    fx.db.execute("SELECT webhooks.hold('crm'), webhooks.emit('order.paid', '{}')");
    fx.db.execute("CREATE PUBLICATION moved FOR ALL TABLES");
    let copy = Fixture::with_settings(&[("wal_retrieve_retry_interval", "10ms")]);
    // As scripts do before a first copy.
    let tables = fx.db.lines("SELECT format('%I.%I', schemaname, tablename) FROM pg_publication_tables");
    copy.db.execute(&format!("TRUNCATE {}", tables.join(", ")));
    copy.db.execute("ALTER TABLE webhooks_internal.node ENABLE TRIGGER ALL");
    assert_eq!(copy.db.count("webhooks.profiles"), fx.db.count("webhooks.profiles"));
    let connection = fx.cluster.conninfo("postgres");
    copy.db.execute(&format!("CREATE SUBSCRIPTION moved CONNECTION '{connection}' PUBLICATION moved"));
    copy.db.wait_for("SELECT count(*) FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')", "0");
    copy.db.wait_for_failing_check("copy");

    fx.db.execute("SELECT webhooks.release_all(), webhooks.release('crm')");
    copy.db.wait_for("SELECT held FROM webhooks.endpoints", "f");
    copy.db.execute("DROP SUBSCRIPTION moved");
    copy.db.wait_for_failing_check("copy");
    copy.db.call("release_all(backlog => 'send')");
    assert_eq!(copy.db.count("webhooks.health WHERE name = 'copy' AND ok"), 1);
    copy.db.call(&format!("import_key('{}')", fx.db.call("export_key()")));
    copy.endpoint("new");
}
