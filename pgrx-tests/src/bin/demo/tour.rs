//! The story that `make demo` tells.

use crate::stage::{Stage, heading};

pub fn run(stage: &Stage) {
    let delivered = deliver(stage);
    retry(stage);
    replay(stage, &delivered);
    watch_subscribers(stage);

    heading("Everything is on record");
    stage.show(
        "SELECT id, event_type, state, attempts, http_status, replay_of IS NOT NULL AS replay\n\
         FROM webhooks.history('crm');",
    );
    assert_eq!(stage.db.count("webhooks.deliveries WHERE state <> 'success'"), 0);
}

fn settle(stage: &Stage) {
    stage.db.wait_until_drained();
    stage.print_reports();
}

fn deliver(stage: &Stage) -> String {
    heading("An event is sent when its transaction commits");
    let event = stage.show_value(r#"SELECT webhooks.emit('order.paid', '{"order": 42}');"#);
    settle(stage);
    stage.db.wait_for_delivery(&event, "state = 'success'")
}

fn retry(stage: &Stage) {
    heading("The receiver goes down, so the next delivery waits for a retry");
    stage.answer("/in", 503);
    let event = stage.show_value(r#"SELECT webhooks.emit('order.shipped', '{"order": 42}');"#);
    stage.db.wait_for_delivery(&event, "attempts = 1");
    stage.print_reports();
    stage.show(
        "SELECT state, attempts, error, next_retry_at - now() AS retry_in\n\
         FROM webhooks.history('crm', state => 'pending');",
    );

    heading("The receiver is back, and we need not wait out the minute");
    stage.answer("/in", 200);
    stage.show_value("SELECT webhooks.retry_now(endpoint => 'crm');");
    settle(stage);
}

fn replay(stage: &Stage, delivery: &str) {
    heading("A replay sends the first event again, as a new delivery");
    stage.show_value(&format!("SELECT webhooks.replay('{delivery}');"));
    settle(stage);
}

fn watch_subscribers(stage: &Stage) {
    heading("Tables can emit too: examples/subscribers.sql makes some and watches them");
    stage.db.run_project_file("examples/subscribers.sql");
    for statement in [
        "INSERT INTO subscribers (email, first_name) VALUES ('zoe@example.com', 'Zoë');",
        "UPDATE subscribers SET status = 'unsubscribed';",
    ] {
        stage.show(statement);
        settle(stage);
    }
}
