//! `erase` removes everything that is stored about a subject.

use webhooks_e2e::{Fixture, Reply};

fn emit_about(fx: &Fixture, subject: &str, options: &str) -> String {
    fx.db.call(&format!("emit('user.changed', '\"{subject}\"', subject => '{subject}'{options})"))
}

#[track_caller]
fn assert_no_trace(fx: &Fixture, texts: &[String]) {
    let dump = fx.cluster.dump(&[]);
    assert!(dump.contains("COPY webhooks_internal.attempt"));
    for text in texts {
        assert!(!dump.contains(text), "{text} is still in {dump}");
    }
}

#[test]
fn events_deliveries_attempts_and_keys_go_and_others_stay() {
    let fx = Fixture::with_endpoint("crm");
    fx.endpoint("down");
    fx.receiver.reply_with("", |request| {
        Reply::status(if request.path() == "/down" { 503 } else { 200 }).body(request.body.clone())
    });
    let events = [", idempotency_key => 'ada@example.com/1'", ""].map(|key| emit_about(&fx, "ada@example.com", key));
    emit_about(&fx, "bob@example.com", "");
    fx.db.wait_for("SELECT count(*) FROM webhooks.attempts", "6");
    fx.db.call(&format!("cancel('{}')", fx.db.wait_for_delivery(&events[0], "endpoint = 'down'")));
    fx.db.replay(&fx.db.wait_for_delivery(&events[0], "endpoint = 'crm'"));
    let mut traces = fx.db.lines("SELECT id FROM webhooks.deliveries WHERE subject = 'ada@example.com'");
    traces.extend(events.into_iter().chain(["ada@example.com".into()]));

    fx.db.error("SELECT webhooks.erase(NULL)").assert_sqlstate("22004").assert_column("subject");
    assert_eq!(fx.db.int("SELECT webhooks.erase('ada@example.com', 'acme')"), 0);
    assert_eq!(fx.db.int("SELECT webhooks.erase('ada@example.com')"), 2);
    assert_no_trace(&fx, &traces);
    assert_eq!(["events", "deliveries", "attempts"].map(|view| fx.db.count(&format!("webhooks.{view}"))), [1, 2, 2]);
}

#[test]
fn a_request_in_flight_leaves_no_record_and_those_behind_it_never_start() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "max_concurrency => 1");
    let eraser = fx.cluster.connect();
    for (status, commits_first) in [(200, true), (503, true), (200, false), (503, false)] {
        let sent = fx.receiver.request_count();
        let gate = fx.receiver.hold_replies("/crm", Reply::status(status).body("ada@example.com"));
        // With the erasure uncommitted, a second event would rightly still be sent.
        let events = if commits_first { 3 } else { 1 };
        let mut traces: Vec<_> = (0..events).map(|_| emit_about(&fx, "ada@example.com", "")).collect();
        traces.push("ada@example.com".into());
        fx.receiver.wait_for(sent + 1);
        fx.receiver.reply("/crm", Reply::ok());

        assert_eq!(eraser.int("BEGIN; SELECT webhooks.erase('ada@example.com')"), events);
        if !commits_first {
            gate.open();
            fx.emit_and_wait("state = 'success'");
        }
        eraser.execute("COMMIT");
        gate.open();
        let (sentinel, _) = fx.emit_and_wait("state = 'success'");

        let requests = fx.receiver.requests();
        assert_eq!(requests[sent..].iter().filter(|request| request.text().contains("ada@")).count(), 1);
        assert_eq!(requests.last().unwrap().event_id(), sentinel);
        assert_no_trace(&fx, &traces);
    }
}
