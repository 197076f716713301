//! `watch` on every kind of table and statement.

use std::io::Write;

use serde_json::json;
use webhooks_e2e::manual::Page;
use webhooks_e2e::{Fixture, Host, Receiver};

fn orders(arguments: &str) -> Fixture {
    let fx = Fixture::new();
    fx.db.execute(&format!(
        "CREATE TABLE orders (id serial PRIMARY KEY, status text, note text);
         CREATE FUNCTION summary(old orders, new orders) RETURNS json LANGUAGE plpgsql AS $$ BEGIN
           IF new.status = 'bad' THEN RAISE SQLSTATE 'ZX123' USING COLUMN = 'status'; END IF;
           RETURN json_build_object('from', old.status, 'to', new.status);
         END $$;
         SELECT webhooks.watch('orders', {arguments})"
    ));
    fx
}

#[test]
fn every_kind_of_statement_emits() {
    let fx = orders("'{ID, status}'");
    fx.db.execute("INSERT INTO orders (status) VALUES ('new')");
    assert_eq!(fx.db.value("SELECT lastval(), type, subject FROM webhooks.events"), "1|orders.created|orders:1");
    fx.db.call("define_event_type('orders.updated', versioned => true)");
    let updated = json!({
        "type": "UPDATE", "schema": "public", "table": "orders",
        "record": {"id": 1, "status": "paid"}, "old_record": {"id": 1, "status": "new"}, "changed": ["status"],
    });
    assert_eq!(fx.db.data_of("UPDATE orders SET status = 'paid', note = 'x'"), updated);
    fx.db.execute("SELECT setval('orders_id_seq', 76), nextval('orders_id_seq'); UPDATE orders SET status = 'sent'");
    assert_eq!(fx.db.value("SELECT lastval(), count(DISTINCT state_version) FROM webhooks.events"), "77|2");
    for (sql, expected) in [
        ("UPDATE orders SET status = status, note = 'y'", ""),
        (
            "INSERT INTO orders VALUES (1), (2) ON CONFLICT (id) DO UPDATE SET status = 'again'",
            "orders.updated orders.created",
        ),
        ("MERGE INTO orders USING (VALUES (2)) s (id) ON orders.id = s.id WHEN MATCHED THEN DELETE", "orders.deleted"),
        ("BEGIN; SAVEPOINT a; DELETE FROM orders; ROLLBACK TO a; COMMIT", ""),
        ("SELECT webhooks.mute(); INSERT INTO orders VALUES (3)", ""),
        (
            "BEGIN; SAVEPOINT a; SELECT webhooks.mute(); ROLLBACK TO a; INSERT INTO orders VALUES (4); COMMIT",
            "orders.created",
        ),
        ("SET LOCAL session_replication_role = replica; INSERT INTO orders VALUES (5)", ""),
        ("TRUNCATE orders", ""),
    ] {
        assert_eq!(fx.db.types_of(sql), expected, "{sql}");
    }
    let mut client = fx.db.client();
    let mut copy = client.copy_in("COPY orders (id) FROM STDIN").unwrap();
    copy.write_all(b"8\n9\n").unwrap();
    copy.finish().unwrap();
    drop(client);
    assert_eq!(fx.db.count("webhooks.events WHERE subject IN ('orders:8', 'orders:9')"), 2);

    let oversized = fx.db.data_of("INSERT INTO orders VALUES (10, repeat('x', 9000000))");
    assert_eq!((&oversized["record"], &oversized["truncated"]), (&json!({"id": 10}), &json!(true)));
    assert_eq!(fx.db.types_of("SELECT webhooks.unwatch('orders', ' Orders'); DELETE FROM orders"), "");
    fx.db.error("SELECT webhooks.unwatch('orders')").assert_sqlstate("42704");
}

