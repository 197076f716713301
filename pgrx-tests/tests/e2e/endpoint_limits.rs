//! `rate_limit`, `max_concurrency`, and backing off from a receiver that struggles.

use std::time::{Duration, Instant};

use webhooks_e2e::{Fixture, Gate, Reply};

/// With a second endpoint, which gets only the events that `settle` emits.
fn fixture(options: &str) -> Fixture {
    let fx = Fixture::new();
    fx.db.call("define_profile('impatient', timeout => '2 s')");
    fx.endpoint_with("crm", &format!("events => '{{order.*}}', {options}"));
    fx.endpoint_with("sentinel", "events => '{sentinel}'");
    fx
}

fn settle(fx: &Fixture) {
    fx.db.wait_for_delivery(&fx.db.emit("sentinel", "{}"), "state = 'success'");
}

/// Offers more than enough, and checks that the endpoint is sent exactly this many at once.
#[track_caller]
fn assert_concurrency(fx: &Fixture, expected: usize) {
    let before = fx.receiver.requests_to("/crm").len();
    let gate = fx.receiver.hold_replies("/crm", Reply::status(400));
    fx.db.emit_many("order.probe", expected + 5);
    fx.receiver.wait_for_path("/crm", before + expected);
    settle(fx);
    assert_eq!(fx.receiver.requests_to("/crm").len() - before, expected);
    gate.open();
    wait_until_attempted(fx);
}

fn send(fx: &Fixture, count: usize, reply: Reply) {
    fx.receiver.reply("/crm", reply);
    fx.db.emit_many("order.paid", count);
    wait_until_attempted(fx);
}

fn wait_until_attempted(fx: &Fixture) {
    fx.db.wait_for("SELECT count(*) FROM webhooks.deliveries WHERE attempts = 0", "0");
}

#[test]
fn concurrency_grows_to_the_endpoints_limit_and_follows_a_change_of_it() {
    let fx = fixture("max_concurrency => 10");
    assert_concurrency(&fx, 4);
    send(&fx, 30, Reply::ok());
    assert_concurrency(&fx, 10);
    fx.db.call("update_endpoint('crm', max_concurrency => 2)");
    assert_concurrency(&fx, 2);
}

#[test]
fn a_sign_of_overload_halves_concurrency_until_the_receiver_recovers() {
    let fx = fixture("max_concurrency => 8");
    send(&fx, 10, Reply::ok());
    for status in [429, 502, 504] {
        send(&fx, 1, Reply::status(status));
        assert_concurrency(&fx, 4);
        send(&fx, 40, Reply::ok());
        assert_concurrency(&fx, 8);
    }
}

#[test]
fn a_timeout_leaves_one_request_at_a_time_until_the_receiver_recovers() {
    let fx = fixture("max_concurrency => 4, profile => 'impatient'");
    send(&fx, 1, Reply::hang());
    fx.db.call("update_endpoint('crm', profile => 'default')");
    assert_concurrency(&fx, 1);
    send(&fx, 30, Reply::ok());
    assert_concurrency(&fx, 4);
}

#[test]
fn the_databases_limit_bounds_all_endpoints_together() {
    let fx = Fixture::with_settings(&[("webhooks.max_concurrency", "3")]);
    (0..4).for_each(|number| fx.endpoint(&format!("crm{number}")));
    let gate = Gate::default();
    fx.receiver.reply("", Reply::ok().after(&gate).delay(Duration::from_millis(5)));
    fx.db.emit_many("order.paid", 10);
    fx.receiver.wait_for(3);
    gate.open();
    fx.db.wait_until_drained();
    assert_eq!(fx.receiver.peak_in_flight(), 3);
}

#[test]
fn a_rate_limit_spaces_requests_and_the_wait_uses_no_attempt_or_timeout() {
    let fx = fixture("rate_limit => 10, profile => 'impatient'");
    let emitted = Instant::now();
    fx.db.emit_many("order.paid", 25);
    fx.db.wait_until_drained();

    for (earlier, request) in fx.receiver.requests().iter().enumerate() {
        assert!(request.arrived - emitted >= Duration::from_millis(100) * earlier as u32, "request {earlier}");
    }
    assert_eq!(fx.db.count("webhooks.deliveries WHERE state = 'success' AND attempts = 1"), 25);
}

#[test]
fn a_rate_limit_delays_no_other_endpoint_and_zero_lifts_it() {
    let fx = fixture("rate_limit => 0.5");
    fx.db.emit_many("order.paid", 100);
    fx.receiver.wait_for(1);
    settle(&fx);
    let stats = "SELECT pending > 80, waiting_on FROM webhooks.endpoint_stats WHERE endpoint = 'crm'";
    assert_eq!(fx.db.value(stats), "t|rate limit");

    fx.db.call("update_endpoint('crm', rate_limit => 0)");
    fx.db.wait_until_drained();
}

#[test]
fn limits_out_of_range_are_refused() {
    let fx = fixture("max_concurrency => 3, rate_limit => 7");
    for (parameter, value) in
        [("max_concurrency", "0"), ("rate_limit", "-1"), ("rate_limit", "'NaN'"), ("rate_limit", "'Infinity'")]
    {
        let update = format!("SELECT webhooks.update_endpoint('crm', {parameter} => {value})");
        fx.db.error(&update).assert_sqlstate("22023").assert_column(parameter);
    }
    assert_eq!(fx.db.value("SELECT max_concurrency, rate_limit FROM webhooks.endpoints WHERE id = 'crm'"), "3|7");
}
