//! Which outcomes are retried, when, and how often.

use std::time::{Duration, Instant};

use webhooks_e2e::{Fixture, Reply, assert_took, process};

#[test]
fn seven_attempts_climb_the_ladder_and_then_the_delivery_is_dead() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply("/crm", Reply::status(503).body("down"));
    let (_, delivery) = fx.emit_and_wait("attempts = 1");

    for (attempt, minutes) in (1..).zip([1.0, 5.0, 30.0, 120.0, 720.0, 1440.0]) {
        fx.db.wait_for_delivery(&delivery, &format!("attempts = {attempt} AND state = 'pending'"));
        assert_eq!(fx.db.retry_wait(&delivery), minutes * 60.0);
        assert_eq!(fx.receiver.request_count(), attempt);
        assert_eq!(fx.db.retry_now(&delivery), 1);
    }

    let dead = "state = 'dead' AND attempts = 7 AND next_retry_at IS NULL AND finished_at IS NOT NULL";
    fx.db.wait_for_delivery(&delivery, dead);
    assert_eq!(fx.db.retry_now(&delivery), 0);
    assert_eq!(fx.receiver.request_count(), 7);
    let logged = fx.db.lines(
        "SELECT attempt, success, http_status, error ~ '503', response_excerpt
         FROM webhooks.attempts ORDER BY attempted_at",
    );
    let expected: Vec<_> = (1..=7).map(|attempt| format!("{attempt}|f|503|t|down")).collect();
    assert_eq!(logged, expected);
}

#[test]
fn the_status_decides_between_success_retry_and_final_failure() {
    let fx = Fixture::new();
    fx.receiver.reply_with("", |request| Reply::redirect(request.path()[1..].parse().unwrap(), "/200"));
    let outcomes: [(&str, &[u16]); 3] = [
        ("success", &[200, 201, 202, 204, 299]),
        ("pending", &[408, 429, 500, 502, 503, 599]),
        ("failed", &[301, 304, 307, 400, 401, 404, 410, 422]),
    ];
    let cases = outcomes.iter().flat_map(|(state, all)| all.iter().map(move |status| (status, state)));
    for (status, _) in cases.clone() {
        fx.endpoint(&status.to_string());
    }
    let event = fx.db.emit("order.paid", "{}");

    for (status, state) in cases.clone() {
        let outcome = format!("http_status = {status} AND state = '{state}' AND attempts = 1");
        fx.db.wait_for_delivery(&event, &format!("endpoint = '{status}' AND {outcome}"));
    }
    assert_eq!(fx.receiver.request_count(), cases.count());
}

#[test]
fn network_and_protocol_errors_are_retried() {
    let fx = Fixture::with_endpoint("closed");
    fx.receiver.reply("/closed", Reply::close());
    fx.endpoint("garbage");
    fx.receiver.reply("/garbage", Reply::raw("not HTTP\r\n\r\n"));
    fx.db.create_endpoint("refused", &format!("https://localhost:{}/", process::free_port()), "");
    fx.db.emit("order.paid", "{}");

    fx.db.wait_for(
        "SELECT count(*) FROM webhooks.deliveries WHERE state = 'pending' AND attempts = 1
         AND http_status IS NULL AND error <> '' AND next_retry_at > now()",
        "3",
    );
}

#[test]
fn silence_times_out_after_fifteen_seconds_and_the_delay_counts_from_then() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply("/crm", Reply::hang());
    let emitted = Instant::now();
    let (_, delivery) = fx.emit_and_wait("attempts = 1 AND error ~ 'timed out after 15s' AND duration_ms >= 14900");
    assert_took(emitted.elapsed(), Duration::from_secs(15));
    assert_eq!(fx.db.retry_wait(&delivery), 60.0);
}

#[test]
fn a_retry_goes_out_by_itself_when_it_is_due_and_not_before() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "retry_delays => '{1 s, 2 s}'");
    fx.receiver.reply_in_turn("/crm", [Reply::status(500), Reply::status(429), Reply::ok()]);
    fx.emit_and_wait("state = 'success' AND attempts = 3 AND error IS NULL");

    let requests = fx.receiver.requests();
    for (pair, seconds) in requests.windows(2).zip([1, 2]) {
        assert_took(pair[1].arrived - pair[0].arrived, Duration::from_secs(seconds));
    }
}

#[test]
fn an_attempt_records_its_time_duration_and_at_most_1024_bytes_of_the_answer() {
    let fx = Fixture::with_endpoint("crm");
    let slow = Reply::status(400).body("e".repeat(5000)).delay(Duration::from_millis(300));
    fx.receiver.reply("/crm", slow);
    let (event, delivery) = fx.emit_and_wait("state = 'failed'");

    let attempt = fx.db.value(
        "SELECT delivery_id, a.event_id, a.account, endpoint, attempt, success, http_status,
                duration_ms BETWEEN 300 AND 15000, attempted_at BETWEEN e.created_at AND now(),
                response_excerpt = repeat('e', 1024)
         FROM webhooks.attempts a, webhooks.events e",
    );
    assert_eq!(attempt, format!("{delivery}|{event}|default|crm|1|f|400|t|t|t"));
}

#[test]
fn a_restart_keeps_the_retry_schedule_and_the_attempt_count() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "retry_delays => '{0,1 hour,2 hours}'");
    fx.receiver.reply("/crm", Reply::status(503));
    let (_, delivery) = fx.emit_and_wait("attempts = 2");
    let schedule = format!("SELECT attempts, next_retry_at FROM webhooks.deliveries WHERE id = '{delivery}'");
    let before = fx.db.value(&schedule);

    fx.cluster.restart();
    fx.cluster.crash_and_recover();
    fx.emit_and_wait("attempts = 2");
    assert_eq!(fx.db.value(&schedule), before);
    fx.db.retry_now(&delivery);
    fx.db.wait_for_delivery(&delivery, "attempts = 3 AND next_retry_at > now() + '119 minutes'");
}
