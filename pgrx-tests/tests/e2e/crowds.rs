//! A healthy endpoint beside very many others, and what `health` says of those that wait on us.

use std::time::Duration;

use webhooks_e2e::worker::Worker;
use webhooks_e2e::{Fixture, PATIENT, Receiver, Reply, wait_until, wait_within};

fn add_crowd(fx: &Fixture, count: usize, options: &str) {
    fx.db.call(&format!("define_profile('patient', {PATIENT})"));
    fx.endpoint_with("crowd", &format!("profile => 'patient', events => '{{crowd.*}}', {options}"));
    fx.db.copy_endpoint("crowd", count - 1);
}

fn emit_to_crowd(fx: &Fixture, events: usize, bytes: usize) {
    fx.db.execute(&format!(
        "SELECT count(webhooks.emit('crowd.news', to_json(repeat('x', {bytes})))) FROM generate_series(1, {events})"
    ));
}

fn assert_a_new_endpoint_is_served(fx: &Fixture, account: &str, bytes: usize) {
    fx.receiver.reply("/healthy", Reply::ok());
    fx.endpoint_with("healthy", &format!("account => '{account}', profile => 'standard', events => '{{order.*}}'"));
    fx.db.execute(&format!(
        "SELECT count(webhooks.emit('order.paid', to_json(repeat('x', {bytes})), account => '{account}'))
         FROM generate_series(1, 30)"
    ));
    fx.db.wait_for("SELECT count(*) FROM webhooks.deliveries WHERE endpoint = 'healthy' AND state = 'success'", "30");
}

#[test]
fn far_more_silent_endpoints_than_slots_delay_only_each_other_and_health_says_so() {
    let fx = Fixture::with_settings(&[("webhooks.max_concurrency", "32")]);
    let gate = fx.receiver.hold_replies("", Reply::ok());
    add_crowd(&fx, 700, "max_concurrency => 4");
    emit_to_crowd(&fx, 1, 100);
    assert!(fx.db.wait_for_failing_check("capacity").contains("webhooks.max_concurrency"));
    let waiting = "webhooks.endpoint_stats WHERE waiting_on = 'capacity'";
    wait_until("all but those in flight say so", || fx.db.count(waiting) == 700 - fx.receiver.in_flight() as i64);
    assert_a_new_endpoint_is_served(&fx, "default", 100);

    gate.open();
    fx.db.wait_until_drained();
    wait_until("health recovers", || !fx.db.failing_checks().contains(&"capacity".into()));
}

#[test]
fn silent_endpoints_with_large_payloads_leave_memory_for_a_healthy_one() {
    let fx = Fixture::new();
    fx.receiver.stop_recording();
    fx.receiver.reply("", Reply::hang());
    add_crowd(&fx, 40, "max_concurrency => 4");
    emit_to_crowd(&fx, 12, 8_000_000);
    fx.db.wait_for_failing_check("capacity");
    assert_a_new_endpoint_is_served(&fx, "default", 100_000);
}

#[test]
fn throttled_endpoints_delay_no_other_however_much_they_have_queued() {
    let fx = Fixture::new();
    fx.receiver.stop_recording();
    add_crowd(&fx, 200, "rate_limit => 0.1");
    emit_to_crowd(&fx, 30, 40_000);
    fx.db.wait_until("SELECT count(DISTINCT endpoint) = 200 FROM webhooks.attempts");
    assert_a_new_endpoint_is_served(&fx, "default", 100);
    assert_eq!(fx.db.count("webhooks.endpoint_stats WHERE waiting_on = 'rate limit'"), 200);
}

#[test]
fn one_accounts_hanging_endpoints_leave_slots_for_anothers_retries() {
    let fx = Fixture::with_settings(&[("webhooks.max_concurrency", "64")]);
    fx.receiver.reply("", Reply::hang());
    fx.db.call("define_profile('impatient', base => 'standard', timeout => '1 s', retry_delays => '{1 h}')");
    fx.endpoint_with("other", "account => 'other', profile => 'impatient'");
    let event = fx.db.call("emit('order.paid', '{}', account => 'other')");
    let delivery = fx.db.wait_for_delivery(&event, "attempts = 1");
    add_crowd(&fx, 100, "max_concurrency => 64");
    emit_to_crowd(&fx, 10, 100);
    fx.db.wait_for_failing_check("capacity");

    fx.receiver.reply("/other", Reply::ok());
    fx.db.call(&format!("retry_now('{delivery}', account => 'other')"));
    fx.db.wait_for_delivery(&delivery, "state = 'success'");
}

#[test]
#[ignore = "part of make soak"]
fn soak_eighty_thousand_endpoints_in_a_quarter_of_a_gigabyte() {
    const ENDPOINTS: usize = 80_000;
    let fx = Fixture { receiver: Receiver::plain_http(), ..Fixture::new() };
    fx.receiver.stop_recording();
    fx.db.call("hold_all()");
    add_crowd(&fx, ENDPOINTS, "max_concurrency => 64");
    emit_to_crowd(&fx, 3, 400);
    let worker = Worker::of(&fx.db);
    worker.limit("data", 256 << 20);
    fx.db.call("release_all()");

    let mut peak_kb = 0;
    wait_within(Duration::from_secs(300), "every request", || {
        peak_kb = worker.usage().expect("the first worker").memory_kb.max(peak_kb);
        (fx.receiver.request_count() == 3 * ENDPOINTS).then_some(())
    });
    println!("peak {peak_kb} kB");
    assert!(peak_kb < 128 << 10, "{peak_kb} kB");
    let counted = "SELECT sum(successes) FROM webhooks_internal.endpoint_state";
    fx.db.wait_within(Duration::from_secs(120), counted, &(3 * ENDPOINTS).to_string());
    assert!(!fx.cluster.log().contains("worker failed"));
}