#[test]
fn options_choose_the_rows_the_account_and_the_data() {
    let fx = orders(
        "payload => 'summary', changed => '{status}', condition => 'OLD IS NULL OR 1 / NEW.id > 0', account_column => 'note'",
    );
    assert_eq!(fx.db.data_of("INSERT INTO orders VALUES (1, 'new', 'acme')"), json!({"from": null, "to": "new"}));
    assert_eq!(fx.db.value("SELECT account FROM webhooks.events"), "acme");
    assert_eq!(fx.db.types_of("UPDATE orders SET id = 3; UPDATE orders SET id = 2, status = 'paid'"), "");
    fx.db.error("UPDATE orders SET id = 0, status = 'zero'").assert_sqlstate("22012");
    fx.db.error("INSERT INTO orders VALUES (3, 'bad')").assert_sqlstate("ZX123").assert_column("status");

    fx.db.call("watch('orders', '{id}', operations => '{\" delete\"}')");
    assert_eq!(fx.db.value("SELECT event, columns, operations, ok FROM webhooks.watches"), "orders|{id}|{DELETE}|t");
    assert_eq!(fx.db.types_of("INSERT INTO orders VALUES (3); DELETE FROM orders WHERE id = 3"), "orders.deleted");
}

#[test]
fn a_mistake_is_refused_when_the_watch_is_defined() {
    let fx = orders("'{id}'");
    for (arguments, sqlstate, parameter) in [
        ("event => 'x'", "22023", "columns"),
        ("'{nope}'", "42703", "columns"),
        ("'{*}', exclude => '{nope}'", "42703", "exclude"),
        ("'{*}', operations => '{truncate}'", "22023", "operations"),
        ("'{*}', event => 'webhook'", "22023", "event"),
        ("'{*}', condition => 'NEW.status'", "22023", "condition"),
        ("'{*}', condition => 'true) OR (true'", "22023", "condition"),
        ("payload => 'now'", "22023", "payload"),
        ("payload => 'pg_sleep'", "22023", "payload"),
    ] {
        let error = fx.db.error(&format!("SELECT webhooks.watch('orders', {arguments})"));
        error.assert_sqlstate(sqlstate).assert_column(parameter);
    }
    fx.db.error("SELECT webhooks.watch('pg_tables', '{*}')").assert_sqlstate("42809");
    assert_eq!(fx.db.value("SELECT columns FROM webhooks.watches"), "{id}");
}

#[test]
fn partitions_emit_under_their_parents_name() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TABLE parts (region int, id text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
         CREATE TABLE first PARTITION OF parts FOR VALUES IN (1);
         CREATE FUNCTION is_real(parts) RETURNS boolean RETURN $1.id IS DISTINCT FROM 'test';
         SELECT webhooks.watch('parts', '{*}', condition => 'is_real(NEW)');
         CREATE TABLE second (id text NOT NULL, region int NOT NULL);
         ALTER TABLE parts ATTACH PARTITION second FOR VALUES IN (2);
         INSERT INTO parts VALUES (1, 'a')",
    );
    assert_eq!(fx.db.types_of("UPDATE parts SET region = 2"), "parts.deleted parts.created", "its key has changed");
    let data = fx.db.data_of("INSERT INTO second VALUES ('b', 2), ('test', 2)");
    assert_eq!((&data["table"], &data["record"]), (&json!("parts"), &json!({"region": 2, "id": "b"})));
    assert_eq!(fx.db.count("webhooks.events WHERE subject = 'parts:b,2'"), 1);
    fx.db.execute("ALTER TABLE second DISABLE TRIGGER USER");
    assert!(fx.db.watch_problems().contains("second is disabled"));
}

