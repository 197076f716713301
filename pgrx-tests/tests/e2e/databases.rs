//! Databases come and go, and share the worker slots.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use webhooks_e2e::wait::PATIENCE;
use webhooks_e2e::{Db, Fixture, Reply, wait_until};

fn add_database(fx: &Fixture, name: &str) -> Db {
    let db = fx.cluster.create_database(name);
    db.install();
    db.call("define_profile('patient', timeout => '5 minutes')");
    db.create_endpoint("crm", &fx.receiver.url(&format!("/{name}")), "profile => 'patient'");
    db
}

#[test]
fn a_database_can_be_copied_renamed_and_dropped_while_a_request_hangs() {
    let fx = Fixture::new();
    fx.receiver.reply("", Reply::hang());
    add_database(&fx, "shop").emit("order.paid", "{}");
    fx.receiver.wait_for(1);

    // Dropping any database waits until every process has heard of it.
    fx.db.execute("CREATE DATABASE unrelated");
    fx.db.execute("DROP DATABASE unrelated");
    assert_eq!(fx.receiver.request_count(), 1);

    fx.db.execute("CREATE DATABASE staging TEMPLATE shop");
    fx.receiver.wait_for(2);
    fx.db.execute("ALTER DATABASE shop RENAME TO store");
    fx.receiver.wait_for(3);
    fx.db.execute("DROP DATABASE store");

    fx.receiver.reply("", Reply::ok());
    let staging = fx.cluster.connect_to("staging");
    staging.wait_for_failing_check("copy");
    staging.wait_for_a_read(&fx.cluster.connect_to("staging"));
    assert_eq!(fx.receiver.request_count(), 3);
    staging.call("release_all(backlog => 'send')");
    fx.receiver.wait_for(4);
}

#[test]
fn the_extension_can_be_updated_dropped_and_made_again_under_load() {
    let fx = Fixture::with_endpoint("crm");
    let done = AtomicBool::new(false);
    // What a writer is told when a table goes while it waits for it.
    fx.cluster.expect_in_log("could not open relation with OID");
    thread::scope(|scope| {
        scope.spawn(|| {
            let writer = fx.cluster.connect();
            // The deadline frees this thread if the test fails.
            let started = Instant::now();
            while !done.load(Relaxed) && started.elapsed() < PATIENCE * 3 {
                let _ = writer.try_rows("SELECT webhooks.emit('order.paid', '{}'); SELECT pg_sleep(0.002)");
            }
        });
        for round in 0..3 {
            fx.receiver.wait_for(fx.receiver.request_count() + 20);
            fx.db.execute("ALTER EXTENSION webhooks UPDATE");
            wait_until("the drop wins a deadlock", || {
                let outcome = fx.db.try_rows("DROP EXTENSION webhooks");
                outcome.inspect_err(|error| assert_eq!(error.sqlstate, "40P01", "{error:?}")).is_ok()
            });
            assert_eq!(fx.db.count("pg_namespace WHERE nspname LIKE 'webhooks%'"), 0);
            fx.db.install();
            fx.endpoint(&format!("round{round}"));
            fx.receiver.wait_for_path(&format!("/round{round}"), 1);
        }
        done.store(true, Relaxed);
    });
    fx.db.wait_until_drained();
    assert_eq!(fx.db.count("webhooks.deliveries WHERE state <> 'success'"), 0);
}

#[test]
fn thirty_databases_share_eight_worker_slots() {
    let fx = Fixture::new();
    assert_eq!(fx.db.value("SHOW max_worker_processes"), "8");
    let template = add_database(&fx, "shop");
    template.call("define_profile('patient', retry_delays => '{500 milliseconds}')");
    template.emit("order.paid", "{}");
    template.wait_until_drained();
    fx.receiver.reply_with("", |request| Reply::status(if request.data() == "fails" { 503 } else { 200 }));
    template.execute("SELECT webhooks.hold_all(); SELECT webhooks.emit('order.paid', '\"fails\"')");
    drop(template);
    let names: Vec<_> = (0..30).map(|n| format!("shop{n}")).collect();
    for name in &names {
        fx.db.execute(&format!("CREATE DATABASE {name} TEMPLATE shop STRATEGY file_copy"));
    }

    let databases: Vec<_> = names.iter().map(|name| fx.cluster.connect_to(name)).collect();
    for db in &databases {
        db.call("release_all(backlog => 'send')");
    }
    let events: Vec<_> = databases.iter().map(|db| db.emit("order.paid", "{}")).collect();
    for (db, event) in databases.iter().zip(events) {
        db.wait_for_delivery(&event, "state = 'success'");
        db.wait_until("SELECT count(*) = 1 FROM webhooks.deliveries WHERE state = 'dead' AND attempts = 2");
    }
}

#[test]
fn what_a_databases_owner_sets_does_not_reach_the_worker() {
    let fx = Fixture::new();
    let db = add_database(&fx, "shop");
    db.execute("CREATE ROLE owner; SELECT webhooks.hold_all()");
    let event = db.emit("order.paid", "{}");
    for setting in [
        "role = owner",
        "default_transaction_read_only = on",
        "default_transaction_isolation = serializable",
        "search_path = public, pg_catalog",
        "DateStyle = German",
        "quote_all_identifiers = on",
    ] {
        fx.db.execute(&format!("ALTER DATABASE shop SET {setting}"));
    }
    db.terminate_worker();
    db.call("release_all()");
    db.wait_for_delivery(&event, "state = 'success'");
}

#[test]
fn the_launcher_and_the_worker_show_in_pg_stat_activity() {
    let fx = Fixture::new();
    fx.endpoint("crm");
    fx.receiver.reply("/crm", Reply::hang());
    fx.db.emit("order.paid", "{}");
    fx.receiver.wait_for(1);

    let ours = "pg_stat_activity WHERE backend_type LIKE 'webhooks%'";
    assert_eq!(fx.db.count(&format!("{ours} AND datname IS NULL")), 1);
    assert_eq!(fx.db.count(&format!("{ours} AND datname = 'postgres'")), 1);
}

#[test]
fn the_servers_settings_mean_the_same_in_a_database_of_any_encoding() {
    let fx = Fixture::with_settings(&[("webhooks.allowed_origins", "https://localhost:*, https://straße.example")]);
    let authorities = std::fs::read(fx.db.value("SHOW webhooks.ca_file")).unwrap();
    fx.cluster.set("webhooks.ca_file", &fx.cluster.write_file("autorité.pem", authorities));
    let db = fx.cluster.create_database_in("latin", "LATIN1");
    db.install();
    db.create_endpoint("crm", &fx.receiver.url("/crm"), "");
    db.wait_for_delivery(&db.emit("order.paid", "{}"), "state = 'success'");
}
