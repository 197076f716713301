//! A watch is a dependency of its table: it follows renames, and refuses what would change its meaning.

use serde_json::json;
use webhooks_e2e::manual::Page;
use webhooks_e2e::{Db, Fixture};

const ORDERS: &str = "CREATE TABLE orders (id int PRIMARY KEY, org varchar(20), status varchar(20), total int)";
const TWO_ROWS: &str = "DELETE FROM orders; INSERT INTO orders VALUES (1, 'a', 'paid', 5), (2, 'a', 'new', 5)";

fn orders(arguments: &str) -> Fixture {
    let fx = Fixture::new();
    fx.db.execute(&format!("{ORDERS}; SELECT webhooks.watch('orders', {arguments})"));
    fx
}

fn restored(fx: &Fixture) -> Db {
    fx.cluster.restore("restored", &fx.cluster.dump(&[]))
}

/// Of two rows, only the paid one is sent, and whole.
#[track_caller]
fn sends_the_paid_row(db: &Db) {
    db.execute("SELECT webhooks.mute(); DELETE FROM orders");
    assert_eq!(db.summary_of(TWO_ROWS, &["record,total", "truncated"]), ["a|orders.created|orders:1|5|NULL"]);
    assert_eq!(db.watch_problems(), "");
}

#[test]
fn renames_and_harmless_changes_keep_the_condition_the_account_and_the_keys() {
    let fx = orders("'{id,total}', account_column => 'org', condition => $$NEW.status = 'paid' AND NEW.total > 1$$");
    let writer = fx.cluster.connect();
    for change in [
        "RENAME status TO stage",
        "RENAME total TO \"Net \"\"Sum\"\"\"",
        "RENAME org TO tenant",
        "ALTER \"Net \"\"Sum\"\"\" TYPE bigint, ALTER stage TYPE text, ALTER tenant TYPE text, ALTER id TYPE bigint",
        "ADD status text, ADD total int, ADD org text",
        "DROP status CASCADE",
    ] {
        sends_the_paid_row(&writer);
        assert_eq!(fx.db.warnings_of(&format!("ALTER TABLE orders {change}")), "", "{change}");
    }
    sends_the_paid_row(&writer);
    assert_eq!(fx.db.value("SELECT account_column, condition ~ 'new.stage' FROM webhooks.watches"), "tenant|t");
    let db = restored(&fx);
    db.execute("ALTER TABLE orders RENAME stage TO phase");
    sends_the_paid_row(&db);
    db.error("ALTER TABLE orders DROP phase CASCADE").assert_sqlstate("2BP01");
}

#[test]
fn all_columns_are_sent_under_their_new_names_and_a_listed_one_keeps_its_key_when_defined_again() {
    let fx = orders("'{*}'");
    fx.db.execute(
        "SELECT webhooks.watch('orders', '{total}', event => 'sum'); ALTER TABLE orders RENAME total TO amount",
    );
    let sent = |id| {
        fx.db.summary_of(
            &format!("INSERT INTO orders VALUES ({id}, 'a', 'paid', 5)"),
            &["record,amount", "record,total"],
        )
    };
    assert_eq!(sent(1), ["default|orders.created|orders:1|5|NULL", "default|sum.created|sum:1|NULL|5"]);
    fx.db.call("watch('orders', '{id,total}', event => 'sum')");
    assert_eq!(sent(2), ["default|orders.created|orders:2|5|NULL", "default|sum.created|sum:2|NULL|5"]);
}

#[test]
fn a_migration_that_would_change_the_meaning_is_refused_until_the_watch_is_redefined() {
    let fx =
        orders("'{id,total}', account_column => 'org', changed => '{total}', condition => $$NEW.status = 'paid'$$");
    for change in [
        "DROP org",
        "DROP org CASCADE",
        "DROP org, ADD org text",
        "DROP status CASCADE",
        "DROP total",
        "ALTER status TYPE int USING 0",
        "ALTER status TYPE jsonb USING '0'",
        "ALTER org TYPE numeric USING 7",
        "ADD copy text; ALTER TABLE orders RENAME org TO former; ALTER TABLE orders RENAME copy TO org",
    ] {
        let error = fx.db.error(&format!("ALTER TABLE orders {change}"));
        error.assert_sqlstate("2BP01").assert_mentions("\"orders\"").assert_mentions("same transaction");
    }
    sends_the_paid_row(&fx.db);
    fx.db.execute("SELECT webhooks.watch('orders', '{id}'); ALTER TABLE orders DROP org, DROP status");
}

