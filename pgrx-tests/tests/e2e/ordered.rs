//! An `ordered` endpoint gets one delivery at a time for each subject, in `emit` order.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use webhooks_e2e::{Db, Fixture, Gate, Reply, Request};

fn ordered_fixture() -> Fixture {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "ordered => true");
    fx
}

/// Emits the numbers in turn. `subject` is a SQL expression, which may use the number `n`.
fn emit(db: &Db, subject: &str, numbers: RangeInclusive<u64>) -> Vec<String> {
    db.lines(&format!(
        "SELECT webhooks.emit('order.changed', json_build_object('subject', s, 'n', n), subject => s)
         FROM generate_series({}, {}) n, CAST({subject} AS text) s ORDER BY n",
        numbers.start(),
        numbers.end()
    ))
}

fn label(request: &Request) -> (String, u64) {
    let data = request.data();
    (data["subject"].as_str().unwrap_or_default().into(), data["n"].as_u64().unwrap())
}

/// The numbers that have arrived, by subject.
fn arrivals(fx: &Fixture) -> BTreeMap<String, Vec<u64>> {
    let mut arrivals = BTreeMap::<_, Vec<_>>::new();
    for (subject, number) in fx.receiver.requests().iter().map(label) {
        arrivals.entry(subject).or_default().push(number);
    }
    arrivals
}

fn answer_subject(fx: &Fixture, subject: &'static str, reply: Reply) {
    fx.receiver
        .reply_with("/crm", move |request| if label(request).0 == subject { reply.clone() } else { Reply::ok() });
}

/// Once another subject's later event is through, whatever could go has gone.
fn send_sentinel(fx: &Fixture) {
    fx.db.wait_for_delivery(&emit(&fx.db, "'sentinel'", 0..=0)[0], "state = 'success'");
}

#[test]
fn a_retry_holds_back_its_subject_across_restarts_while_others_flow() {
    let fx = ordered_fixture();
    answer_subject(&fx, "stuck", Reply::status(503));
    let events = emit(&fx.db, "'stuck'", 1..=3);
    let head = fx.db.wait_for_delivery(&events[0], "attempts = 1");
    send_sentinel(&fx);
    assert_eq!(fx.db.value("SELECT pending, waiting_on FROM webhooks.endpoint_stats"), "3|order");

    fx.cluster.restart();
    emit(&fx.db, "'stuck'", 4..=4);
    fx.db.retry_now(&fx.db.wait_for_delivery(&events[1], "attempts = 0"));
    send_sentinel(&fx);
    assert_eq!(arrivals(&fx)["stuck"], [1]);

    fx.receiver.reply("/crm", Reply::ok());
    fx.db.retry_now(&head);
    fx.db.wait_until_drained();
    assert_eq!(arrivals(&fx)["stuck"], [1, 1, 2, 3, 4]);
}

#[test]
fn order_survives_failures_crashes_and_a_terminated_worker() {
    const EVENTS: usize = 400;
    let fx = Fixture::new();
    fx.db.execute("SELECT webhooks.define_profile('eager', retry_delays => array_fill(interval '5 ms', '{20}'))");
    fx.endpoint_with("crm", "ordered => true, profile => 'eager'");
    let turn = AtomicUsize::new(0);
    let gates = [Gate::default(), Gate::default(), Gate::default()];
    let stages = gates.clone();
    fx.receiver.reply_with("/crm", move |_| {
        let turn = turn.fetch_add(1, SeqCst) + 1;
        let reply = Reply::status(if turn.is_multiple_of(7) { 503 } else { 200 });
        // Each hundred waits for a mishap, so that every one of them finds requests in flight.
        match turn / 100 {
            stage @ 1..=3 => reply.after(&stages[stage - 1]),
            _ => reply,
        }
    });
    emit(&fx.db, "n % 5", 1..=EVENTS as u64);

    let terminate = "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
        WHERE backend_type LIKE 'webhooks%' AND datname = current_database()";
    let crash = || {
        fx.cluster.crash();
        fx.cluster.start();
    };
    let mishaps: [&dyn Fn(); 3] = [&crash, &|| fx.db.execute(terminate), &crash];
    for (stage, (mishap, gate)) in mishaps.iter().zip(&gates).enumerate() {
        fx.receiver.wait_for((stage + 1) * 100);
        mishap();
        gate.open();
    }
    fx.db.wait_until_drained();

    for (subject, mut numbers) in arrivals(&fx) {
        assert!(numbers.is_sorted(), "subject {subject} got {numbers:?}");
        numbers.dedup();
        assert_eq!(numbers.len(), EVENTS / 5);
    }
    assert_eq!(fx.db.count("webhooks.deliveries WHERE state = 'success'"), EVENTS as i64);
}

