//! Finished deliveries and their events go when their time is up, and nothing else does.

use webhooks_e2e::{Fixture, Reply};

const KEPT: &str = "SELECT CASE WHEN livemode THEN state ELSE 'test' END FROM webhooks.deliveries ORDER BY 1";

/// An endpoint of the profile `brief`, with a delivery in each state and a test.
fn with_every_state(fx: &Fixture) {
    fx.db.call("define_profile('brief', retry_delays => '{0}', honor_retry_after => true)");
    fx.endpoint_with("crm", "profile => 'brief', events => '{order.*}'");
    for (reply, condition) in [
        (Reply::status(503).header("Retry-After", "3600"), "attempts = 1"),
        (Reply::status(503), "state = 'dead'"),
        (Reply::status(400), "state = 'failed'"),
        (Reply::ok(), "state = 'success'"),
    ] {
        fx.receiver.reply("/crm", reply);
        fx.emit_and_wait(condition);
    }
    fx.db.call("test_endpoint('crm')");
}

#[test]
fn the_worker_removes_each_kind_of_delivery_after_its_own_time() {
    let fx = Fixture::new();
    with_every_state(&fx);
    for (field, kept) in [
        ("keep_success", "dead\nfailed\npending\ntest"),
        ("keep_test", "dead\nfailed\npending"),
        ("keep_failed", "pending"),
    ] {
        fx.db.call(&format!("define_profile('brief', {field} => '0')"));
        fx.db.wait_for(KEPT, kept);
    }
    // The view would hide an attempt whose delivery is gone.
    assert_eq!(fx.db.count("webhooks_internal.attempt"), 1);
    assert_eq!(fx.db.count("webhooks.events WHERE type = 'order.paid'"), 4);

    fx.db.emit("nobody.listens", "{}");
    fx.cluster.set("webhooks.keep_events", "0");
    fx.db.wait_for("SELECT id FROM webhooks.events", &fx.db.value("SELECT event_id FROM webhooks.deliveries"));
}

#[test]
fn an_event_outlives_keep_events_for_as_long_as_a_delivery_needs_it() {
    let fx = Fixture::with_settings(&[("webhooks.keep_events", "0")]);
    fx.db.call("define_profile('brief', keep_success => '1 s')");
    fx.db.call("define_profile('archive', keep_success => '100 years')");
    fx.endpoint_with("brief", "profile => 'brief'");
    fx.endpoint_with("archive", "profile => 'archive', events => '{order.paid}'");
    // More than one step of retention takes.
    fx.db.emit_many("order.viewed", 1200);
    let event = fx.db.emit("order.paid", "{}");
    fx.db.wait_for("SELECT count(*) FROM webhooks.deliveries", "1");
    fx.db.wait_for("SELECT id FROM webhooks.events", &event);

    fx.db.call("delete_endpoint('archive')");
    fx.db.call("define_profile('archive', keep_success => '0', keep_failed => '0')");
    fx.db.wait_for("SELECT count(*) FROM webhooks.events", "0");
}

#[test]
fn purge_follows_the_profiles_or_its_own_age_and_stops_at_max_rows() {
    let fx = Fixture::new();
    with_every_state(&fx);
    fx.db.emit("nobody.listens", "{}");
    assert_eq!([fx.db.call("purge()"), fx.db.call("purge('1 hour')"), fx.db.call("purge('100 years')")], ["0"; 3]);
    assert_eq!((fx.db.count("webhooks.events"), fx.db.count("webhooks.notifications")), (7, 1));
    fx.db.assert_refuses("purge('-1 s')", "older_than", "between 0");
    fx.db.assert_refuses("purge(max_rows => 0)", "max_rows", "at least 1");

    // Until it commits, only this session knows of the shorter time.
    fx.db.execute("BEGIN; SELECT webhooks.define_profile('brief', keep_test => '0')");
    assert_eq!(fx.db.call("purge()"), "1");
    fx.db.execute("COMMIT");

    assert_eq!([fx.db.call("purge('0', 2)"), fx.db.call("purge('0', 2)")], ["2", "1"]);
    assert_eq!(fx.db.value(KEPT), "pending");
    assert_eq!((fx.db.count("webhooks.events"), fx.db.count("webhooks.notifications")), (1, 0));
}

