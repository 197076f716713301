//! `examples/mail-events.sql`.

use serde_json::json;
use webhooks_e2e::Fixture;

/// The example runs twice, as it may.
fn with_example() -> Fixture {
    let fx = Fixture::new();
    fx.db.run_project_file("examples/mail-events.sql");
    fx.db.run_project_file("examples/mail-events.sql");
    fx
}

#[test]
fn a_messages_life_gives_seven_events_with_rising_versions() {
    let fx = with_example();
    fx.endpoint_with("crm", "profile => 'mailland'");
    let writer = fx.cluster.create_user("mailer", "");
    fx.db.execute("GRANT ALL ON messages TO mailer");
    writer.execute(
        "INSERT INTO messages (domain, recipient) VALUES ('a.example', 'zoe@b.example');
         UPDATE messages SET status = 'outcome_unknown';
         UPDATE messages SET status = 'queued';
         UPDATE messages SET status = 'failed';
         UPDATE messages SET status = 'queued';
         UPDATE messages SET status = 'deferred';
         UPDATE messages SET status = 'delivered';
         UPDATE messages SET status = status;
         UPDATE messages SET status = 'bounced', bounce_type = 'hard', server_reply = '550 no such user';
         UPDATE messages SET status = 'queued';
         UPDATE messages SET status = 'complained'",
    );
    fx.db.wait_until_drained();

    let mut requests = fx.receiver.requests();
    requests.sort_by_key(|request| request.json()["state_version"].as_i64().unwrap());
    let life = ["outcome_unknown", "failed", "retried", "deferred", "delivered", "bounced", "retried", "complained"];
    let types: Vec<_> = requests.iter().map(|request| request.event_type()).collect();
    assert_eq!(types, life.map(|outcome| format!("message.{outcome}")));
    let bounce = |index: usize| ["bounce_type", "server_reply"].map(|key| requests[index].data()[key].take());
    assert_eq!(bounce(5), [json!("hard"), json!("550 no such user")]);
    assert_eq!(bounce(6), [json!(null), json!(null)]);
}

#[test]
fn mail_is_routed_by_account_product_and_domain() {
    let fx = with_example();
    fx.endpoint_with("marketing", r#"filter => '{"product": ["marketing"]}'"#);
    fx.endpoint_with("domain", r#"filter => '{"domain": ["a.example"]}'"#);
    fx.endpoint_with("inbound", r#"account => 'acme', filter => '{"product": ["inbound"]}'"#);
    fx.db.execute(
        "INSERT INTO messages (product, domain, recipient, status) VALUES
           ('marketing', 'b.example', 'zoe@c.example', 'delivered'), ('transactional', 'A.example', 'zoe@c.example', 'failed');
         INSERT INTO inbound_messages (account, domain, route, sender, recipient)
         SELECT 'acme', 'a.example', unnest('{webhook,mailbox}'::text[]), 'zoe@c.example', 'help@a.example'",
    );
    assert_eq!(
        fx.db.lines(
            "SELECT endpoint, type, state_version IS NOT NULL
             FROM webhooks.events v LEFT JOIN webhooks.deliveries d ON d.event_id = v.id ORDER BY 1"
        ),
        ["domain|message.failed|t", "inbound|inbound.received|f", "marketing|message.delivered|t"]
    );

    assert_eq!(fx.db.count("webhooks.event_types WHERE available"), 8);
    for planned in ["sent", "opened", "clicked"] {
        fx.db.assert_refuses(
            &format!("emit('message.{planned}', '{{}}', subject => 'message:1')"),
            "type",
            "not available",
        );
    }
}