#[test]
fn events_with_no_subject_share_one_lane() {
    let fx = ordered_fixture();
    let gate = Gate::default();
    answer_subject(&fx, "", Reply::ok().after(&gate));
    emit(&fx.db, "NULL", 1..=20);
    fx.receiver.wait_for(1);
    send_sentinel(&fx);
    assert_eq!(arrivals(&fx)[""], [1]);

    gate.open();
    fx.db.wait_until_drained();
    assert_eq!(arrivals(&fx)[""], Vec::from_iter(1..=20));
}

#[test]
fn a_replayed_or_recovered_event_joins_at_the_back() {
    let fx = ordered_fixture();
    let gate = Gate::default();
    fx.receiver.reply_in_turn("/crm", [Reply::ok(), Reply::status(400), Reply::status(400), Reply::ok().after(&gate)]);
    let events = emit(&fx.db, "'a'", 1..=5);
    fx.receiver.wait_for(4);

    fx.db.replay(&fx.db.wait_for_delivery(&events[0], "state = 'success'"));
    assert_eq!(fx.db.int("SELECT webhooks.recover('crm', '-infinity')"), 2);
    gate.open();
    fx.db.wait_until_drained();
    assert_eq!(arrivals(&fx)["a"], [1, 2, 3, 4, 5, 1, 2, 3]);
}

#[test]
fn a_cancelled_or_dead_head_lets_the_next_go() {
    let fx = Fixture::new();
    fx.db.execute("SELECT webhooks.define_profile('twice', retry_delays => '{1h}')");
    fx.endpoint_with("crm", "ordered => true, profile => 'twice'");
    fx.receiver.reply_with("/crm", |request| Reply::status(if label(request).1 <= 2 { 503 } else { 200 }));
    let events = emit(&fx.db, "'a'", 1..=5);
    let cancel = |event, condition| {
        fx.db.execute(&format!("SELECT webhooks.cancel('{}')", fx.db.wait_for_delivery(event, condition)));
    };

    cancel(&events[3], "attempts = 0");
    cancel(&events[0], "attempts = 1");
    fx.db.retry_now(&fx.db.wait_for_delivery(&events[1], "attempts = 1"));
    fx.db.wait_until_drained();
    assert_eq!(arrivals(&fx)["a"], [1, 2, 2, 3, 5]);
}

#[test]
fn a_head_cancelled_in_flight_keeps_its_lane_until_it_is_answered() {
    let fx = ordered_fixture();
    let gate = Gate::default();
    answer_subject(&fx, "a", Reply::ok().after(&gate));
    let events = emit(&fx.db, "'a'", 1..=2);
    fx.receiver.wait_for(1);
    fx.db.execute(&format!("SELECT webhooks.cancel('{}')", fx.db.wait_for_delivery(&events[0], "true")));
    send_sentinel(&fx);
    assert_eq!(arrivals(&fx)["a"], [1]);

    gate.open();
    fx.db.wait_for_delivery(&events[1], "state = 'success'");
}

#[test]
fn an_event_that_commits_late_goes_before_those_emitted_after_its_commit() {
    let fx = ordered_fixture();
    let (first, crowd) = (Gate::default(), Gate::default());
    let gates = (first.clone(), crowd.clone());
    fx.receiver.reply_with("/crm", move |request| {
        Reply::ok().after(if label(request).0 == "a" { &gates.0 } else { &gates.1 })
    });
    // The crowd keeps the worker from reading as far as the late event.
    let slow = fx.cluster.connect();
    slow.execute("BEGIN");
    emit(&slow, "n", 1..=200);
    emit(&slow, "'a'", 2..=2);
    let early = emit(&fx.db, "'a'", 1..=1);
    fx.receiver.wait_for(1);
    slow.execute("COMMIT");
    emit(&fx.db, "'a'", 3..=3);

    first.open();
    fx.db.wait_for_delivery(&early[0], "state = 'success'");
    crowd.open();
    fx.db.wait_until_drained();
    assert_eq!(arrivals(&fx)["a"], [1, 2, 3]);
}

#[test]
fn a_long_tail_behind_a_stuck_subject_is_not_read_again_for_other_subjects() {
    const TAIL: u64 = 5000;
    let fx = ordered_fixture();
    answer_subject(&fx, "stuck", Reply::status(503));
    let events = emit(&fx.db, "'stuck'", 1..=TAIL);
    fx.db.wait_for_delivery(&events[0], "attempts = 1");
    for _ in 0..20 {
        send_sentinel(&fx);
    }
    assert_eq!(arrivals(&fx)["stuck"], [1]);

    // A clean stop writes out the worker's statistics.
    fx.cluster.restart();
    let rows_read = fx.db.int("SELECT idx_tup_read FROM pg_stat_all_indexes WHERE indexrelname = 'queue_by_due'");
    assert!((1..4 * TAIL as i64).contains(&rows_read), "{rows_read}");
}