#[test]
fn purge_covers_every_account_and_more_rows_than_one_step() {
    let fx = Fixture::new();
    fx.db.execute(&format!(
        "SELECT webhooks.hold_all();
         SELECT count(webhooks.create_endpoint('{}', id => 'crm', account => n::text, internal => true))
         FROM generate_series(1, 111) n;
         SELECT count(webhooks.emit('order.paid', '{{}}', n::text)) FROM generate_series(1, 111) n, generate_series(1, 21);
         SELECT webhooks.release_all('cancel')",
        fx.receiver.url("/crm")
    ));
    assert_eq!(fx.db.call("purge('0')"), "2331");
    assert_eq!(fx.db.count("webhooks.deliveries") + fx.db.count("webhooks.events"), 0);
}

#[test]
fn an_open_purge_blocks_neither_emit_nor_sending_nor_another_purge() {
    let fx = Fixture::with_endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    let purging = fx.cluster.connect();
    purging.execute("BEGIN");
    assert_eq!(purging.call("purge('0')"), "1");

    fx.db.execute("SET lock_timeout = '1 s'");
    fx.emit_and_wait("state = 'success'");
    assert_eq!(fx.db.call("purge('0')"), "1");
}

#[test]
fn purge_never_takes_the_event_of_a_replay_that_it_cannot_see() {
    let fx = Fixture::with_endpoint("crm");
    let (event, delivery) = fx.emit_and_wait("state = 'success'");
    fx.db.call("hold('crm')");
    let (replaying, old_snapshot) = (fx.cluster.connect(), fx.cluster.connect());
    old_snapshot.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    replaying.execute("BEGIN");
    let replay = replaying.replay(&delivery);
    fx.db.execute("BEGIN");
    assert_eq!(fx.db.call("purge('0')"), "1");
    assert_eq!(fx.db.value("SELECT id FROM webhooks.events"), event);
    fx.db.execute("ROLLBACK");
    replaying.execute("COMMIT");

    old_snapshot.error("SELECT webhooks.purge('0')").assert_sqlstate("55000").assert_mentions("READ COMMITTED");
    fx.db.call("release('crm')");
    fx.db.wait_for_delivery(&replay, "state = 'success'");
}

#[test]
fn a_pass_does_not_read_the_history_that_it_keeps() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.call("hold('crm')");
    let pages_read_after_adding = |count| {
        fx.db.emit_many("order.paid", count);
        fx.db.execute("SELECT webhooks.cancel(endpoint => 'crm'); ANALYZE");
        let session = fx.cluster.connect();
        session.execute("BEGIN; SELECT webhooks.purge()");
        session.int(
            "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
             WHERE relnamespace = 'webhooks_internal'::regnamespace AND relname ~ '^(history|event)'",
        )
    };
    let (short, long) = (pages_read_after_adding(500), pages_read_after_adding(8000));
    assert!(long < short * 2, "{short} pages, then {long}");
}

#[test]
fn a_new_worker_does_not_go_through_the_events_that_an_earlier_one_had_to_leave() {
    const NEEDED: usize = 2000;
    let fx = Fixture::with_settings(&[("webhooks.keep_events", "0"), ("webhooks.enabled", "off")]);
    fx.endpoint_with("crm", "events => '{order.*}'");
    fx.db.emit_many("order.paid", NEEDED);
    let lookups_after_a_pass = || {
        fx.db.emit("nobody.listens", "{}");
        fx.db.wait_for("SELECT count(*) FROM webhooks.events WHERE type = 'nobody.listens'", "0");
        // A clean stop writes out the worker's statistics.
        fx.cluster.restart();
        fx.db.int("SELECT idx_scan FROM pg_stat_all_indexes WHERE indexrelname = 'queue_by_event'")
    };
    let (first, second) = (lookups_after_a_pass(), lookups_after_a_pass());
    assert!(first >= NEEDED as i64 && second - first < 100, "{first} lookups, then {second}");
}