#[test]
fn what_the_sql_uses_is_followed_and_cannot_be_dropped() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE SCHEMA lib; CREATE TYPE lib.stage AS ENUM ('new', 'paid'); CREATE DOMAIN tenant AS text;
         CREATE TABLE orders (id int PRIMARY KEY, org tenant, status lib.stage, total int);
         CREATE TABLE allowed (name text); INSERT INTO allowed VALUES ('a');
         CREATE FUNCTION lib.is_large(bigint) RETURNS boolean RETURN $1 > 1;
         CREATE FUNCTION whole(old record, new record) RETURNS json LANGUAGE plpgsql AS
           $$ BEGIN RETURN json_build_object('record', json_build_object('total', new.total)); END $$;
         SET search_path = public, lib;
         SELECT webhooks.watch('orders', payload => 'whole', account_column => 'org',
           condition => $$NEW.status = 'paid' AND is_large(NEW.total) AND NEW.org IN (SELECT name FROM allowed)$$)",
    );
    for drop in [
        "DROP FUNCTION whole",
        "DROP FUNCTION is_large CASCADE",
        "DROP TYPE stage CASCADE",
        "DROP DOMAIN tenant CASCADE",
        "DROP SCHEMA lib CASCADE",
        "DROP TABLE allowed CASCADE",
        "SET LOCAL quote_all_identifiers = on; ALTER TABLE allowed DROP name",
        "ALTER TABLE allowed ALTER name TYPE int USING 0",
        "CREATE FUNCTION whole(orders, orders) RETURNS json RETURN '{}'::json",
        "CREATE FUNCTION other(orders, orders) RETURNS json RETURN '{}'::json; ALTER FUNCTION other RENAME TO whole",
    ] {
        fx.db.error(drop).assert_sqlstate("2BP01");
    }
    let writer = fx.cluster.connect();
    for change in [
        "ALTER FUNCTION is_large RENAME TO is_big",
        "ALTER FUNCTION whole SET SCHEMA lib",
        "ALTER TYPE stage RENAME TO phase",
        "ALTER TABLE allowed RENAME TO \"Tenants\"",
        "ALTER TABLE \"Tenants\" RENAME name TO id",
        "ALTER SCHEMA lib RENAME TO shared",
        "CREATE OR REPLACE FUNCTION shared.is_big(bigint) RETURNS boolean RETURN $1 > 2",
        "ALTER TABLE orders ALTER total TYPE bigint",
    ] {
        sends_the_paid_row(&writer);
        assert_eq!(fx.db.warnings_of(change), "", "{change}");
    }
    sends_the_paid_row(&restored(&fx));
    fx.db.execute("ALTER TYPE shared.phase RENAME VALUE 'paid' TO 'settled'");
    assert_eq!(writer.types_of("INSERT INTO orders VALUES (3, 'a', 'settled', 5)"), "orders.created");
    fx.db.execute("DROP TABLE \"Tenants\", orders; DROP SCHEMA shared CASCADE");
}

#[test]
fn the_manuals_payload_function_blocks_no_migration() {
    let fx = Fixture::new();
    Page::read("docs/guides/watches.md").section("Watching a table").sql().run_rest(&fx.db);
    fx.db.execute(
        "ALTER TABLE orders ALTER total TYPE bigint, ALTER status TYPE varchar(9); UPDATE orders SET status = 'new'",
    );
    assert_eq!(fx.db.events_of("UPDATE orders SET status = 'paid'")[1].1, json!({"order": 42, "amount": 20}));
    fx.db.execute("DROP TABLE orders");
}

#[test]
fn dropping_a_listed_column_warns_and_other_updates_stay_silent() {
    let fx = orders("'{id,total}'");
    fx.db.execute(TWO_ROWS);
    assert!(fx.db.warnings_of("ALTER TABLE orders DROP total CASCADE").contains("no longer sends \"total\""));
    assert_eq!((&*fx.db.types_of("UPDATE orders SET status = 'x'"), &*fx.db.watch_problems()), ("", ""));
    assert_eq!(fx.db.data_of("DELETE FROM orders WHERE id = 1")["old_record"], json!({"id": 1}));
}

