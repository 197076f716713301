//! Batches: several events in one signed request, each with its own delivery.

use std::collections::BTreeSet;
use webhooks_e2e::{Fixture, Reply, Request, Scheme};

fn batching(options: &str) -> Fixture {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "retry_delays => '{50 ms}', jitter => 0.5, pause_after => 2");
    fx.db.call(&format!("update_endpoint('crm', {options})"));
    fx
}

fn emit(fx: &Fixture, from: i64, to: i64) {
    fx.db.execute(&format!(
        "SELECT webhooks.emit('order.paid', n::text, subject => 'order:' || n % 2) FROM generate_series({from}, {to}) n"
    ));
}

fn numbers(request: &Request) -> Vec<i64> {
    request.json().as_array().expect("an array").iter().map(|event| event["data"].as_i64().unwrap()).collect()
}

fn batch_id(request: &Request) -> &str {
    request.header("X-Webhook-Event-Id").filter(|id| id.starts_with("bat_")).expect("a batch's id")
}

fn sizes(fx: &Fixture) -> Vec<usize> {
    let mut sizes =
        Vec::from_iter(fx.receiver.requests().iter().map(|request| request.json().as_array().unwrap().len()));
    sizes.sort_unstable();
    sizes
}

#[test]
fn a_backlog_goes_in_full_signed_batches_and_each_event_has_its_history() {
    let fx = batching("batch_size => 100");
    emit(&fx, 1, 250);
    fx.db.wait_until_drained();

    assert_eq!(sizes(&fx), [50, 100, 100]);
    let requests = fx.receiver.requests();
    assert!(requests.iter().all(|request| Scheme::DEFAULT.verifies(request, &fx.secret)));
    assert_eq!(BTreeSet::from_iter(requests.iter().flat_map(numbers)), BTreeSet::from_iter(1..=250));
    assert_eq!(BTreeSet::from_iter(requests.iter().map(batch_id)).len(), 3);
    assert_eq!(fx.db.count("webhooks.deliveries WHERE state = 'success' AND attempts = 1"), 250);
}

#[test]
fn a_part_batch_waits_until_it_is_full_or_its_time_is_up() {
    let fx = batching("batch_size => 10, batch_wait => '5 min'");
    fx.endpoint("witness");
    emit(&fx, 1, 4);
    fx.receiver.wait_for_path("/witness", 4);
    assert_eq!(fx.db.value("SELECT waiting_on FROM webhooks.endpoint_stats WHERE endpoint = 'crm'"), "batch");
    emit(&fx, 5, 13);
    assert_eq!(numbers(&fx.receiver.wait_for_path("/crm", 1)[0]), Vec::from_iter(1..=10));

    fx.db.call("update_endpoint('crm', batch_wait => '300 ms')");
    assert_eq!(numbers(&fx.receiver.wait_for_path("/crm", 2)[1]), [11, 12, 13]);
    fx.db.wait_until_drained();
    assert!(fx.db.is_true("SELECT bool_and(took > '290 ms') FROM (SELECT finished_at - created_at AS took FROM webhooks.deliveries WHERE endpoint = 'crm' ORDER BY id DESC LIMIT 3) last"));
}

#[test]
fn a_failed_batch_is_retried_whole_and_counts_once_towards_a_pause() {
    let fx = batching("batch_size => 20");
    fx.receiver.reply_in_turn("/crm", [Reply::status(503), Reply::ok()]);
    emit(&fx, 1, 20);
    fx.db.wait_until_drained();

    let [first, second] = &fx.receiver.requests()[..] else { panic!("{:?}", sizes(&fx)) };
    assert_eq!((batch_id(first), first.text()), (batch_id(second), second.text()));
    assert_eq!(fx.db.count("webhooks.deliveries WHERE state = 'success' AND attempts = 2"), 20);
}

#[test]
fn a_rejected_batch_is_halved_until_the_bad_event_fails_alone() {
    for (status, ordered) in [(400, false), (413, true), (422, false)] {
        let fx = batching(&format!("batch_size => 16, ordered => {ordered}"));
        fx.receiver
            .reply_with("/crm", move |request| Reply::status(if numbers(request).contains(&7) { status } else { 200 }));
        emit(&fx, 1, 16);
        fx.db.wait_until_drained();
        let outcomes =
            fx.db.lines("SELECT state, attempts, count(*) FROM webhooks.deliveries GROUP BY 1, 2 ORDER BY 1");
        assert_eq!(outcomes, ["failed|1|1", "success|1|15"], "{status}");
    }
}

