//! Restoring and updating what the last release stored.

use webhooks_e2e::{Cluster, Fixture, Installation};

const UPDATE: &str = "ALTER EXTENSION webhooks UPDATE";

fn release_under_this_library(fill: &str) -> Fixture {
    let mut fx = Fixture::on(Cluster::builder().trusting_receivers().installation(Installation::release()).start());
    fx.db.execute(fill);
    fx.endpoint("crm");
    fx.db.call("export_key()");
    fx.cluster.restart_with(Installation::under_test());
    fx
}

#[test]
fn a_base_backup_is_held_before_and_after_its_update() {
    let fx = release_under_this_library("");
    let copy = fx.cluster.base_backup(&[]);
    copy.start();
    let db = copy.connect();
    let event = db.emit("order.paid", "{}");
    copy.wait_for_log("webhooks are held");
    db.wait_for_a_read(&copy.connect());
    assert_eq!(db.failing_checks(), ["copy"]);
    db.execute(UPDATE);
    assert_eq!((db.failing_checks(), fx.receiver.request_count()), (vec!["copy".into()], 0));

    db.call("release_all(backlog => 'send')");
    copy.restart();
    db.wait_for_delivery(&event, "state = 'success'");
    assert_eq!(db.failing_checks(), [""; 0]);
}

#[test]
fn a_release_before_the_update_lasts_but_does_not_pass_to_a_backup() {
    let fx = release_under_this_library("");
    let restored = fx.cluster.base_backup(&[]);
    restored.start();
    restored.wait_for_log("webhooks are held");
    let db = restored.connect();
    db.call("release_all(backlog => 'send')");
    let copy = restored.base_backup(&[]);
    for step in ["", UPDATE] {
        db.execute(step);
        restored.restart();
        db.wait_for_delivery(&db.emit("order.paid", "{}"), "state = 'success'");
    }
    assert!(db.is_true("SELECT obj_description('webhooks_internal.node'::regclass, 'pg_class') IS NULL"));
    copy.start();
    copy.connect().wait_for_failing_check("copy");
}

#[test]
fn a_subscriber_gets_the_key_of_a_publisher_with_the_release_and_keeps_it_through_the_update() {
    let mut fx =
        Fixture::on(Cluster::builder().setting("wal_level", "logical").installation(Installation::release()).start());
    let key = fx.db.call("export_key()");
    fx.db.execute("CREATE PUBLICATION moved FOR TABLE webhooks_internal.key, webhooks_internal.event_type");
    let copy = Fixture::with_settings(&[("wal_retrieve_retry_interval", "10ms")]);
    let connection = fx.cluster.conninfo("postgres");
    copy.db.execute(&format!("CREATE SUBSCRIPTION moved CONNECTION '{connection}' PUBLICATION moved"));
    copy.db.wait_for("SELECT encode(key, 'hex') FROM webhooks_internal.key", &key);
    fx.cluster.restart_with(Installation::under_test());
    fx.db.execute(UPDATE);
    fx.db.call("define_event_type('order.saved')");
    copy.db.wait_until("SELECT count(*) = 1 FROM webhooks_internal.event_type WHERE name = 'order.saved'");
    assert_eq!(copy.db.value("SELECT encode(key, 'hex') FROM webhooks_internal.key"), key);
}

#[test]
fn a_backup_of_the_release_is_held_unless_it_has_been_in_service_since() {
    let fx = Fixture::on(Cluster::builder().trusting_receivers().installation(Installation::release()).start());
    fx.endpoint("crm");
    fx.db.call("export_key()");
    fx.emit_and_wait("state = 'success'");
    fx.db.wait_until("SELECT last_success_at IS NOT NULL FROM webhooks.endpoint_stats");
    let [mut unloaded, mut idle, mut busy] = [(); 3].map(|()| fx.cluster.base_backup(&[]));

    unloaded.start_with(&["--shared_preload_libraries="]);
    unloaded.connect().execute("SELECT webhooks.emit('order.paid', '{}'); TABLE webhooks_internal.retention_mark");
    unloaded.restart_with(Installation::under_test());
    unloaded.wait_for_log("webhooks are held");
    let db = unloaded.connect();
    db.wait_for_a_read(&unloaded.connect());
    db.execute(UPDATE);
    unloaded.restart();
    db.wait_for_a_read(&unloaded.connect());
    assert_eq!((db.failing_checks(), fx.receiver.request_count()), (vec!["copy".into()], 1));

    // Retention removes the event, which shows that a pass has run without any attempt.
    idle.configure("webhooks.keep_events", "0");
    idle.start();
    idle.connect().call("emit('order.paid', '{}', account => 'other')");
    idle.connect().wait_for("SELECT count(*) FROM webhooks.events WHERE account = 'other'", "0");
    busy.start();
    busy.connect().emit("order.paid", "{}");
    busy.connect().wait_until("SELECT last_success_at > pg_postmaster_start_time() FROM webhooks.endpoint_stats");
    // The statistics go, so only the attempt shows.
    busy.crash();
    busy.start_with(&["--shared_preload_libraries="]);
    for server in [&mut idle, &mut busy] {
        server.restart_with(Installation::under_test());
        let db = server.connect();
        db.wait_for_delivery(&db.emit("order.paid", "{}"), "state = 'success'");
        db.execute(UPDATE);
        server.crash_and_recover();
        db.wait_for_delivery(&db.emit("order.paid", "{}"), "state = 'success'");
    }
}

#[test]
fn the_key_is_kept_from_publications_before_the_update_and_masked_by_it() {
    const PUBLISH: &str = "CREATE PUBLICATION everything FOR ALL TABLES";
    let fx = release_under_this_library("");
    let (key, stored) = (fx.db.call("export_key()"), "SELECT encode(key, 'hex') FROM webhooks_internal.key");
    assert_eq!(fx.db.value(stored), key);
    fx.db.execute(PUBLISH);
    fx.db.error(&format!("SELECT webhooks.import_key('{key}')")).assert_mentions(UPDATE);
    fx.db.execute(UPDATE);
    assert_ne!(fx.db.value(stored), key);
    assert_eq!((fx.db.call("export_key()"), fx.db.failing_checks()), (key, vec![]));
}

#[test]
fn an_update_gives_no_rights_to_a_role_that_has_one_of_the_new_names() {
    let fx = release_under_this_library("CREATE ROLE webhooks_relay LOGIN; ALTER ROLE webhooks_monitor LOGIN");
    fx.db.error(UPDATE).assert_sqlstate("42710").assert_mentions("webhooks_relay");
    fx.db.execute(&format!("ALTER ROLE webhooks_relay RENAME TO relay; {UPDATE}"));
}

#[test]
fn an_update_leaves_many_events_to_be_indexed_by_the_statements_that_health_gives() {
    let fx = release_under_this_library(
        "SELECT count(webhooks.emit('order.paid', to_json(repeat('x', 1500)))) FROM generate_series(1, 12000)",
    );
    let fresh = fx.cluster.create_database("fresh");
    fresh.install();
    fx.db.take_notices();
    fx.db.execute(UPDATE);
    fx.db.take_notices()[0].assert_mentions("indexes");
    assert_eq!(fx.db.call("retract(type => '*', all_accounts => true, dry_run => true)"), "12000");

    let advice = fx.db.wait_for_failing_check("indexes");
    advice.split_once(": ").unwrap().1.split(';').for_each(|statement| fx.db.execute(statement));
    let indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'webhooks_internal' ORDER BY 1";
    assert_eq!(fx.db.lines(indexes), fresh.lines(indexes));
    assert_eq!(fx.db.failing_checks(), [""; 0]);
}