#[test]
fn a_table_that_takes_a_watched_ones_name_fails_health_until_it_is_watched_or_waived() {
    let fx = orders("'{id}'");
    let swap =
        "CREATE TABLE copy (LIKE orders); ALTER TABLE orders RENAME TO former; ALTER TABLE copy RENAME TO orders";
    assert!(fx.db.warnings_of(swap).contains("has taken the name"));
    assert!(restored(&fx).wait_for_failing_check("watches").contains("public.orders has no watch"));
    fx.db.execute("SELECT webhooks.unwatch('former'), webhooks.watch('orders', '{id}')");
    assert_eq!(fx.db.watch_problems(), "");

    assert!(fx.db.warnings_of("DROP TABLE orders").contains("ends with the table"));
    assert_eq!(fx.db.watch_problems(), "");
    assert!(fx.db.warnings_of(ORDERS).contains("has taken the name"));
    assert!(fx.db.wait_for_failing_check("watches").contains("webhooks.unwatch('public.orders')"));
    fx.db.call("unwatch('orders')");
    assert_eq!((&*fx.db.watch_problems(), &*fx.db.warnings_of(&format!("DROP TABLE orders; {ORDERS}"))), ("", ""));
}

#[test]
fn defining_a_watch_again_keeps_its_trigger_firing_for_replicated_rows() {
    let fx = Fixture::new();
    let watch = "SELECT webhooks.watch('people', '{id}'), webhooks.watch_subscribers('people')";
    fx.db.execute(&format!(
        "CREATE TABLE people (id int, email text, first_name text, status text, registered_at date) PARTITION BY LIST (id);
         CREATE TABLE some_people PARTITION OF people DEFAULT; {watch}"
    ));
    for name in fx.db.lines("SELECT tgname FROM pg_trigger WHERE tgrelid = 'people'::regclass") {
        fx.db.execute(&format!("ALTER TABLE people ENABLE ALWAYS TRIGGER {name}"));
    }
    fx.db.execute(&format!("{watch}; SET session_replication_role = replica"));
    assert_eq!(fx.db.types_of("INSERT INTO people VALUES (1)"), "people.created subscriber.created");
}

#[test]
fn a_watch_that_is_broken_all_the_same_sends_nothing_warns_and_lets_the_write_pass() {
    let fx = Fixture::new();
    for (arguments, change) in [
        ("'{id}', condition => $$NEW.status = 'paid'$$", "RENAME status TO stage"),
        ("'{id}', account_column => 'org'", "DROP org"),
        ("'{*}', exclude => '{total}'", "RENAME total TO amount"),
        ("'{id,total}'", "RENAME total TO amount"),
    ] {
        let [off, on] = ["DISABLE", "ENABLE ALWAYS"].map(|state| {
            fx.db.value(&format!(
                "SELECT string_agg('ALTER EVENT TRIGGER ' || evtname || ' {state}', ';') FROM pg_event_trigger"
            ))
        });
        fx.db.execute(&format!(
            "{ORDERS}; SELECT webhooks.watch('orders', {arguments}); {off}; ALTER TABLE orders {change}; {on}"
        ));
        let warnings = fx.db.warnings_of("INSERT INTO orders VALUES (1), (2)");
        assert_eq!((warnings.matches("sends nothing").count(), fx.db.count("webhooks.events")), (1, 0), "{change}");
        assert!(fx.db.wait_for_failing_check("watches").contains("backfill"));
        fx.db.execute("ALTER TABLE orders RENAME id TO number; DROP TABLE orders");
    }
}

#[test]
fn a_watch_that_is_defined_while_a_migration_waits_is_not_missed() {
    let fx = Fixture::new();
    fx.db.execute(ORDERS);
    let migration = fx.cluster.connect();
    fx.db.execute("BEGIN; SELECT webhooks.watch('orders', '{*}', exclude => '{total}')");
    fx.db.race("COMMIT", || migration.execute("ALTER TABLE orders RENAME total TO amount"));
    assert_eq!(fx.db.data_of("INSERT INTO orders VALUES (1)")["record"], json!({"id": 1, "org": null, "status": null}));

    fx.db.execute("BEGIN; SELECT webhooks.watch('orders', '{id}', condition => 'NEW.amount > 1')");
    fx.db.race("COMMIT", || migration.error("ALTER TABLE orders RENAME amount TO total")).assert_sqlstate("2BP01");
}

