//! A server that starts from a backup is held. One that restarts or takes over is not.

use std::fs;
use std::process::Command;

use webhooks_e2e::manual::Page;
use webhooks_e2e::{Cluster, Db, Fixture, Installation, Run};

/// Has a delivery that any server which takes itself for the original sends at once.
fn production_on(installation: Installation) -> Fixture {
    let fx = Fixture::on(Cluster::builder().trusting_receivers().installation(installation).start());
    fx.endpoint("crm");
    fx.db.call("export_key()");
    // Unlike the configuration files, the command line is not copied.
    fx.cluster.stop();
    fx.cluster.start_with(&["--webhooks.enabled=off"]);
    fx.db.emit("order.paid", "{}");
    fx
}

fn production() -> Fixture {
    production_on(Installation::under_test())
}

#[track_caller]
fn assert_held(fx: &Fixture, copy: &Cluster) {
    let (db, sent) = (copy.connect(), fx.receiver.request_count());
    db.wait_until("SELECT NOT pg_is_in_recovery()");
    assert_eq!(db.failing_checks(), ["copy"]);
    db.error("SELECT webhooks.test_endpoint('crm')").assert_mentions("restored");
    db.wait_for_a_read(&copy.connect());
    copy.wait_for_log("webhooks are held in database \"postgres\"");
    assert!(db.count("webhooks.deliveries WHERE endpoint = 'crm' AND state = 'pending'") > 0);
    assert_eq!(fx.receiver.request_count(), sent);
}

#[track_caller]
fn assert_sends(server: &Cluster) {
    let db = server.connect();
    db.wait_for_delivery(&db.emit("order.paid", "{}"), "state = 'success'");
    assert_eq!(db.failing_checks(), [""; 0]);
}

#[test]
fn a_base_backup_is_held_through_restarts_until_it_is_released() {
    let fx = production();
    let copy = fx.cluster.base_backup(&[]);
    copy.start();
    assert_held(&fx, &copy);
    copy.restart();
    assert_held(&fx, &copy);
    copy.crash_and_recover();
    assert_held(&fx, &copy);

    copy.connect().error("SELECT webhooks.release_all()").assert_column("backlog");
    copy.connect().call("release_all(backlog => 'send')");
    fx.receiver.wait_for(1);
    copy.crash_and_recover();
    assert_sends(&copy);

    let new = copy.create_database("made_since");
    new.install();
    new.create_endpoint("new", &fx.receiver.url("/new"), "");
    new.wait_for_delivery(&new.emit("order.paid", "{}"), "state = 'success'");

    copy.connect().execute("SELECT webhooks.hold('crm'), webhooks.emit('order.paid', '{}')");
    let copy_of_copy = copy.base_backup(&[]);
    copy_of_copy.start();
    assert_held(&fx, &copy_of_copy);
}

#[test]
fn a_released_copy_sends_higher_versions_than_the_original_did() {
    let fx = production();
    fx.db.call("define_event_type('order.saved', versioned => true)");
    let emit = |db: &Db| db.call("emit('order.saved', '{}', subject => 'order:1')");
    let version = |db: &Db, id: &str| db.int(&format!("SELECT state_version FROM webhooks.events WHERE id = '{id}'"));
    let shared = emit(&fx.db);
    let ([backup, unloaded], dump) = ([(); 2].map(|()| fx.cluster.base_backup(&[])), fx.cluster.dump(&[]));
    fx.db.execute("CREATE DATABASE cloned TEMPLATE postgres");
    let highest = version(&fx.db, &[(); 5].map(|()| emit(&fx.db))[4]);
    backup.start();
    backup.wait_for_log("webhooks are held");
    unloaded.start_with(NO_PRELOAD);
    let copies =
        [backup.connect(), unloaded.connect(), fx.cluster.restore("restored", &dump), fx.cluster.connect_to("cloned")];
    let emitted = copies.each_ref().map(|copy| [emit(copy), emit(copy)]);
    unloaded.restart();
    for (copy, while_held) in copies.into_iter().zip(emitted) {
        copy.call("release_all(backlog => 'send')");
        let [first, second, third] = [&while_held[0], &while_held[1], &emit(&copy)].map(|id| version(&copy, id));
        assert!(highest < first && first < second && second < third && third < 1 << 53, "{first} {second} {third}");
        assert_eq!(version(&copy, &shared), version(&fx.db, &shared));
    }
}

