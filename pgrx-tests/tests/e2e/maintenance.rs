//! A DBA's tools and settings lose nothing, and need no step because of us.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use webhooks_e2e::worker::Worker;
use webhooks_e2e::{Cluster, Fixture, Installation, PATIENT, Reply, Request, Run, sandbox};

const BUSY_TABLES: [&str; 5] = ["event", "queue", "history", "attempt", "idempotency"];

/// Emits throughout `maintain`. Every event must then be stored, sent and recorded, and every index sound.
fn loses_nothing_during(maintain: impl FnOnce(&Fixture)) {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "retry_delays => '{0, 0, 0, 0}'");
    fx.receiver.reply_in_turn("/crm", [Reply::status(503), Reply::ok()]);
    let (writer, is_done) = (fx.cluster.connect(), AtomicBool::new(false));
    let emit =
        || writer.call("emit('order.paid', '{}', subject => 'order:1', idempotency_key => gen_random_uuid()::text)");
    let emitted: BTreeSet<_> = thread::scope(|scope| {
        let emitter =
            scope.spawn(|| std::iter::repeat_with(emit).take_while(|_| !is_done.load(SeqCst)).take(20_000).collect());
        fx.receiver.wait_for(10);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| maintain(&fx)));
        is_done.store(true, SeqCst);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        emitter.join().unwrap()
    });
    fx.db.wait_until_drained();
    let recorded =
        fx.db.lines("SELECT event_id FROM webhooks.deliveries WHERE state = 'success' AND event_type = 'order.paid'");
    assert!(emitted.is_subset(&recorded.into_iter().collect()));
    assert!(emitted.is_subset(&fx.receiver.requests().iter().map(Request::event_id).collect()));
    fx.db.execute(
        "CREATE EXTENSION amcheck;
         SELECT bt_index_check(oid, heapallindexed => true) FROM pg_class
         WHERE relnamespace = 'webhooks_internal'::regnamespace AND relkind = 'i'",
    );
}

fn on_each_table(fx: &Fixture, command: &str) {
    for table in BUSY_TABLES {
        fx.db.execute(&command.replace("$table", &format!("webhooks_internal.{table}")).replace("$name", table));
    }
}

#[test]
fn pg_repack_loses_nothing() {
    let bin = Installation::under_test().bin_dir().to_owned();
    if !bin.join("pg_repack").exists() {
        // Only Debian's own server comes with it.
        assert!(bin.join("../conda-meta").exists() || !bin.ends_with("lib/postgresql/15/bin"), "pg_repack is missing");
        return;
    }
    loses_nothing_during(|fx| {
        fx.db.execute("CREATE EXTENSION pg_repack");
        let files = || fx.db.value("SELECT pg_relation_filenode('webhooks_internal.event')");
        let before = files();
        let tables =
            ["event", "queue", "history", "endpoint"].map(|table| format!("--table=webhooks_internal.{table}"));
        fx.cluster.command("pg_repack").args(tables).arg("postgres").run();
        assert_ne!(files(), before);
    });
}

#[test]
fn rewriting_and_reindexing_our_tables_loses_nothing() {
    loses_nothing_during(|fx| {
        on_each_table(fx, "VACUUM FULL $table");
        on_each_table(fx, "CLUSTER $table USING $name_pkey");
        on_each_table(fx, "REINDEX TABLE CONCURRENTLY $table");
        on_each_table(fx, "REINDEX TABLE $table");
        on_each_table(fx, "CREATE INDEX CONCURRENTLY ON $table ((1))");
    });
}

#[test]
fn moving_our_tables_to_another_tablespace_loses_nothing() {
    let dir = sandbox::scratch_dir();
    loses_nothing_during(|fx| {
        fx.db.execute(&format!("CREATE TABLESPACE fast LOCATION '{}'", dir.path().display()));
        on_each_table(fx, "ALTER TABLE $table SET TABLESPACE fast");
        on_each_table(fx, "REINDEX (TABLESPACE fast) TABLE CONCURRENTLY $table");
    });
}