#[test]
fn halving_carries_on_under_a_new_worker_and_within_the_rate_limit() {
    let fx = batching("batch_size => 16, rate_limit => 0.1");
    fx.receiver.reply_in_turn("/crm", [Reply::status(413), Reply::ok()]);
    emit(&fx, 1, 16);
    fx.db.wait_until("SELECT last_error LIKE '%413%' FROM webhooks.endpoint_stats");
    fx.db.terminate_worker();
    fx.db.wait_for_a_read(&fx.cluster.connect());
    assert_eq!(sizes(&fx), [16]);

    fx.db.call("update_endpoint('crm', rate_limit => 0)");
    fx.db.wait_until_drained();
    assert_eq!(sizes(&fx), [8, 8, 16]);
}

#[test]
fn order_holds_through_failures() {
    let fx = batching("batch_size => 25, ordered => true, max_concurrency => 4");
    fx.db.call("define_profile('crm', pause_after => 0, retry_delays => '{20 ms, 20 ms, 20 ms}')");
    fx.receiver.reply_in_turn("/crm", [Reply::status(503), Reply::ok(), Reply::status(503), Reply::ok()]);
    emit(&fx, 1, 400);
    fx.db.wait_until_drained();

    let requests = fx.receiver.requests();
    let accepted = requests.iter().enumerate().filter(|(turn, _)| ![0, 2].contains(turn));
    let (even, odd): (Vec<_>, Vec<_>) = accepted.flat_map(|(_, request)| numbers(request)).partition(|n| n % 2 == 0);
    assert!(even.is_sorted() && odd.is_sorted() && even.len() + odd.len() == 400, "{even:?} {odd:?}");
    assert!(requests.len() < 60, "{}", requests.len());
}

#[test]
fn a_body_stays_under_a_megabyte_unless_one_event_is_larger() {
    let fx = batching("batch_size => 100");
    fx.db.execute(
        "SELECT webhooks.emit('a.b', to_json(repeat('x', n))) FROM unnest('{400000,400000,400000,2000000,5}'::int[]) n",
    );
    fx.db.wait_until_drained();
    for request in fx.receiver.requests() {
        assert!(request.text().len() <= 1 << 20 || request.json().as_array().unwrap().len() == 1);
    }
    assert_eq!(sizes(&fx).iter().sum::<usize>(), 5);
}

#[test]
fn a_delivery_keeps_whether_it_is_an_array_and_so_do_tests_and_replays() {
    let fx = batching("ordered => true");
    fx.db.call("hold('crm')");
    emit(&fx, 1, 4);
    fx.db.call("update_endpoint('crm', batch_size => 10)");
    emit(&fx, 5, 8);
    fx.db.call("release('crm')");
    fx.db.wait_until_drained();
    let (arrays, singles): (Vec<_>, Vec<_>) =
        fx.receiver.requests().into_iter().partition(|request| request.json().is_array());
    assert_eq!((singles.len(), arrays.iter().flat_map(numbers).count()), (4, 4));

    fx.db.call("test_endpoint('crm')");
    assert_eq!(fx.last_request("crm").json()[0]["type"], "webhook.test");
    fx.db.call("update_endpoint('crm', batch_size => 0)");
    fx.db.execute("SELECT webhooks.replay(max(id)) FROM webhooks.deliveries WHERE livemode");
    fx.db.wait_until_drained();
    assert_eq!(numbers(&fx.last_request("crm")), [8]);
    assert_eq!(fx.next_request("crm").event_type(), "order.paid");
}

#[test]
fn settings_that_cannot_be_batched_are_refused() {
    let fx = batching("batch_size => 10");
    fx.db.call("define_profile('bare', envelope => false)");
    for (call, parameter, rule) in [
        ("update_endpoint('crm', batch_size => 1)", "batch_size", "between 2 and 1000"),
        ("update_endpoint('crm', batch_size => 100000)", "batch_size", "between 2 and 1000"),
        ("update_endpoint('crm', batch_wait => '6 min')", "batch_wait", "5 minutes"),
        ("update_endpoint('crm', batch_size => 0, batch_wait => '1 s')", "batch_wait", "batch_size"),
        ("update_endpoint('crm', template => '{}')", "template", "batch"),
        ("update_endpoint('crm', profile => 'bare')", "profile", "envelope"),
        ("define_profile('crm', envelope => false)", "envelope", "batches"),
    ] {
        fx.db.assert_refuses(call, parameter, rule);
    }
}