#[test]
fn any_type_and_name_is_sent_alike_whatever_the_writers_settings() {
    let fx = Fixture::new();
    let db = fx.cluster.create_database_in("latin", "LATIN1");
    db.install();
    db.create_endpoint("crm", &fx.receiver.url("/crm"), "events => '{checked.*}'");
    db.execute(
        r#"CREATE TABLE "Odd Ones" ("CamelCase" text, j json, p point, x xml, b bytea, f float8, at timestamptz, i interval,
             size int GENERATED ALWAYS AS (length("CamelCase")) STORED);
           SELECT webhooks.watch('"Odd Ones"', '{*}');
           SELECT webhooks.watch('"Odd Ones"', '{*}', event => 'checked', condition => $$NEW.at = '01/02/2026 03:00'$$);
           SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German, DMY'; SET IntervalStyle = 'iso_8601';
           SET extra_float_digits = -10; SET bytea_output = 'escape'; SET search_path = ''"#,
    );
    let events = db.events_of(
        r#"INSERT INTO public."Odd Ones" VALUES ('Zoë', '{"a": 1}', '(1.23456789,2)', '<a/>', 'A', 'NaN', '2026-01-02 03:00Z', '1 day')"#,
    );
    let record = json!({
        "CamelCase": "Zoë", "j": {"a": 1}, "p": "(1.23456789,2)", "x": "<a/>", "b": "\\x41", "f": "NaN",
        "at": "2026-01-02T03:00:00+00:00", "i": "1 day", "size": 3,
    });
    assert_eq!(Vec::from_iter(events.iter().map(|(_, data)| &data["record"])), [&record; 2]);
    assert_eq!(fx.receiver.wait_for(1)[0].data()["record"], record);
    assert_eq!(db.types_of(r#"UPDATE public."Odd Ones" SET j = j, p = p, x = x, f = f"#), "");
    assert_eq!(db.value(r#"SELECT at, i, b FROM public."Odd Ones""#), "02.01.2026 12:00:00 JST|P1D|A");
}

#[test]
fn dates_and_times_are_written_as_to_json_writes_them() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TABLE moments (id serial PRIMARY KEY, day date, local timestamp, zoned timestamptz);
         SELECT webhooks.watch('moments', '{*}'); SET TimeZone = 'UTC'",
    );
    let events = fx.db.events_of(
        "INSERT INTO moments (day, local, zoned) SELECT t::date, t::timestamp, t::timestamptz
         FROM unnest('{infinity, -infinity, 0044-03-15 12:00 BC, 294276-12-31 23:59:59.999999, 2026-02-03 04:05:06.07}'::text[]) t",
    );
    let expected = fx.db.value("SELECT json_agg(m ORDER BY id) FROM moments m");
    let records = json!(Vec::from_iter(events.iter().map(|(_, data)| &data["record"])));
    assert_eq!(records, expected.parse::<serde_json::Value>().unwrap());
}

#[test]
fn users_code_runs_as_the_tables_owner_and_a_writer_needs_no_grant() {
    let fx = Fixture::new();
    let owner = fx.cluster.create_user("owner", "IN ROLE webhooks_emitter");
    let writer = fx.cluster.create_user("writer", "");
    fx.db.execute("GRANT CREATE ON SCHEMA public TO owner");
    owner.execute(
        "CREATE TYPE mood AS ENUM ('ok');
         CREATE FUNCTION who(mood) RETURNS json RETURN to_json(current_user);
         CREATE CAST (mood AS json) WITH FUNCTION who;
         CREATE TABLE people (id int, email text, first_name mood, status text, registered_at date);
         ALTER TABLE people ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY write_only ON people FOR INSERT WITH CHECK (true);
         GRANT INSERT, TRIGGER ON people TO writer;
         SELECT webhooks.watch('people', '{first_name}'), webhooks.watch_subscribers('people')",
    );
    writer.execute("SET search_path = ''; INSERT INTO public.people VALUES (1, 'a', 'ok')");
    let events = fx.db.events_after(0);
    assert_eq!([&events[0].1["record"]["first_name"], &events[1].1["subscriber"]["first_name"]], ["owner"; 2]);
    for sql in ["SELECT FROM webhooks.events", "SELECT webhooks.mute()"] {
        writer.error(sql).assert_sqlstate("42501");
    }
    fx.db.execute("GRANT webhooks_emitter TO writer");
    for sql in [
        "SELECT webhooks.watch('public.people', '{*}')",
        "SELECT webhooks.unwatch('public.people')",
        "CREATE TRIGGER by_hand AFTER INSERT ON public.people FOR EACH ROW EXECUTE FUNCTION webhooks_internal.capture_row('{}')",
    ] {
        writer.error(sql).assert_sqlstate("42501").assert_mentions("must be owner");
    }
}

#[test]
fn a_copy_of_a_subscriber_watchs_trigger_reads_no_other_owners_tables() {
    let fx = Fixture::new();
    fx.db.run_project_file("examples/subscribers.sql");
    let other = fx.cluster.create_user("other", "IN ROLE webhooks_emitter");
    fx.db.execute(
        "INSERT INTO subscribers (email) VALUES ('a'); INSERT INTO tags VALUES (1, 'vip'); INSERT INTO subscriber_tags SELECT id, 1 FROM subscribers;
         GRANT CREATE ON SCHEMA public TO other; CREATE TABLE copy (LIKE subscribers INCLUDING ALL); ALTER TABLE copy OWNER TO other",
    );
    let trigger = other.value("SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgname LIKE 'webhooks%subscribers'");
    other.execute(&trigger.replace("ON public.subscribers", "ON copy"));
    other.execute("INSERT INTO copy (email) VALUES ('b')");
    assert_eq!(fx.db.events_after(2), []);
    assert_eq!(fx.db.types_of("DELETE FROM tags"), "subscriber.tag_removed");
}

#[test]
fn virtual_generated_columns_are_computed() {
    let fx = Fixture::new();
    if fx.db.int("SHOW server_version_num") < 180_000 {
        return;
    }
    fx.db.execute(
        "CREATE TABLE shares (id int PRIMARY KEY, n int, share int GENERATED ALWAYS AS (10 / n) VIRTUAL);
         SELECT webhooks.watch('shares', '{share}', condition => 'NEW.id = 2 OR NEW.share > 1')",
    );
    assert_eq!(fx.db.data_of("INSERT INTO shares VALUES (1, 4), (3, 10)")["record"], json!({"share": 2}));
    assert_eq!(fx.db.types_of("UPDATE shares SET n = 5 WHERE id = 1"), "");
    assert_eq!(fx.db.data_of("UPDATE shares SET n = 2 WHERE id = 1")["changed"], json!(["share"]));
    assert_eq!(fx.db.data_of("INSERT INTO shares VALUES (2, 0)")["truncated"], true);

    fx.db.execute(
        "CREATE TABLE bills (id int PRIMARY KEY, spare int, n int, part numeric(9, 2) GENERATED ALWAYS AS (10.0 / n) VIRTUAL);
         CREATE FUNCTION parts(old record, new record) RETURNS json LANGUAGE plpgsql AS
           $$ BEGIN RETURN json_build_object('record', new, 'old_record', old); END $$;
         SELECT webhooks.watch('bills', '{part}'), webhooks.watch('bills', payload => 'parts', event => 'call');
         ALTER TABLE bills DROP spare; INSERT INTO bills VALUES (1, 3)",
    );
    let update =
        |n| fx.db.summary_of(&format!("UPDATE bills SET n = {n}"), &["old_record,part", "record,part", "truncated"]);
    assert_eq!(
        update(6),
        ["default|bills.updated|bills:1|3.33|1.67|NULL", "default|call.updated|call:1|3.33|1.67|NULL"]
    );
    assert_eq!(update(0)[1], "default|call.updated|call:1|NULL|NULL|true");
}

#[test]
fn the_manuals_examples_run() {
    let fx = Fixture::new();
    let host = Host::unique();
    let receiver = Receiver::public(&host);
    Page::read("docs/guides/watches.md").sql().replace("hooks.example.com", &host.name).run_rest(&fx.db);
    assert!(receiver.wait_for(2).iter().all(|request| request.event_type() == "orders.snapshot"));
    let types = fx.db.lines("SELECT type FROM webhooks.events WHERE type <> 'orders.snapshot' ORDER BY id");
    assert_eq!(
        types,
        [
            "orders.created",
            "orders.updated",
            "payment.updated",
            "orders.created",
            "order.placed",
            "subscriber.created",
            "subscriber.tag_added"
        ]
    );
    assert_eq!(fx.db.events_after(4)[0].1, json!({"id": 43, "lines": ["tea"]}));
}

#[test]
fn a_trigger_written_by_hand_sends_nothing_that_watch_would_refuse_or_not_understand() {
    let fx = Fixture::new();
    fx.db.execute("CREATE TABLE items (id int); SELECT webhooks.watch('items', '{id}')");
    let trigger = fx.db.value("SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgname = 'webhooks_items'");
    for (start, events) in
        [(r#""event":"item""#, "item.created"), (r#""event":"webhook.item""#, ""), (r#""later":1,"event":"item""#, "")]
    {
        fx.db.execute(&trigger.replace("CREATE", "CREATE OR REPLACE").replace(r#""event":"items""#, start));
        assert_eq!(fx.db.types_of("INSERT INTO items VALUES (1)"), events);
        assert_eq!(fx.db.watch_problems().is_empty(), !events.is_empty());
    }
}

#[test]
fn a_type_that_is_made_unavailable_is_not_emitted_and_the_write_goes_on() {
    let fx = Fixture::new();
    fx.db.execute("CREATE TABLE items (id int); SELECT webhooks.watch('items', '{id}')");
    fx.db.call("define_event_type('items.created', available => false)");
    assert_eq!(fx.db.types_of("INSERT INTO items VALUES (1); DELETE FROM items"), "items.deleted");
}