#[test]
fn a_users_trigger_on_our_tables_sees_every_row() {
    loses_nothing_during(|fx| {
        fx.db.execute(
            "CREATE TABLE audit (relation name, id text);
             CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN INSERT INTO public.audit VALUES (TG_TABLE_NAME, to_jsonb(NEW) ->> 'id'); RETURN NULL; END $$",
        );
        on_each_table(fx, "CREATE TRIGGER audit AFTER INSERT ON $table FOR EACH ROW EXECUTE FUNCTION audit()");
        let (event, delivery) = fx.emit_and_wait("state = 'success'");
        let audited =
            fx.db.lines(&format!("SELECT relation FROM audit WHERE id IN ('{event}', '{delivery}') ORDER BY 1"));
        assert_eq!(audited, ["event", "history", "queue"]);
    });
}

#[test]
fn an_owner_moves_and_drops_a_database_while_its_worker_has_a_request_in_flight() {
    let (fx, dir) = (Fixture::new(), sandbox::scratch_dir());
    let owner = fx.cluster.create_user("shop", "");
    let stranger = fx.cluster.create_user("stranger", "");
    fx.db.execute(&format!("CREATE TABLESPACE fast OWNER shop LOCATION '{}'", dir.path().display()));
    fx.db.execute("CREATE DATABASE app OWNER shop");
    fx.receiver.reply("/crm", Reply::hang());
    {
        let db = fx.cluster.connect_to("app");
        db.install();
        db.call(&format!("define_profile('patient', {PATIENT})"));
        db.create_endpoint("crm", &fx.receiver.url("/crm"), "profile => 'patient'");
        db.emit("order.paid", "{}");
    }
    fx.receiver.wait_for(1);
    owner.execute("ALTER DATABASE app SET TABLESPACE fast");
    fx.receiver.wait_for(2);

    let session = fx.cluster.connect_as("app", "shop");
    let worker = Worker::of(&fx.cluster.connect_to("app"));
    stranger.error("DROP DATABASE app WITH (FORCE)").assert_sqlstate("42501");
    assert!(worker.usage().is_some());
    fx.db.wait_for(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = 'app' AND backend_type = 'client backend'",
        "1",
    );
    owner.execute("DROP DATABASE app WITH (FORCE)");
    assert!(session.try_rows("SELECT").is_err());
}

#[test]
fn an_outcome_finds_its_row_when_another_has_taken_its_place() {
    let fx = Fixture::with_endpoint("crm");
    fx.endpoint_with("held", "account => 'other'");
    fx.db.call("hold('held', account => 'other')");
    fx.db.execute("BEGIN; SELECT webhooks.emit('order.lost', '{}'); ROLLBACK");
    let gate = fx.receiver.hold_replies("/crm", Reply::status(204));
    let event = fx.db.emit("order.paid", "{}");
    fx.receiver.wait_for(1);
    let place = fx.db.value("SELECT ctid FROM webhooks_internal.queue");
    let other = fx.db.call("emit('order.paid', '{}', 'other')");
    fx.db.execute("VACUUM FULL webhooks_internal.queue");
    assert_eq!(fx.db.value(&format!("SELECT event_id FROM webhooks_internal.queue WHERE ctid = '{place}'")), other);

    gate.open();
    fx.db.wait_for_delivery(&event, "state = 'success' AND attempts = 1");
    fx.db.wait_for_delivery(&other, "state = 'pending'");
    assert_eq!(fx.receiver.requests().len(), 1);
}

#[test]
fn an_outcome_spares_the_same_events_delivery_that_has_taken_its_place() {
    let fx = Fixture::with_endpoint("crm");
    fx.endpoint("held");
    fx.db.call("hold('held')");
    fx.db.execute("BEGIN; SELECT webhooks.emit('order.lost', '{}', endpoint => 'crm'); ROLLBACK");
    let gate = fx.receiver.hold_replies("/crm", Reply::status(204));
    fx.db.emit("order.paid", "{}");
    fx.receiver.wait_for(1);
    let place = fx.db.value("SELECT min(ctid) FROM webhooks_internal.queue");
    fx.db.execute("VACUUM FULL webhooks_internal.queue");
    assert_eq!(fx.db.value("SELECT max(ctid) FROM webhooks_internal.queue"), place);

    gate.open();
    fx.db.wait_for("SELECT endpoint FROM webhooks.deliveries WHERE state = 'success'", "crm");
    assert_eq!(fx.db.value("SELECT endpoint FROM webhooks.deliveries WHERE state = 'pending'"), "held");
}