const NO_PRELOAD: &[&str] = &["--shared_preload_libraries="];

#[test]
fn a_backup_that_first_ran_without_the_library_is_held_unless_it_was_released_then() {
    let fx = production();
    let [copy, released] = [(); 2].map(|()| fx.cluster.base_backup(&[]));
    copy.start_with(NO_PRELOAD);
    copy.restart();
    assert_held(&fx, &copy);
    copy.restart();
    assert_held(&fx, &copy);

    released.start_with(NO_PRELOAD);
    released.connect().error("SELECT webhooks.release_all()").assert_column("backlog");
    released.connect().call("release_all(backlog => 'cancel')");
    released.restart();
    assert_sends(&released);

    released.connect().execute("SELECT webhooks.hold('crm'), webhooks.emit('order.paid', '{}')");
    let copy_of_copy = released.base_backup(&[]);
    copy_of_copy.start_with(NO_PRELOAD);
    copy_of_copy.restart();
    assert_held(&fx, &copy_of_copy);
}

#[test]
fn a_backup_whose_label_was_deleted_is_held() {
    let fx = production();
    let reset = fx.cluster.base_backup(&[]);
    fs::remove_file(reset.data_dir().join("backup_label")).unwrap();
    reset.command("pg_resetwal").arg("--force").arg(reset.data_dir()).run();
    reset.start();
    assert_held(&fx, &reset);
    reset.connect().call("release_all(backlog => 'cancel')");
    reset.restart();
    assert_sends(&reset);

    reset.connect().execute("SELECT webhooks.hold('crm'), webhooks.emit('order.paid', '{}')");
    let unloaded = reset.base_backup(&[]);
    unloaded.start_with(NO_PRELOAD);
    fs::remove_file(unloaded.data_dir().join("backup_label.old")).unwrap();
    unloaded.restart();
    assert_held(&fx, &unloaded);
}

#[test]
fn tidying_the_data_directory_holds_neither_a_primary_nor_a_promoted_standby() {
    let fx = production();
    let heir = fx.cluster.base_backup(&["--write-recovery-conf"]);
    heir.start_with(NO_PRELOAD);
    heir.promote();
    for server in [&heir, &fx.cluster] {
        server.stop();
        let leftovers = ["(", "-name", "pgsql_tmp*", "-o", "-name", "backup_label.old", ")", "-delete"];
        Command::new("find").arg(server.data_dir()).args(leftovers).run();
        server.start();
        assert_sends(server);
    }
}

#[test]
fn asking_a_backup_for_a_setting_leaves_it_as_it_was() {
    let copy = production().cluster.base_backup(&[]);
    copy.command("postgres").args(["-C", "shared_memory_size", "-D"]).arg(copy.data_dir()).run();
    copy.command("postgres").args(["--check", "-D"]).arg(copy.data_dir()).run();
    copy.command("pg_verifybackup").args(["--no-parse-wal", "--ignore=postgresql.conf"]).arg(copy.data_dir()).run();
}

#[test]
fn a_recovery_without_the_library_is_held_and_such_a_failover_is_not() {
    let fx = production();
    fx.cluster.set("wal_keep_size", "256MB");
    let [to_the_end, to_a_target, standby] = [&[][..], &["--write-recovery-conf"], &["--write-recovery-conf"]]
        .map(|options| fx.cluster.base_backup(options));
    to_the_end.configure("restore_command", "false");
    to_the_end.write_file("data/recovery.signal", "");
    to_a_target.configure("recovery_target", "immediate");
    to_a_target.configure("recovery_target_action", "promote");
    for copy in [to_the_end, to_a_target] {
        copy.start_with(NO_PRELOAD);
        copy.connect().wait_until("SELECT NOT pg_is_in_recovery()");
        copy.configure("restore_command", "");
        copy.restart();
        assert_held(&fx, &copy);
        copy.connect().call("release_all(backlog => 'cancel')");
        copy.restart();
        assert_sends(&copy);
    }

    standby.start_with(NO_PRELOAD);
    standby.promote();
    standby.restart();
    assert_sends(&standby);
}