#[test]
fn an_event_that_commits_behind_the_mark_goes_when_retention_starts_over() {
    let fx = Fixture::with_settings(&[("webhooks.keep_events", "0")]);
    let late = fx.cluster.connect();
    late.execute("BEGIN");
    late.emit("nobody.listens", "{}");
    fx.db.emit("nobody.listens", "{}");
    fx.db.wait_for("SELECT count(*) FROM webhooks.events", "0");
    late.execute("COMMIT; UPDATE webhooks_internal.retention_mark SET started_at = started_at - '1 day'::interval");
    fx.db.wait_for("SELECT count(*) FROM webhooks.events", "0");
}

#[test]
fn the_urls_of_a_deleted_endpoint_go_with_its_history() {
    let fx = Fixture::with_endpoint("erp");
    with_every_state(&fx);
    fx.db.call("update_endpoint('crm', url => 'https://localhost:1/crm')");
    fx.db.call("delete_endpoint('crm')");
    let stored = "SELECT count(*) FILTER (WHERE url ~ 'crm'), count(*) FILTER (WHERE url ~ 'erp')
        FROM webhooks_internal.revision";
    fx.db.call("purge()");
    assert_eq!(fx.db.value(stored), "2|1");
    fx.db.call("define_profile('brief', keep_success => '0', keep_failed => '0', keep_test => '0')");
    fx.db.wait_for(stored, "0|1");
}

#[test]
fn a_step_is_small_also_where_old_deliveries_finished_late_and_must_stay() {
    let fx = Fixture::with_settings(&[("webhooks.enabled", "off")]);
    fx.endpoint("crm");
    fx.db.emit_many("order.paid", 2000);
    fx.db.call("cancel(endpoint => 'crm')");
    fx.db.execute("UPDATE webhooks_internal.history SET created_at = created_at - '1 year'::interval");
    let reached = fx.db.count(
        "webhooks_internal.history
         WHERE created_at <= (SELECT (place).after FROM webhooks_internal.step_through_endpoints(NULL, NULL, 500))",
    );
    assert_eq!((reached, &*fx.db.call("purge()")), (500, "0"));
}

#[test]
fn a_worker_that_leaves_in_the_middle_of_a_pass_hands_it_over() {
    let fx = Fixture::with_settings(&[("webhooks.keep_events", "0")]);
    // Only the last step of a pass touches this table.
    fx.db.execute(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not yet''; END';
         CREATE TRIGGER refuse BEFORE DELETE ON webhooks_internal.notification EXECUTE FUNCTION refuse()",
    );
    fx.db.emit("nobody.listens", "{}");
    fx.db.wait_until("SELECT detail ~ 'not yet' FROM webhooks.health WHERE name = 'worker'");
    fx.db.terminate_worker();
    let progress = "SELECT progress FROM webhooks_internal.retention_mark";
    fx.db.wait_for(progress, "events");
    fx.db.execute("DROP TRIGGER refuse ON webhooks_internal.notification");
    fx.db.wait_for(progress, "NULL");
    fx.db.wait_for("SELECT count(*) FROM webhooks.events", "0");
}

#[test]
fn a_partitioned_history_loses_only_its_expired_rows() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TABLE webhooks_internal.failures () INHERITS (webhooks_internal.history);
         SELECT webhooks.define_profile('brief', keep_success => '0')",
    );
    fx.endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    // The two rows have the same ctid.
    fx.db.execute(
        "INSERT INTO webhooks_internal.failures (created_at, finished_at, endpoint, revision, attempts, livemode, envelope, state, id, event_id)
         SELECT created_at, finished_at, endpoint, revision, 0, true, true, 'failed', id || 'x', event_id FROM webhooks_internal.history;
         SELECT webhooks.update_endpoint('crm', profile => 'brief'), webhooks.purge()",
    );
    fx.db.wait_for("SELECT state FROM webhooks.deliveries", "failed");
}
