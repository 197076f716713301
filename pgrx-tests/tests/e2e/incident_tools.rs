//! `hold`, `release`, `cancel`, `retry_now`, `recover` and `replay(use_current)`.

use webhooks_e2e::{Fixture, Reply, Request};

const PROGRESS: &str = "SELECT state, attempts, count(*) FROM webhooks.deliveries WHERE endpoint = 'crm'
    GROUP BY 1, 2 ORDER BY 1, 2";

#[test]
fn a_hold_stops_every_request_that_has_not_started_until_release() {
    let fx = Fixture::with_endpoint("other");
    fx.endpoint_with("crm", "max_concurrency => 1");
    let gate = fx.receiver.hold_replies("/crm", Reply::ok());
    fx.db.emit_many("order.paid", 5);
    fx.receiver.wait_for_path("/crm", 1);
    fx.db.call("hold(' crm ')");
    gate.open();
    fx.db.wait_for(PROGRESS, "pending|0|4\nsuccess|1|1");

    fx.cluster.restart();
    fx.db.call("retry_now(endpoint => 'crm')");
    fx.emit_and_wait("endpoint = 'other' AND state = 'success'");
    assert_eq!(fx.receiver.requests_to("/crm").len(), 1);
    assert_eq!(fx.db.value("SELECT state, held FROM webhooks.endpoints WHERE id = 'crm'"), "active|t");

    fx.db.call("release('crm')");
    fx.db.wait_for(PROGRESS, "success|1|6");
}

#[test]
fn release_all_sends_or_cancels_the_backlog_and_leaves_an_endpoints_own_hold() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.call("hold_all()");
    fx.db.emit_many("order.paid", 3);
    fx.db.error("SELECT webhooks.release_all('drop')").assert_column("backlog");
    fx.db.call("release_all(' Cancel ')");
    assert_eq!(fx.db.value(PROGRESS), "failed|0|3");

    fx.endpoint("other");
    fx.db.execute("SELECT webhooks.hold_all(), webhooks.hold('crm')");
    let event = fx.db.emit("order.paid", "{}");
    fx.db.call("release_all()");
    fx.db.wait_for_delivery(&event, "endpoint = 'other' AND state = 'success'");
    assert!(fx.receiver.requests_to("/crm").is_empty());
}

#[test]
fn retry_now_and_cancel_take_one_delivery_or_one_endpoints() {
    let fx = Fixture::with_endpoint("crm");
    fx.endpoint("other");
    fx.receiver.reply("", Reply::status(503));
    fx.db.emit_many("order.paid", 3);
    fx.db.wait_for("SELECT count(*) FROM webhooks.deliveries WHERE attempts = 1", "6");
    let one = fx.db.value("SELECT id FROM webhooks.history('crm', max_rows => 1)");

    assert_eq!(fx.db.retry_now(&format!(" {}\r\n", one.to_uppercase())), 1);
    fx.db.wait_for(PROGRESS, "pending|1|2\npending|2|1");
    assert_eq!(fx.db.int(&format!("SELECT webhooks.cancel('{one}')")), 1);
    assert_eq!(fx.db.value(&format!("SELECT webhooks.cancel('{one}'), webhooks.retry_now('{one}')")), "0|0");
    assert_eq!(fx.db.int("SELECT webhooks.retry_now(endpoint => 'crm')"), 2);
    fx.db.wait_for(PROGRESS, "failed|2|1\npending|2|2");
    assert_eq!(fx.db.int("SELECT webhooks.cancel(endpoint => 'crm')"), 2);

    assert_eq!(
        fx.db.count("webhooks.history('crm') WHERE error ~ 'cancelled' AND http_status = 503 AND replayable"),
        3
    );
    assert_eq!(fx.db.count("webhooks.history('other') WHERE state = 'pending' AND attempts = 1"), 3);
}

#[test]
fn a_request_cancelled_in_flight_is_logged_and_not_retried() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "max_concurrency => 1");
    let gate = fx.receiver.hold_replies("/crm", Reply::status(503));
    fx.db.emit_many("order.paid", 4);
    fx.receiver.wait_for(1);
    assert_eq!(fx.db.int("SELECT webhooks.cancel(endpoint => 'crm')"), 4);
    gate.open();
    fx.db.wait_for(PROGRESS, "failed|0|3\nfailed|1|1");
    assert_eq!(fx.db.value("SELECT attempt, http_status FROM webhooks.attempts"), "1|503");

    fx.emit_and_wait("attempts = 1");
    assert_eq!(fx.receiver.request_count(), 2);
}

