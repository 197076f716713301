//! What a DBA or a later version adds to our tables does not stop the application's writes.

use webhooks_e2e::Fixture;
use webhooks_e2e::manual::Page;

#[test]
fn indexes_of_every_kind_are_kept_up() {
    let fx = Fixture::with_endpoint("crm");
    let emit = r#"SELECT webhooks.emit('order.paid', '{"order": 42}', labels => '{"shop": "oslo"}')"#;
    fx.db.execute(emit);
    for (name, index) in [
        ("a", "event USING brin (created_at)"),
        ("b", "event USING gin (labels)"),
        ("c", "event USING spgist (type)"),
        ("d", "event USING hash ((data::jsonb ->> 'order'))"),
        ("e", "history USING brin (finished_at)"),
    ] {
        fx.db.execute(&format!("CREATE INDEX CONCURRENTLY {name} ON webhooks_internal.{index}"));
        fx.db.execute(&format!("{emit}; {emit}"));
        fx.db.execute(&format!("ALTER INDEX webhooks_internal.{name} SET TABLESPACE pg_default; {emit}"));
    }
    fx.db.execute(&format!("ALTER INDEX webhooks_internal.a SET (autosummarize = on); {emit}"));
    fx.db.execute(&format!("ALTER INDEX webhooks_internal.b SET (fastupdate = off); {emit}"));
    fx.db.wait_for("SELECT count(*) FROM webhooks.deliveries WHERE state = 'success'", "18");
    assert!(fx.db.take_notices().is_empty() && !fx.cluster.log().contains("WARNING"));

    fx.db.execute("SET enable_seqscan = off");
    for condition in [r#"labels @> '{"shop": "oslo"}'"#, "type = 'order.paid'", "data::jsonb ->> 'order' = '42'"] {
        assert_eq!(fx.db.count(&format!("webhooks_internal.event WHERE {condition}")), 18, "{condition}");
    }
}

#[test]
fn the_manuals_index_finds_an_accounts_newest_events() {
    let fx = Fixture::new();
    Page::read("docs/operations.md").section("Indexes of your own").sql().run_rest(&fx.db);
    let plan = fx.db.lines("EXPLAIN SELECT * FROM webhooks.events WHERE account = 'acme' ORDER BY id DESC LIMIT 10");
    assert!(plan.iter().any(|line| line.contains("Index Scan Backward using event_account_id_idx")), "{plan:#?}");
}

#[test]
fn an_index_may_use_a_function_that_the_writer_may_not_call() {
    let fx = Fixture::new();
    let email = "webhooks_internal.subscriber_email(data)";
    fx.db.execute(&format!("CREATE INDEX ON webhooks_internal.event ({email}) WHERE {email} IS NOT NULL"));
    fx.cluster.create_user("shop", "IN ROLE webhooks_emitter").emit("order.paid", r#"{"subscriber": {"email": "a"}}"#);
    fx.db.execute("SET enable_seqscan = off");
    assert_eq!(fx.db.count(&format!("webhooks_internal.event WHERE {email} = 'a'")), 1);
}

#[test]
fn an_added_column_stays_null_and_one_that_may_not_be_null_is_a_clear_error() {
    let fx = Fixture::with_endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    for table in ["event", "queue", "history"] {
        fx.db.execute(&format!("ALTER TABLE webhooks_internal.{table} ADD dropped text, ADD added text"));
        fx.db.execute(&format!("ALTER TABLE webhooks_internal.{table} DROP dropped"));
    }
    fx.emit_and_wait("state = 'success'");
    assert_eq!(fx.db.count("webhooks_internal.history WHERE added IS NULL"), 2);

    fx.db.execute(
        "ALTER TABLE webhooks_internal.history ADD region text DEFAULT 'eu';
         CREATE INDEX ON webhooks_internal.history (region); SET enable_seqscan = off",
    );
    fx.emit_and_wait("state = 'success'");
    assert_eq!(fx.db.count("webhooks_internal.history WHERE region = 'eu'"), 3);

    fx.db.execute("ALTER TABLE webhooks_internal.event ADD needed int NOT NULL DEFAULT 1");
    fx.db.error("SELECT webhooks.emit('order.paid', '{}')").assert_sqlstate("55000").assert_mentions("does not match");
    fx.db.execute("ALTER TABLE webhooks_internal.event DROP needed");
    fx.emit_and_wait("state = 'success'");
}
