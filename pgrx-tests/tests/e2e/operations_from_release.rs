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
    copy.wait_for_log(&format!("run {UPDATE}"));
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