#[test]
fn a_null_or_another_accounts_name_changes_nothing() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply("", Reply::status(503));
    let (_, delivery) = fx.emit_and_wait("attempts = 1");
    let refused = |call: &str, sqlstate, parameter| {
        fx.db.error(&format!("SELECT webhooks.{call}")).assert_sqlstate(sqlstate).assert_column(parameter);
    };
    for tool in ["cancel", "retry_now"] {
        refused(&format!("{tool}()"), "22004", "delivery_id");
        refused(&format!("{tool}('{delivery}', 'crm')"), "22023", "delivery_id");
        refused(&format!("{tool}('{delivery}', account => 'acme')"), "42704", "delivery_id");
    }
    for start in ["cancel(", "retry_now(", "hold(", "release(", "recover(since => now(), "] {
        refused(&format!("{start}endpoint => 'crm', account => NULL)"), "22004", "account");
        refused(&format!("{start}endpoint => 'crm', account => 'acme')"), "42704", "endpoint");
    }
    refused("hold(NULL)", "22004", "endpoint");
    refused("recover('crm', NULL)", "22004", "since");
    refused("recover('crm', now(), NULL)", "22004", "until");
    refused("recover('crm', now(), dry_run => NULL)", "22004", "dry_run");
    refused("recover('crm', now(), now() - interval '1 s')", "22023", "until");
    refused(&format!("replay('{delivery}', NULL)"), "22004", "use_current");
    assert_eq!(fx.db.value(PROGRESS), "pending|1|1");
}

