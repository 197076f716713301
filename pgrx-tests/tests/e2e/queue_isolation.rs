//! No receiver, writer or snapshot holds up the queue.

use std::thread;
use std::time::Duration;

use webhooks_e2e::{Fixture, Host, Receiver, Reply, wait_until};

const FIRST_TRIES: &str = "webhooks.deliveries WHERE state = 'success' AND attempts = 1";

#[test]
fn endpoints_that_hang_drip_or_stall_in_dns_leave_a_healthy_one_alone() {
    let fx = Fixture::with_settings(&[("webhooks.max_concurrency", "32")]);
    fx.db.call("define_profile('patient', timeout => '5 minutes')");
    let stuck = "profile => 'patient', events => '{stuck.*}'";
    let host = Host::unique();
    let _behind_dns = Receiver::public(&host);
    fx.db.call(&format!("create_endpoint('{}', {stuck})", host.url("/")));
    host.stall();
    fx.receiver.reply("", Reply::hang());
    fx.receiver.reply("/drips", Reply::ok().dripping_body(Duration::from_millis(100)));
    fx.receiver.reply("/healthy", Reply::ok());
    fx.endpoint_with("drips", stuck);
    for n in 0..12 {
        fx.endpoint_with(&format!("hangs{n}"), stuck);
    }
    fx.endpoint_with("healthy", "events => '{order.*}'");
    fx.db.emit_many("stuck.event", 500);
    wait_until("the stuck endpoints take what they may", || fx.receiver.in_flight() >= 12);

    fx.db.emit_many("order.paid", 200);
    fx.db.wait_for(&format!("SELECT count(*) FROM {FIRST_TRIES} AND endpoint = 'healthy'"), "200");
    assert_eq!(fx.db.count("webhooks.attempts WHERE endpoint LIKE 'hangs%'"), 0);
}

fn one_statement_changes(rows: i64, timeout: &str) {
    let fx = Fixture::new();
    fx.receiver.stop_recording();
    fx.endpoint_with_profile("crm", &format!("timeout => '{timeout}'"));
    fx.db.execute(&format!(
        "CREATE TABLE orders AS SELECT id, false AS paid FROM generate_series(1, {rows}) id;
         SELECT webhooks.watch('orders', '{{*}}');
         SELECT webhooks.hold('crm')"
    ));
    fx.db.execute("UPDATE orders SET paid = true");
    fx.db.wait_until(&format!("SELECT now() - oldest_pending_at > '{timeout}' FROM webhooks.endpoint_stats"));
    fx.db.call("release('crm')");

    fx.db.wait_within(Duration::from_secs(600), "SELECT pending FROM webhooks.endpoint_stats", "0");
    assert_eq!(fx.db.count(FIRST_TRIES), rows);
    assert_eq!(fx.receiver.request_count() as i64, rows);
}

#[test]
fn all_rows_of_a_big_statement_arrive_after_waiting_longer_than_the_timeout() {
    one_statement_changes(3000, "4 seconds");
}

#[test]
#[ignore = "part of make soak"]
fn soak_one_statement_changes_half_a_million_rows() {
    one_statement_changes(500_000, "15 seconds");
}

#[test]
fn an_old_snapshot_and_an_open_writer_hold_nothing_up() {
    let fx = Fixture::with_endpoint("crm");
    let (reader, writer) = (fx.cluster.connect(), fx.cluster.connect());
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM webhooks.deliveries");
    writer.execute("BEGIN");
    let late = writer.emit("order.late", "{}");
    for round in 1..=20 {
        fx.db.emit_many("order.paid", 50);
        fx.receiver.wait_for(round * 50);
    }
    writer.execute("COMMIT");
    fx.db.wait_for_delivery(&late, "state = 'success'");

    // A read from the head of the index would cross the dead rows of every earlier round.
    fx.db.terminate_worker();
    let entries_read = fx.db.int("SELECT idx_tup_read FROM pg_stat_all_indexes WHERE indexrelname = 'queue_by_due'");
    assert!((1000..5000).contains(&entries_read), "{entries_read}");
}