#[test]
fn a_standby_that_is_stopped_at_a_target_without_the_library_is_held() {
    let fx = production();
    fx.cluster.set("wal_keep_size", "256MB");
    let [delayed, heir] = [(); 2].map(|()| fx.cluster.standby());
    delayed.stop();
    fx.db.execute("SELECT pg_create_restore_point('before the mistake'); SELECT pg_switch_wal()");
    delayed.configure("recovery_target_name", "before the mistake");
    delayed.configure("recovery_target_action", "promote");
    delayed.start_with(NO_PRELOAD);
    delayed.connect().wait_until("SELECT NOT pg_is_in_recovery()");
    delayed.restart();
    assert_held(&fx, &delayed);

    heir.promote();
    heir.crash_and_recover();
    assert_sends(&heir);
}

/// Promotes one standby before the copy's release, and one after it.
fn assert_standbys_follow(fx: &Fixture, copy: &Cluster) {
    let [early, late] = [copy.standby(), copy.standby()];
    early.restart();
    early.promote();
    assert_held(fx, &early);

    copy.connect().call("release_all(backlog => 'cancel')");
    late.catch_up_with(copy);
    late.promote();
    assert_sends(&late);
}

#[test]
fn a_standby_takes_over_its_primarys_hold_or_release() {
    let fx = production();
    let copy = fx.cluster.base_backup(&[]);
    copy.start();
    assert_held(&fx, &copy);
    assert_standbys_follow(&fx, &copy);
}

#[test]
fn a_standby_of_a_copy_that_never_had_the_library_is_held_unless_that_was_released() {
    let fx = production();
    let copy = fx.cluster.base_backup(&[]);
    copy.start_with(NO_PRELOAD);
    assert_standbys_follow(&fx, &copy);
}

#[test]
fn a_standby_of_a_standby_needs_no_release() {
    let fx = production();
    let heir = fx.cluster.base_backup(&["--write-recovery-conf"]);
    heir.start_with(NO_PRELOAD);
    let cascaded = heir.standby();
    cascaded.promote();
    assert_sends(&cascaded);

    let next = cascaded.standby();
    next.restart();
    next.promote();
    assert_sends(&next);
}

#[test]
fn recovery_to_a_point_in_time_is_held() {
    let fx = production();
    let copy = fx.cluster.base_backup(&["--wal-method=none"]);
    fx.db.emit("order.paid", "{}");
    fx.db.execute("SELECT pg_create_restore_point('before the mistake')");
    fx.db.emit("order.mistaken", "{}");
    fx.db.execute("SELECT pg_switch_wal()");

    copy.configure("restore_command", &format!("cp {}/pg_wal/%f %p", fx.cluster.data_dir().display()));
    copy.configure("recovery_target_name", "before the mistake");
    copy.configure("recovery_target_action", "pause");
    copy.write_file("data/recovery.signal", "");
    copy.start();
    copy.connect().wait_for("SELECT pg_get_wal_replay_pause_state()", "paused");
    // By now backup_label is gone, and only the signal shows what this server is.
    copy.stop();
    copy.configure("recovery_target_action", "promote");
    copy.start();
    assert_held(&fx, &copy);
    assert_eq!(copy.connect().lines("SELECT type FROM webhooks.events WHERE account = 'default'"), ["order.paid"; 2]);
    copy.connect().call("release_all(backlog => 'cancel')");
    copy.restart();
    assert_sends(&copy);
}

#[test]
fn a_standby_that_recovers_to_a_target_is_held() {
    let fx = production();
    fx.cluster.set("wal_keep_size", "256MB");
    let [immediate, named] = [(); 2].map(|()| fx.cluster.base_backup(&["--write-recovery-conf"]));
    fx.db.execute("SELECT pg_create_restore_point('before the mistake'); SELECT pg_switch_wal()");
    immediate.configure("recovery_target", "immediate");
    named.configure("recovery_target_name", "before the mistake");
    for copy in [immediate, named] {
        copy.configure("recovery_target_action", "promote");
        copy.start();
        assert_held(&fx, &copy);
    }
}

#[test]
fn removing_the_target_makes_a_standby_only_of_a_server_that_has_a_primary() {
    let fx = production();
    fx.cluster.set("wal_keep_size", "256MB");
    let [restored, follower] = [&[][..], &["--write-recovery-conf"]].map(|options| fx.cluster.base_backup(options));
    restored.write_file("data/standby.signal", "");
    for copy in [&restored, &follower] {
        copy.configure("recovery_target", "immediate");
        copy.start();
        copy.connect().wait_for("SELECT pg_get_wal_replay_pause_state()", "paused");
        copy.configure("recovery_target", "");
        copy.restart();
        copy.restart();
    }
    restored.promote();
    assert_held(&fx, &restored);
    follower.promote();
    assert_sends(&follower);
}