#[test]
fn a_delivery_finds_its_event_when_another_has_taken_its_place() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.call("hold('crm')");
    fx.db.execute("BEGIN; SELECT webhooks.emit('order.lost', '{}'); ROLLBACK");
    let event = fx.db.emit("order.paid", r#"{"whose": "ours"}"#);
    let other = fx.db.call(r#"emit('order.paid', '{"whose": "theirs"}', 'other')"#);
    fx.db.execute("VACUUM FULL webhooks_internal.event");
    let in_its_place =
        "SELECT v.id FROM webhooks_internal.event v JOIN webhooks_internal.queue q ON v.ctid = q.event_ctid";
    assert_eq!(fx.db.value(in_its_place), other);

    fx.db.call("release('crm')");
    fx.db.wait_for_delivery(&event, "state = 'success'");
    assert_eq!(fx.receiver.requests()[0].json()["data"]["whose"], "ours");
}

/// Each is a setting that an application may want for itself.
const HOSTILE: [&str; 22] = [
    "DateStyle = 'SQL, DMY'",
    "TimeZone = 'Asia/Jakarta'",
    "IntervalStyle = sql_standard",
    "extra_float_digits = -15",
    "bytea_output = escape",
    "array_nulls = off",
    "standard_conforming_strings = off",
    "transform_null_equals = on",
    "quote_all_identifiers = on",
    "client_encoding = LATIN1",
    "exit_on_error = on",
    "row_security = off",
    "statement_timeout = 1",
    "idle_session_timeout = 1",
    "idle_in_transaction_session_timeout = 1",
    "default_transaction_isolation = serializable",
    "default_transaction_read_only = on",
    "session_replication_role = replica",
    "temp_file_limit = 0",
    "work_mem = '64kB'",
    "plpgsql.extra_errors = 'all'",
    "plpgsql.variable_conflict = use_column",
];

#[test]
fn no_setting_of_the_database_or_the_role_changes_what_the_worker_does() {
    for carrier in ["DATABASE postgres", "ROLE postgres"] {
        let fx = Fixture::new();
        fx.endpoint_with_profile("crm", "retry_delays => '{0}', keep_failed => '0', pause_after => 4");
        fx.db.call("hold('crm')");
        fx.db.emit_many("order.old", 1500);
        fx.db.execute(&HOSTILE.map(|setting| format!("ALTER {carrier} SET {setting};")).concat());
        fx.db.terminate_worker();

        fx.db.execute("SELECT webhooks.cancel(endpoint => 'crm'), webhooks.release('crm')");
        fx.emit_and_wait("state = 'success'");
        fx.receiver.reply("/crm", Reply::status(503));
        fx.db.emit_many("order.paid", 2);
        fx.db.wait_for("SELECT state FROM webhooks.endpoints", "paused");
        fx.db.wait_for("SELECT state FROM webhooks.deliveries", "success");
        assert!(!fx.cluster.log().contains("WARNING"), "{}", fx.cluster.log());
    }
}

#[test]
fn the_extension_installs_and_its_calls_work_under_an_applications_settings() {
    let cluster = Cluster::builder().trusting_receivers().start();
    let stops_any_session = ["timeout", "read_only", "serializable", "temp_file", "client_encoding"];
    for setting in HOSTILE.iter().filter(|setting| !stops_any_session.iter().any(|word| setting.contains(word))) {
        cluster.connect().execute(&format!("ALTER DATABASE postgres SET {setting}"));
    }
    let fx = Fixture::on(cluster);
    fx.endpoint_with_profile("crm", "pause_after_failing_for => '1 day'");
    fx.db.call("emit('order.paid', '{}', subject => 'order:1')");
    fx.db.wait_until_drained();
    fx.db.execute("SELECT webhooks.hold('crm'), webhooks.replay(id) FROM webhooks.history('crm')");
    fx.db.read_all_views();
    for (call, result) in [
        ("update_endpoint('crm', profile => 'default', apply_to_pending => true)", ""),
        ("retry_now(endpoint => 'crm')", "1"),
        ("cancel(endpoint => 'crm')", "1"),
        ("recover('crm', '-infinity')", "0"),
        ("retract(type => '*', all_accounts => true)", "1"),
        ("erase('order:2')", "0"),
        ("release_all('cancel')", ""),
        ("purge('0')", "2"),
        ("delete_account('default')", "0"),
    ] {
        assert_eq!(fx.db.call(call), result, "{call}");
    }
}