#[test]
fn changes_and_prepared_commits_do_not_send_the_worker_back_over_dead_rows() {
    const DEAD: usize = 2000;
    let fx = Fixture::with_settings(&[("max_prepared_transactions", "1")]);
    fx.endpoint("crm");
    let reader = fx.cluster.connect();
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM webhooks.deliveries");
    fx.db.emit_many("order.paid", DEAD);
    fx.receiver.wait_for(DEAD);
    for round in 1..=10 {
        fx.db.call(&format!("update_endpoint('crm', description => '{round}')"));
        fx.db.execute("BEGIN; SELECT webhooks.emit('order.paid', '{}'); PREPARE TRANSACTION 'order'");
        fx.db.execute("COMMIT PREPARED 'order'");
        fx.receiver.wait_for(DEAD + round);
    }

    fx.db.terminate_worker();
    let entries_read = fx.db.int("SELECT idx_tup_read FROM pg_stat_all_indexes WHERE indexrelname = 'queue_by_due'");
    assert!((DEAD..5 * DEAD).contains(&(entries_read as usize)), "{entries_read}");
}

#[test]
fn autovacuum_hears_of_the_rows_that_only_the_worker_writes() {
    let fx = Fixture::with_settings(&[("autovacuum_naptime", "1")]);
    fx.endpoint("crm");
    fx.db.emit_many("order.paid", 1500);
    fx.db.wait_for(
        "SELECT count(*) FROM pg_stat_all_tables
         WHERE schemaname = 'webhooks_internal' AND relname IN ('queue', 'history') AND autovacuum_count > 0",
        "2",
    );
}

#[test]
fn sixty_four_open_writers_never_wait_for_a_lock_and_prepared_events_go_at_commit() {
    let fx = Fixture::with_settings(&[("max_prepared_transactions", "64")]);
    fx.endpoint_with("crm", "ordered => true");
    fx.db.call("define_event_type('order.paid', versioned => true)");
    // Each keeps its locks until the end, so a writer that needed one of them would never return.
    thread::scope(|scope| {
        for n in 0..64 {
            let session = fx.cluster.connect();
            scope.spawn(move || {
                session.execute(&format!(
                    "BEGIN; SET LOCAL lock_timeout = '20s';
                     SELECT webhooks.emit('order.paid', '{n}', subject => 'order:1'); PREPARE TRANSACTION 'w{n}'"
                ));
            });
        }
    });
    let sentinel = fx.db.emit("order.sentinel", "{}");
    fx.db.wait_for_delivery(&sentinel, "state = 'success'");
    assert_eq!(fx.receiver.request_count(), 1);

    for n in 0..62 {
        fx.db.execute(&format!("COMMIT PREPARED 'w{n}'"));
    }
    fx.db.wait_until_drained();
    fx.cluster.restart();
    fx.db.execute("ROLLBACK PREPARED 'w62'");
    fx.db.execute("COMMIT PREPARED 'w63'");
    fx.db.wait_until_drained();
    assert_eq!(fx.receiver.request_count(), 64);
    assert!(fx.receiver.requests().iter().all(|request| request.data() != 62));
}

#[test]
fn scheduled_events_for_many_endpoints_are_queued_in_short_transactions() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.call("hold('crm')");
    fx.db.copy_endpoint("crm", 199);
    fx.db.execute("SELECT webhooks.emit('order.paid', '{}', send_at => now() + '1 s') FROM generate_series(1, 53)");
    fx.db.wait_for("SELECT count(*) FROM webhooks_internal.queue", "10600");
    let largest = fx.db.int("SELECT count(*) FROM webhooks_internal.queue GROUP BY xmin::text ORDER BY 1 DESC LIMIT 1");
    assert!(largest <= 1000, "{largest}");
}
