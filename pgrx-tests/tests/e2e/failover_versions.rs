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

#[test]
fn versions_rise_through_a_failover_that_loses_events_and_through_giving_it_up() {
    for installation in [Installation::under_test(), Installation::release()] {
        let mut fx = primary(installation);
        fx.cluster.restart_with(Installation::under_test());
        let [promoted, opened] = [(); 2].map(|()| cut_off_standby(&fx.cluster));
        let mut versions = vec![draw(&fx.db), draw(&fx.db)];
        promoted.promote();
        versions.extend([draw(&promoted.connect()), draw(&fx.db)]);
        opened.stop();
        std::fs::remove_file(opened.data_dir().join("standby.signal")).unwrap();
        opened.start();
        versions.extend([draw(&opened.connect()), 1 << 53]);
        assert!(versions.is_sorted_by(|earlier, later| earlier < later), "{versions:?}");
    }
}