#[test]
fn use_current_replays_to_the_present_url_and_headers() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", r#"headers => '{"X-Token": "old"}'"#);
    let (_, source) = fx.emit_and_wait("state = 'success'");
    let url = fx.receiver.url("/moved");
    fx.db.call(&format!(r#"update_endpoint('crm', '{url}', headers => '{{"X-Token": "new"}}')"#));

    for (use_current, path, token) in [(false, "/crm", "old"), (true, "/moved", "new")] {
        let replay = fx.db.call(&format!("replay('{source}', use_current => {use_current})"));
        fx.db.wait_for_delivery(&replay, "state = 'success'");
        let requests = fx.receiver.requests();
        let last = requests.last().unwrap();
        assert_eq!((last.path(), last.header("X-Token"), &last.body), (path, Some(token), &requests[0].body));
    }
}

#[test]
fn recover_queues_what_failed_or_was_missed_and_nothing_else() {
    let fx = Fixture::new();
    let emit = |status: u16, options: &str| fx.db.call(&format!("emit('order.paid', '{status}', {options})"));
    let wanted = r#"labels => '{"shop": "a"}'"#;
    emit(200, wanted);
    fx.endpoint_with("crm", r#"events => '{Order.*}', filter => '{"shop": ["a"]}'"#);
    fx.receiver.reply_with("/crm", |request| Reply::status(request.data().as_u64().unwrap() as u16));
    let failed = emit(400, wanted);
    emit(200, wanted);
    fx.db.wait_until_drained();

    fx.db.call("disable_endpoint('crm')");
    let missed = emit(200, wanted);
    emit(200, r#"labels => '{"shop": "b"}'"#);
    emit(200, &format!("'acme', {wanted}"));
    fx.db.call(&format!("emit('user.created', '200', {wanted})"));
    let recover = |options: &str| format!("SELECT webhooks.recover('crm', {options})");
    assert_eq!(fx.db.int(&recover("'-infinity', dry_run => true")), 2);
    fx.db.error(&recover("'-infinity'")).assert_sqlstate("55000").assert_has_hint();

    fx.db.call("enable_endpoint('crm')");
    fx.db.wait_for_delivery(&emit(503, wanted), "attempts = 1");
    let missed_at = format!("(SELECT created_at FROM webhooks.events WHERE id = '{missed}')");
    for options in [&missed_at, &format!("'-infinity', {missed_at}"), "'-infinity', include_missed => false"] {
        assert_eq!(fx.db.int(&recover(&format!("{options}, dry_run => true"))), 1, "{options}");
    }
    assert_eq!(fx.db.count("webhooks.deliveries"), 3);

    fx.db.call(&format!("update_endpoint('crm', '{}')", fx.receiver.url("/moved")));
    assert_eq!(fx.db.int(&recover("'-infinity'")), 2);
    let mut resent: Vec<_> = fx.receiver.wait_for_path("/moved", 2).iter().map(Request::event_id).collect();
    resent.sort();
    assert_eq!(resent, [failed, missed]);
    assert_eq!(fx.db.int(&recover("'-infinity'")), 0);
}

#[test]
fn racing_recoveries_queue_each_event_once() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "active => false");
    fx.db.emit_many("order.paid", 10);
    fx.db.call("enable_endpoint('crm')");

    let (winner, recover) = (fx.cluster.connect(), "SELECT webhooks.recover('crm', '-infinity')");
    assert_eq!(winner.int(&format!("BEGIN; {recover}")), 10);
    assert_eq!(winner.race("COMMIT", || fx.db.int(recover)), 0);
    fx.db.wait_for(PROGRESS, "success|1|10");
}

#[test]
fn a_request_cancelled_in_flight_that_succeeds_reads_success() {
    let fx = Fixture::with_endpoint("crm");
    let gate = fx.receiver.hold_replies("/crm", Reply::status(204));
    fx.db.emit("order.paid", "{}");
    fx.receiver.wait_for(1);
    assert_eq!(fx.db.int("SELECT webhooks.cancel(endpoint => 'crm')"), 1);
    gate.open();
    fx.db.wait_for("SELECT state, attempts, http_status, error FROM webhooks.deliveries", "success|1|204|NULL");
    assert_eq!(fx.db.value("SELECT attempt, success FROM webhooks.attempts"), "1|t");
    assert_eq!(fx.db.call("recover('crm', '-infinity')"), "0");
}

#[test]
fn apply_to_pending_moves_retries_and_replays_in_their_order() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", r#"ordered => true, headers => '{"X-Token": "expired"}'"#);
    fx.receiver.reply_in_turn("/crm", [Reply::ok(), Reply::status(503)]);
    let (replayed, source) = fx.emit_and_wait("state = 'success'");
    let (retried, _) = fx.emit_and_wait("attempts = 1");
    fx.db.replay(&source);
    let waiting = fx.db.emit("order.paid", "{}");

    let (mover, url) = (fx.cluster.connect(), fx.receiver.url("/moved"));
    mover.call(&format!(r#"update_endpoint('crm', '{url}', headers => '{{"X-Token": "fresh"}}')"#));
    mover.execute("BEGIN; SELECT webhooks.update_endpoint('crm', apply_to_pending => true)");
    fx.db.call("emit('order.paid', '{}', account => 'acme')");
    mover.execute("SELECT webhooks.retry_now(endpoint => 'crm'); COMMIT");
    let moved = fx.receiver.wait_for_path("/moved", 3);
    assert_eq!(moved.iter().map(Request::event_id).collect::<Vec<_>>(), [retried, replayed, waiting]);
    assert!(moved.iter().all(|request| request.header("X-Token") == Some("fresh")));
    fx.db.wait_for(PROGRESS, "success|1|3\nsuccess|2|1");
    assert_eq!(fx.db.count("webhooks.deliveries WHERE url LIKE '%/crm'"), 1);
}

/// Both calls are stopped at the middle one of three deliveries. Had they come from opposite ends, they would deadlock.
#[test]
fn calls_on_one_backlog_never_deadlock() {
    let fx = Fixture::with_endpoint("crm");
    let [first, second] = [(); 2].map(|()| fx.cluster.connect());
    let waiting = |count| fx.db.wait_for("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'", count);
    let moved = format!("update_endpoint('crm', '{}' || random(), apply_to_pending => true)", fx.receiver.url("/"));
    for by_event in ["erase('ada')", "retract(subject => 'ada')"] {
        for by_endpoint in
            ["cancel(endpoint => 'crm')", "retry_now(endpoint => 'crm')", "release_all('cancel')", &moved]
        {
            // Due times run against the ids, as those of retries can.
            fx.db.execute(
                "SELECT webhooks.hold('crm'), webhooks.emit('order.paid', '{}', subject => 'ada') FROM generate_series(1, 3);
                 UPDATE webhooks_internal.queue SET attempts = 1, due_at = now() + '1 h' + (now() - created_at)",
            );
            let blocker = fx.cluster.connect();
            blocker.execute("BEGIN; SELECT FROM webhooks_internal.queue WHERE id = (SELECT id FROM webhooks_internal.queue ORDER BY id OFFSET 1 LIMIT 1) FOR UPDATE");
            std::thread::scope(|scope| {
                // Moved in, so that a failure here lets the calls end.
                let blocker = blocker;
                scope.spawn(|| first.call(by_event));
                waiting("1");
                scope.spawn(|| second.call(by_endpoint));
                waiting("2");
                blocker.execute("COMMIT");
            });
            assert_eq!(fx.db.count("webhooks.deliveries WHERE state = 'pending'"), 0);
        }
    }
}