#[test]
fn an_enum_can_replace_text_or_another_enum_and_its_labels_are_followed() {
    let fx = Fixture::new();
    fx.db.execute(
        r#"CREATE TABLE orders (id int PRIMARY KEY, org text, status text, total int, email text, first_name text, registered_at date);
           SELECT webhooks.watch('orders', '{id,total}', account_column => 'org', condition => $$NEW.status IN ('paid', 'sent')$$)"#,
    );
    for change in [
        r#"CREATE TYPE "Status" AS ENUM ('new', 'paid', 'sent'); ALTER TABLE orders ALTER status TYPE "Status" USING status::"Status""#,
        r#"CREATE TYPE "Status_new" AS ENUM ('new', 'paid', 'sent', 'unsubscribed');
           ALTER TABLE orders ALTER status TYPE "Status_new" USING status::text::"Status_new";
           ALTER TYPE "Status" RENAME TO "Status_old"; ALTER TYPE "Status_new" RENAME TO "Status"; DROP TYPE "Status_old""#,
    ] {
        fx.db.execute(change);
        sends_the_paid_row(&fx.db);
    }
    fx.db.execute("SELECT webhooks.watch('orders', '{id}', condition => $$NEW.status::text = 'paid'$$), webhooks.watch_subscribers('orders')");
    fx.db.error(r#"ALTER TYPE "Status" RENAME VALUE 'paid' TO 'settled'"#).assert_sqlstate("2BP01");
    fx.db.call("unwatch('orders', 'orders')");
    fx.db.execute(r#"ALTER TYPE "Status" RENAME VALUE 'unsubscribed' TO 'gone'"#);
    assert_eq!(fx.db.types_of("UPDATE orders SET status = 'gone' WHERE id = 2"), "subscriber.unsubscribed");
}

#[test]
fn a_migration_that_would_give_rows_other_subjects_is_refused() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE DOMAIN number AS int; CREATE TABLE orders (id number PRIMARY KEY, org text); SELECT webhooks.watch('orders', '{org}')",
    );
    let replace = |key| format!("ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY ({key})");
    for change in [
        &replace("org, id"),
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey",
        "ALTER TABLE orders DROP id",
        "DROP DOMAIN number CASCADE",
        "ALTER TABLE orders ALTER id TYPE uuid USING gen_random_uuid()",
    ] {
        fx.db.error(change).assert_sqlstate("2BP01").assert_mentions("subject");
    }
    assert_eq!(fx.db.warnings_of(&format!("{}; ALTER TABLE orders ALTER id TYPE numeric", replace("id"))), "");
    fx.db.execute(&format!(
        "SELECT webhooks.unwatch('orders'); {}; SELECT webhooks.watch('orders', '{{org}}')",
        replace("org, id")
    ));
}

#[test]
fn a_column_that_a_condition_could_not_compare_is_refused() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TYPE item AS (sku text); CREATE TABLE base (id int); CREATE TABLE orders (note text, lines item[]) INHERITS (base);
         INSERT INTO orders VALUES (1, '1', '{(tea)}')",
    );
    let watch = |condition| format!("watch('orders', '{{note}}', condition => '{condition}')");
    let nested = "ALTER TYPE item ADD ATTRIBUTE extra json";
    for condition in ["OLD.* IS DISTINCT FROM NEW.*", "OLD <> NEW", "ARRAY[OLD] < ARRAY[NEW]", "(SELECT NOT OLD = NEW)"]
    {
        fx.db.call(&watch(condition));
        for change in [
            "ALTER TABLE orders ADD extra json",
            "ALTER TABLE base ADD extra point[]",
            "ALTER TABLE orders ALTER note TYPE json USING note::json",
            nested,
        ] {
            fx.db.error(change).assert_sqlstate("2BP01").assert_mentions("to_jsonb");
        }
        assert_eq!(fx.db.types_of("UPDATE orders SET note = note || '1'"), "orders.updated", "{condition}");
    }
    fx.db.execute("ALTER TABLE orders ADD fine jsonb");
    fx.db.call(&watch("OLD.lines <> NEW.lines"));
    fx.db.error(nested).assert_sqlstate("2BP01");
    fx.db.call(&watch("to_jsonb(OLD) <> to_jsonb(NEW)"));
    fx.db.execute("ALTER TABLE orders ADD extra json");
    assert_eq!(fx.db.types_of("UPDATE orders SET note = '2'"), "orders.updated");
    fx.db.assert_refuses(&watch("OLD <> NEW"), "condition", "hold json");
}

