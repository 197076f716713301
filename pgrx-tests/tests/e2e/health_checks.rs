//! `health` says why nothing is sent, and doing what its hint says fixes that.

use std::fs;

use webhooks_e2e::{Cluster, Db, Fixture, certificates};

/// Runs statements that the failing check's hint must contain, and waits until the check passes.
fn follow_hint(db: &Db, check: &str, statements: &[&str]) {
    let hint = db.wait_for_failing_check(check);
    for statement in statements {
        assert!(hint.contains(statement), "{hint}");
        db.execute(statement);
    }
    db.wait_until(&format!("SELECT ok AND hint IS NULL FROM webhooks.health WHERE name = '{check}'"));
}

#[test]
fn without_preload_or_a_free_slot_events_are_kept_and_health_names_the_setting() {
    let builder = Cluster::builder().trusting_receivers().without_preload();
    let fx = Fixture::on(builder.setting("max_logical_replication_workers", "0").start());
    fx.endpoint("crm");
    let session = fx.cluster.connect();
    let event = session.emit("order.paid", "{}");
    session.take_notices()[0].assert_mentions("shared_preload_libraries = 'webhooks'");
    assert!(fx.db.wait_for_failing_check("preloaded").contains("shared_preload_libraries = 'webhooks'"));

    fx.cluster.configure("shared_preload_libraries", "webhooks");
    fx.cluster.configure("max_worker_processes", "1");
    fx.cluster.restart();
    assert!(fx.db.wait_for_failing_check("worker_slot").contains("max_worker_processes"));
    fx.cluster.wait_for_log("no background worker slot is free");

    fx.cluster.configure("max_worker_processes", "2");
    fx.cluster.restart();
    fx.db.wait_for_delivery(&event, "state = 'success'");
    assert_eq!(fx.db.failing_checks(), ["key_exported"]);
}

#[test]
fn the_hints_for_a_switched_off_held_or_unconfigured_database_can_be_pasted() {
    let fx = Fixture::with_endpoint("crm");
    follow_hint(&fx.db, "key_exported", &["SELECT webhooks.export_key()"]);
    assert_eq!(fx.db.failing_checks(), [""; 0]);
    let stays_pending_until = |check, fix: &dyn Fn()| {
        let event = fx.db.emit("order.paid", "{}");
        fx.db.wait_for_a_read(&fx.cluster.connect());
        fx.db.wait_for_delivery(&event, "state = 'pending' AND attempts = 0");
        assert_eq!(fx.db.failing_checks(), [check]);
        fix();
        fx.db.wait_for_delivery(&event, "state = 'success' AND attempts = 1");
    };

    fx.cluster.set("webhooks.enabled", "off");
    let enable = ["ALTER SYSTEM SET webhooks.enabled = on", "SELECT pg_reload_conf()"];
    stays_pending_until("enabled", &|| follow_hint(&fx.db, "enabled", &enable));

    fx.db.call("hold_all()");
    stays_pending_until("held", &|| follow_hint(&fx.db, "held", &["SELECT webhooks.release_all()"]));

    fx.cluster.set("webhooks.ca_file", &fx.cluster.write_file("ca.pem", "not a certificate"));
    stays_pending_until("ca_file", &|| {
        assert!(fx.db.wait_for_failing_check("ca_file").contains("ca.pem"));
        fx.cluster.write_file("ca.pem", fs::read(certificates::ca_file()).unwrap());
        fx.db.execute("SELECT pg_reload_conf()");
    });
}

#[test]
fn a_missing_secret_and_an_ageing_backlog_name_the_account_and_the_endpoint() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "account => 'acme'");
    let event = fx.db.call("emit('order.paid', '{}', account => 'acme')");
    fx.db.wait_for_delivery(&event, "state = 'failed'");
    let advice = fx.db.wait_for_failing_check("secrets");
    assert!(["acme", "generate_secret", "recover"].iter().all(|word| advice.contains(word)), "{advice}");
    fx.db.execute(
        "SELECT webhooks.generate_secret('acme'), webhooks.hold('crm', account => 'acme');
         SELECT webhooks.recover('crm', '-infinity', account => 'acme')",
    );

    // Nothing else can make an hour pass.
    fx.db.execute("UPDATE webhooks_internal.queue SET due_at = due_at - interval '1 hour'");
    fx.db.execute("SELECT webhooks_internal.everything_changed()");
    let advice = fx.db.wait_for_failing_check("backlog");
    assert!(advice.contains("crm") && advice.contains("waiting_on"), "{advice}");
    assert_eq!(fx.db.value("SELECT waiting_on FROM webhooks.endpoint_stats"), "hold");
    fx.db.call("release('crm', account => 'acme')");
    fx.db.wait_for_delivery(&event, "state = 'success'");
    assert_eq!(fx.db.failing_checks(), ["key_exported"]);
}

#[test]
fn a_failing_worker_says_why_keeps_its_outcomes_and_recovers() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.execute(
        "CREATE FUNCTION fill_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
         CREATE TRIGGER fill_disk BEFORE DELETE ON webhooks_internal.queue EXECUTE FUNCTION fill_disk()",
    );
    let event = fx.db.emit("order.paid", "{}");
    assert!(fx.db.wait_for_failing_check("worker").contains("disk_full"));

    fx.db.execute("DROP TRIGGER fill_disk ON webhooks_internal.queue");
    fx.db.wait_for_delivery(&event, "state = 'success'");
    fx.db.wait_until("SELECT ok FROM webhooks.health WHERE name = 'worker'");
    assert_eq!(fx.receiver.request_count(), 1);
}
