//! More databases have work than there are worker processes.

use std::time::Instant;

use webhooks_e2e::{Db, Fixture, PATIENT, Reply, wait_for, wait_until};

const WORKERS: &str = "pg_stat_activity WHERE backend_type = 'webhooks worker'";

/// Each has an endpoint `crm`, which sends to `/<path>` with these options.
fn add_databases(fx: &Fixture, count: usize, path: &str, options: &str) -> Vec<Db> {
    let template = fx.cluster.create_database(path);
    template.install();
    template.call(&format!("define_profile('patient', {PATIENT})"));
    template.create_endpoint("crm", &fx.receiver.url(&format!("/{path}")), &format!("profile => 'patient', {options}"));
    drop(template);
    let copy = |number| {
        fx.db.execute(&format!("CREATE DATABASE {path}{number} TEMPLATE {path} STRATEGY file_copy"));
        let db = fx.cluster.connect_to(&format!("{path}{number}"));
        db.call("release_all(backlog => 'send')");
        db
    };
    (0..count).map(copy).collect()
}

#[test]
fn databases_with_hanging_requests_leave_a_process_for_a_healthy_one_and_half_for_queries() {
    let fx = Fixture::with_endpoint("healthy");
    fx.receiver.reply("/hangs", Reply::hang());
    let hanging = add_databases(&fx, 6, "hangs", "max_concurrency => 1");
    hanging.iter().for_each(|db| drop(db.emit("order.paid", "{}")));
    fx.receiver.wait_for_path("/hangs", 6);
    for _ in 0..3 {
        fx.emit_and_wait("state = 'success'");
        assert!(fx.db.count(WORKERS) <= 3);
    }

    let is_kept_waiting = |db: &&Db| db.value("SELECT waiting_on FROM webhooks.endpoint_stats") == "worker";
    let waiting = wait_for("a database that says what it waits on", || hanging.iter().find(is_kept_waiting));
    assert!(waiting.wait_for_failing_check("worker_slot").contains("webhooks.max_workers"));
    assert_eq!(fx.db.failing_checks().iter().find(|check| *check == "worker_slot"), None);
    // A request is cut off once, and then waits for a process that it may keep.
    assert_eq!(fx.receiver.requests_to("/hangs").len(), 6);

    let plan = fx.db.lines(
        "CREATE TABLE numbers WITH (parallel_workers = 2) AS SELECT generate_series(1, 1000);
         SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; EXPLAIN ANALYZE SELECT count(*) FROM numbers",
    );
    assert!(plan.iter().any(|line| line.contains("Workers Launched: 2")), "{plan:#?}");
}

#[test]
fn as_many_workers_run_as_the_settings_allow() {
    let fx = Fixture::with_settings(&[("max_worker_processes", "64"), ("webhooks.max_workers", "50")]);
    fx.receiver.reply("", Reply::hang());
    add_databases(&fx, 34, "shop", "max_concurrency => 1").iter().for_each(|db| drop(db.emit("order.paid", "{}")));
    wait_until("every request is in flight", || fx.receiver.in_flight() == 34);
    assert!(fx.db.count(WORKERS) >= 34);
}

#[test]
fn a_rate_limit_holds_across_workers_and_restarts() {
    let fx = Fixture::with_settings(&[("webhooks.max_workers", "1")]);
    let databases = add_databases(&fx, 3, "shop", "rate_limit => 0.1");
    let started = Instant::now();
    for round in 0..3 {
        for db in &databases {
            db.emit_many("order.paid", 2);
            db.wait_until("SELECT count(*) > 0 FROM webhooks.attempts");
        }
        if round == 1 {
            fx.cluster.restart();
        }
    }
    for (number, db) in databases.iter().enumerate() {
        db.wait_for_a_read(&fx.cluster.connect_to(&format!("shop{number}")));
    }
    let (sent, allowed) = (fx.receiver.request_count() as u64, 3 * (1 + started.elapsed().as_secs() / 10));
    assert!(sent <= allowed, "{sent} requests");
}

#[test]
fn deliveries_under_an_uncommitted_cancel_are_sent_once_however_many_workers_come() {
    let fx = Fixture::with_settings(&[("webhooks.max_workers", "2")]);
    let gate = fx.receiver.hold_replies("/crm", Reply::ok());
    fx.endpoint_with("crm", "max_concurrency => 2");
    fx.db.emit_many("order.paid", 10);
    fx.receiver.wait_for(2);
    let application = fx.cluster.connect();
    application.execute("BEGIN; SELECT webhooks.cancel(endpoint => 'crm')");
    gate.open();
    for other in add_databases(&fx, 3, "shop", "max_concurrency => 1") {
        other.wait_for_delivery(&other.emit("order.paid", "{}"), "state = 'success'");
        fx.db.terminate_worker();
        fx.emit_and_wait("state = 'success'");
    }
    application.execute("COMMIT");
    let mut events: Vec<_> = fx.receiver.requests_to("/crm").iter().map(|request| request.text().to_owned()).collect();
    let sent = events.len();
    events.sort();
    events.dedup();
    assert_eq!(events.len(), sent);
}
