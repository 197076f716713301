//! Receivers drop a lower `state_version`, so a new primary must pass those that never reached it.

use webhooks_e2e::{Cluster, Db, Fixture, Installation};

const EMIT: &str = "SELECT webhooks.emit('order.saved', '{}', subject => 'order:1')";

fn primary(installation: Installation) -> Fixture {
    let fx = Fixture::on(Cluster::builder().installation(installation).start());
    fx.db.call("define_event_type('order.saved', versioned => true)");
    fx
}

fn draw(db: &Db) -> i64 {
    db.int(&format!("SELECT state_version FROM webhooks.events WHERE id = '{}'", db.value(EMIT)))
}

/// Starts a standby that has all that the primary has now, and will get no more.
fn cut_off_standby(primary: &Cluster) -> Cluster {
    let standby = primary.base_backup(&[]);
    standby.write_file("data/standby.signal", "");
    standby.start();
    standby
}

fn highest_of_several(db: &Db) -> i64 {
    [(); 3].map(|()| draw(db))[2]
}

#[test]
fn versions_rise_through_failovers_that_lose_events() {
    let fx = primary(Installation::under_test());
    assert_eq!(draw(&fx.db), 1);
    let [first, rival] = [(); 2].map(|()| cut_off_standby(&fx.cluster));
    let lost = highest_of_several(&fx.db);
    let survivor = first.connect();
    survivor.error(EMIT).assert_sqlstate("25006");
    first.promote();
    survivor.execute(&format!("BEGIN; {EMIT}; ROLLBACK"));
    let lifted = draw(&survivor);
    assert!(lost < lifted && lifted < 1 << 53, "{lost} {lifted}");
    first.crash_and_recover();
    assert_eq!(draw(&survivor), lifted + 1);

    // It knows nothing of the first failover, and takes the same timeline.
    let lost = highest_of_several(&survivor);
    rival.promote();
    let db = rival.connect();
    assert!(draw(&db) > lost);

    // As if this server's clock had been an hour ahead of the next one's.
    db.execute("SELECT setval('webhooks_internal.state_version', last_value + 3600000000) FROM webhooks_internal.state_version");
    let behind = cut_off_standby(&rival);
    let lost = highest_of_several(&db);
    behind.promote();
    assert!(draw(&behind.connect()) > lost);
}

#[test]
fn versions_rise_through_a_failback_to_a_rewound_server() {
    let fx = primary(Installation::under_test());
    fx.cluster.set("wal_keep_size", "256MB");
    let heir = cut_off_standby(&fx.cluster);
    heir.promote();
    draw(&fx.db);
    fx.cluster.stop();
    let db = heir.connect();
    db.execute(&format!("{EMIT}; CHECKPOINT"));
    fx.cluster.rewind_to(&heir, &[]);
    let lost = highest_of_several(&db);
    fx.cluster.write_file("data/standby.signal", "");
    fx.cluster.start();
    fx.cluster.promote();
    assert!(draw(&fx.db) > lost);
}

#[test]
fn versions_rise_when_pg_upgrade_follows_a_failover() {
    let fx = primary(Installation::upgrade_source());
    let heir = cut_off_standby(&fx.cluster);
    let lost = highest_of_several(&fx.db);
    heir.promote();
    heir.stop();
    let new = heir.upgraded();
    new.start();
    assert!(draw(&new.connect()) > lost);
}

#[test]
fn versions_rise_through_a_failover_of_the_last_releases_schema() {
    let mut fx = primary(Installation::release());
    fx.cluster.restart_with(Installation::under_test());
    assert_eq!(draw(&fx.db), 1);
    let heir = cut_off_standby(&fx.cluster);
    let lost = highest_of_several(&fx.db);
    heir.promote();
    assert!(draw(&heir.connect()) > lost);
    fx.db.execute("ALTER EXTENSION webhooks UPDATE");
    assert_eq!(draw(&fx.cluster.connect()), lost + 1);
}