#[test]
fn a_cast_that_a_condition_makes_can_be_neither_dropped_nor_taken_over() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TYPE stage AS ENUM ('paid'); CREATE TABLE orders (status stage);
         CREATE FUNCTION rank(stage) RETURNS int RETURN 1; CREATE FUNCTION label(stage) RETURNS text RETURN '';
         CREATE CAST (stage AS int) WITH FUNCTION rank(stage);
         SELECT webhooks.watch('orders', '{*}', condition => $$NEW.status::int = 1 AND NEW.status::text = 'paid'$$)",
    );
    for change in ["DROP CAST (stage AS int)", "CREATE CAST (stage AS text) WITH FUNCTION label(stage)"] {
        fx.db.error(change).assert_sqlstate("2BP01");
    }
    fx.db.execute("CREATE CAST (stage AS json) WITH INOUT; DROP CAST (stage AS json)");
    assert_eq!(fx.db.types_of("INSERT INTO orders VALUES ('paid')"), "orders.created");
}

#[test]
fn other_statements_read_no_more_of_the_catalog_however_many_watches_there_are() {
    let fx = Fixture::new();
    fx.db.execute("CREATE FUNCTION is_ok(int) RETURNS boolean RETURN true");
    let migration = fx.cluster.connect();
    let rows_read = || {
        let read = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_sys_tables WHERE relname = 'pg_trigger'";
        let statements = "CREATE TEMP TABLE brief (); DROP TABLE brief; CREATE TABLE plain (n int); ALTER TABLE plain RENAME n TO id;
            ALTER TABLE plain ADD n int, ALTER id TYPE bigint; GRANT SELECT ON plain TO PUBLIC; TRUNCATE plain; DROP TABLE plain;
            CREATE FUNCTION other() RETURNS int RETURN 1; DROP FUNCTION other";
        let counts = migration.lines(&format!("{statements}; {read}; {statements}; {read}"));
        counts[1].parse::<i64>().unwrap() - counts[0].parse::<i64>().unwrap()
    };
    rows_read();
    fx.db.execute(
        "DO $$ BEGIN FOR n IN 1..100 LOOP
           EXECUTE format('CREATE TABLE t%s (id int)', n);
           PERFORM webhooks.watch(('t' || n)::regclass, '{id}', event => 't' || n, condition => 'is_ok(NEW.id)');
         END LOOP; END $$",
    );
    let count = rows_read();
    assert!(count < 100, "{count}");
    migration.error("DROP FUNCTION is_ok").assert_sqlstate("2BP01");
}

#[test]
fn a_column_that_is_replaced_with_a_wider_copy_fails_no_open_session() {
    let fx = Fixture::new();
    Page::read("docs/guides/watches.md").section("Watching a table").sql().run_rest(&fx.db);
    fx.cluster.connect().execute(
        "ALTER TABLE orders ADD wider bigint DEFAULT 7; ALTER TABLE orders RENAME total TO former; ALTER TABLE orders RENAME wider TO total",
    );
    fx.db.execute("UPDATE orders SET status = 'new'");
    assert_eq!(fx.db.events_of("UPDATE orders SET status = 'paid'")[1].1["amount"], 7);
}

#[test]
fn a_migration_waits_only_for_the_watches_that_it_touches() {
    let fx = Fixture::new();
    fx.db.execute(&format!(
        "{ORDERS}; CREATE FUNCTION is_ok(int) RETURNS boolean RETURN true; CREATE TABLE \"order\" (id int)"
    ));
    let migration = fx.cluster.connect();
    fx.db.execute("BEGIN; SELECT webhooks.watch('orders', '{id}', condition => 'is_ok(NEW.id)')");
    fx.db.race("COMMIT", || migration.error("ALTER FUNCTION is_ok RENAME TO is_fine")).assert_sqlstate("2BP01");
    fx.db.execute("BEGIN; LOCK orders");
    migration.execute(
        r#"SET lock_timeout = '5 s'; ALTER TABLE "order" ALTER id TYPE bigint; ALTER TABLE "order" RENAME id TO uid;
           CREATE FUNCTION ok() RETURNS int RETURN 1"#,
    );
}