#[test]
fn a_rewound_server_is_held_as_a_second_primary_and_sends_after_a_failback() {
    let fx = production();
    fx.cluster.set("wal_keep_size", "256MB");
    let heir = fx.cluster.standby();
    heir.promote();
    assert_sends(&heir);
    fx.db.emit("order.lost", "{}");
    fx.cluster.stop();
    heir.connect().execute("SELECT webhooks.hold('crm'), webhooks.emit('order.paid', '{}')");
    heir.connect().execute("CHECKPOINT");

    let rewind = |options: &[&str]| {
        let old = fx.cluster.disk_snapshot();
        old.rewind_to(&heir, options);
        old.start();
        old
    };
    assert_held(&fx, &rewind(&[]));

    let standby = rewind(&["--write-recovery-conf"]);
    heir.connect().call("release('crm')");
    standby.catch_up_with(&heir);
    heir.stop();
    standby.promote();
    assert_sends(&standby);
}

#[test]
fn the_manuals_setting_guards_a_disk_snapshot_and_a_promoted_standby() {
    let fx = production();
    let guard = Page::read("docs/guides/operations.md").section("Copies").blocks("ini").remove(0);
    let (name, value) = guard.trim().split_once(" = ").unwrap();
    let standby = fx.cluster.base_backup(&["--write-recovery-conf"]);
    fx.cluster.crash();
    let snapshot = fx.cluster.disk_snapshot();
    for copy in [&standby, &snapshot] {
        copy.configure(name, value);
        copy.start();
    }
    standby.promote();
    for (sent, copy) in [&standby, &snapshot].into_iter().enumerate() {
        copy.connect().wait_for_a_read(&copy.connect());
        assert_eq!(fx.receiver.request_count(), sent);
        copy.set(name, "on");
        fx.receiver.wait_for(sent + 1);
    }
}

#[test]
fn a_backup_of_a_server_that_never_had_the_library_is_held() {
    let original = Cluster::builder().trusting_receivers().create();
    original.start_with(NO_PRELOAD);
    let fx = Fixture::on(original);
    fx.endpoint("crm");
    fx.db.execute("SELECT webhooks.export_key(), webhooks.emit('order.paid', '{}')");
    let [copy, released] = [(); 2].map(|()| fx.cluster.base_backup(&[]));
    copy.start_with(NO_PRELOAD);
    copy.restart();
    assert_held(&fx, &copy);

    released.start_with(NO_PRELOAD);
    released.connect().call("release_all(backlog => 'send')");
    released.restart();
    assert_sends(&released);
}

#[test]
fn pg_upgrade_holds_a_base_backup_whether_or_not_that_had_the_library() {
    let fx = production_on(Installation::upgrade_source());
    let [loaded, unloaded] = [(); 2].map(|()| fx.cluster.base_backup(&[]));
    // It stops before any worker could put the hold in the database.
    loaded.start_with(&["--max_worker_processes=0"]);
    unloaded.configure("shared_preload_libraries", "");
    unloaded.start();
    for copy in [loaded, unloaded] {
        copy.stop();
        let new = copy.upgraded();
        new.start();
        assert_held(&fx, &new);
        new.crash_and_recover();
        assert_held(&fx, &new);
        new.connect().call("release_all(backlog => 'cancel')");
        new.restart();
        assert_sends(&new);
    }
}

#[test]
fn pg_upgrade_needs_no_release_after_an_earlier_one_a_failover_or_a_crash() {
    let fx = production_on(Installation::upgrade_source());
    let restored = fx.cluster.base_backup(&[]);
    restored.start();
    restored.connect().call("release_all(backlog => 'cancel')");
    let heir = restored.standby();
    heir.promote();
    let [restored, new] = [restored, heir].map(|old| {
        old.crash();
        old.configure("shared_preload_libraries", "");
        old.start();
        old.stop();
        old.upgraded()
    });
    // As with rsync, the files are copied before the new primary has ever run.
    let standby = new.disk_snapshot();
    standby.write_file("data/standby.signal", "");
    standby.start();
    assert_eq!(standby.connect().count("webhooks.health WHERE name = 'copy' AND ok"), 1);
    standby.promote();
    assert_sends(&standby);
    for server in [restored, new] {
        server.start();
        assert_sends(&server);
    }
}
