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
fn the_manuals_index_finds_a_types_newest_events() {
    let fx = Fixture::new();
    Page::read("docs/guides/operations.md").section("Indexes of your own").sql().run_rest(&fx.db);
    let plan = fx.db.lines("EXPLAIN SELECT * FROM webhooks.events WHERE type = 'order.paid' ORDER BY id DESC LIMIT 10");
    assert!(plan.iter().any(|line| line.contains("Index Scan Backward using event_type_id_idx")), "{plan:#?}");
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
fn a_check_may_use_a_function_that_the_writer_may_not_call() {
    let fx = Fixture::new();
    fx.db.execute("ALTER TABLE webhooks_internal.event ADD CHECK (webhooks_internal.subscriber_email(data) <> 'a')");
    let shop = fx.cluster.create_user("shop", "IN ROLE webhooks_emitter");
    shop.error(r#"SELECT webhooks.emit('a.b', '{"subscriber": {"email": "a"}}')"#).assert_sqlstate("23514");
    shop.emit("a.b", r#"{"subscriber": {"email": "b"}}"#);
}

#[test]
fn a_check_that_cannot_be_prepared_fails_each_write_alike() {
    let fx = Fixture::new();
    fx.db.execute("ALTER TABLE webhooks_internal.event ADD CHECK (length(data) < 1 / 0) NOT VALID");
    for _ in 0..3 {
        fx.db.error("SELECT webhooks.emit('order.paid', '{}')").assert_sqlstate("22012");
    }
}

#[test]
fn an_open_session_follows_a_checks_function_when_it_is_replaced() {
    let fx = Fixture::new();
    let allow = |kind: &str| {
        fx.db.execute(&format!("CREATE OR REPLACE FUNCTION is_allowed(text) RETURNS boolean RETURN $1 = '{kind}'"))
    };
    allow("order.paid");
    fx.db.execute("ALTER TABLE webhooks_internal.event ADD CHECK (is_allowed(type))");
    let shop = fx.cluster.create_user("shop", "IN ROLE webhooks_emitter");
    shop.error("SELECT webhooks.emit('order.sent', '{}')").assert_sqlstate("23514");
    allow("order.sent");
    shop.emit("order.sent", "{}");
}

#[test]
fn an_added_column_gets_its_default_and_keeps_its_rule() {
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
    fx.emit_and_wait("state = 'success'");
    fx.db.execute("ALTER TABLE webhooks_internal.event ALTER needed DROP DEFAULT");
    fx.db.error("SELECT webhooks.emit('order.paid', '{}')").assert_sqlstate("23502").assert_mentions("needed");
    fx.db.execute("ALTER TABLE webhooks_internal.event DROP needed");
    fx.emit_and_wait("state = 'success'");
}

#[test]
fn triggers_and_constraints_apply_as_to_any_insert() {
    let fx = Fixture::with_endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    fx.db.execute("ALTER TABLE webhooks_internal.event ADD CHECK (type <> 'banned.thing')");
    fx.db.error("SELECT webhooks.emit('banned.thing', '{}')").assert_sqlstate("23514");
    fx.db.execute(
        "CREATE TABLE audit (name text);
         CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN INSERT INTO public.audit VALUES (TG_TABLE_NAME); RETURN NULL; END $$",
    );
    for table in ["event", "queue", "history"] {
        fx.db.execute(&format!(
            "CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON webhooks_internal.{table} INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION audit()"
        ));
    }
    fx.emit_and_wait("state = 'success'");
    assert_eq!(fx.db.lines("SELECT name FROM audit ORDER BY 1"), ["event", "history", "queue"]);
}

#[test]
fn a_history_that_was_replaced_with_a_partitioned_table_is_written_to() {
    let fx = Fixture::with_endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    fx.db.execute(
        "SET search_path = webhooks_internal; ALTER TABLE history RENAME TO former;
         CREATE TABLE history (LIKE former) PARTITION BY LIST (state);
         CREATE TABLE successes PARTITION OF history DEFAULT",
    );
    let event = fx.db.emit("order.paid", "{}");
    fx.db.wait_for("SELECT event_id FROM successes", &event);
}

#[test]
fn partitions_whose_rows_share_their_places_deliver_each_event_once() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.execute("SET search_path = webhooks_internal");
    for table in ["event", "queue"] {
        fx.db.execute(&format!(
            "ALTER TABLE {table} RENAME TO former_{table};
             CREATE TABLE {table} (LIKE former_{table}, UNIQUE (id)) PARTITION BY HASH (id)"
        ));
        for part in 0..16 {
            fx.db.execute(&format!(
                "CREATE TABLE {table}_{part} PARTITION OF {table} FOR VALUES WITH (MODULUS 16, REMAINDER {part})"
            ));
        }
    }
    fx.db.emit_many("order.paid", 200);
    fx.db.wait_for("SELECT count(DISTINCT event_id) FROM history WHERE state = 'success'", "200");
    assert_eq!(fx.receiver.request_count(), 200);
}

#[test]
fn a_session_that_drops_its_temporary_schema_can_still_plan_queries() {
    let fx = Fixture::new();
    fx.db.execute("CREATE TEMP TABLE first (n int)");
    fx.db.execute(&format!("DROP SCHEMA {} CASCADE", fx.db.value("SELECT pg_my_temp_schema()::regnamespace")));
    assert_eq!(fx.db.value("CREATE TEMP TABLE second AS SELECT 1; TABLE second"), "1");
}

#[test]
fn a_function_that_is_declared_with_too_few_parameters_asks_for_the_update() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE FUNCTION older_unwatch(regclass) RETURNS void LANGUAGE c AS 'webhooks', 'webhooks_unwatch'; CREATE TABLE items ()",
    );
    fx.db.error("SELECT older_unwatch('items')").assert_mentions("ALTER EXTENSION webhooks UPDATE");
}
