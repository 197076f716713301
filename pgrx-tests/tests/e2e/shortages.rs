//! Running out of descriptors, threads or memory slows sending and uses up no attempts.

use std::time::Duration;

use webhooks_e2e::worker::Worker;
use webhooks_e2e::{Fixture, Receiver, Reply, wait_for};

/// Each receiver needs connections of its own.
fn send_to_many_receivers(fx: &Fixture) {
    let receivers: Vec<_> = (0..12).map(|_| Receiver::plain_http()).collect();
    for (n, receiver) in receivers.iter().enumerate() {
        receiver.reply("", Reply::ok().delay(Duration::from_millis(5)));
        fx.db.create_endpoint(&format!("r{n}"), &receiver.url("/"), "");
    }
    fx.db.emit_many("order.paid", 5);
    fx.db.wait_for("SELECT count(*) FROM webhooks.deliveries WHERE attempts = 0", "0");
    assert_eq!(receivers.iter().map(Receiver::request_count).collect::<Vec<_>>(), [5; 12]);
    assert_eq!(fx.db.lines("SELECT error FROM webhooks.attempts WHERE NOT success"), [""; 0]);
}

fn with_running_worker() -> (Fixture, Worker) {
    let fx = Fixture::with_endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    let worker = Worker::of(&fx.db);
    (fx, worker)
}

#[test]
fn with_hardly_a_descriptor_to_spare_everything_arrives_at_the_first_attempt() {
    let (fx, worker) = with_running_worker();
    worker.limit("nofile", worker.usage().unwrap().descriptors + 2);
    send_to_many_receivers(&fx);
    assert_eq!(Worker::of(&fx.db), worker);
}

#[test]
fn with_no_new_thread_to_be_had_everything_arrives_at_the_first_attempt() {
    let (fx, worker) = with_running_worker();
    worker.limit("nproc", 1);
    send_to_many_receivers(&fx);
    assert_eq!(Worker::of(&fx.db), worker);
}

#[test]
fn a_worker_that_runs_out_of_memory_takes_no_session_with_it() {
    let fx = Fixture { receiver: Receiver::plain_http(), ..Fixture::new() };
    fx.endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    fx.db.call("hold_all()");
    fx.db.copy_endpoint("crm", 3000);
    fx.db.emit("order.paid", "{}");
    let (session, worker) = (fx.db.value("SELECT pg_backend_pid()"), Worker::of(&fx.db));
    worker.limit("data", worker.data_kb() * 1024);
    fx.db.call("release_all()");
    fx.cluster.wait_for_log("memory");
    fx.db.terminate_worker();
    fx.db.wait_until_drained();
    assert_eq!(fx.db.value("SELECT pg_backend_pid()"), session);
    assert_eq!(fx.db.count("webhooks.deliveries WHERE state = 'success'"), 3002);
}

#[test]
fn a_session_that_runs_out_of_memory_in_our_code_leaves_no_lock_behind() {
    let fx = Fixture::new();
    fx.db.execute("CREATE TABLE orders (id int)");
    let doomed = fx.cluster.connect();
    doomed.execute("SET jit = off; BEGIN; LOCK orders; SELECT webhooks_internal.endpoint_changed(0)");
    let process = Worker { pid: doomed.int("SELECT pg_backend_pid()") as u32 };
    process.limit("data", (process.data_kb() + 1024) * 1024);
    // Only our own list grows in this statement.
    let filling = "SELECT count(webhooks_internal.endpoint_changed(n)) FROM (SELECT generate_series(1, 9999999)) s (n)";
    assert!(doomed.try_rows(filling).is_err());
    wait_for("the session's end", || process.usage().is_none().then_some(()));
    fx.db.execute("BEGIN; LOCK orders NOWAIT; COMMIT");
}
