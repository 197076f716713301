//! Migrations that Postgres finds harmless, and that would give a watch other rows, accounts or subjects.

use webhooks_e2e::{Db, Fixture};

fn watched(columns: &str, arguments: &str) -> Fixture {
    let fx = Fixture::new();
    fx.db.execute(&format!(
        "CREATE TYPE org AS ENUM ('acme'); CREATE TYPE stage AS ENUM ('c', 'b', 'it''s', 'a');
         CREATE TABLE orders ({columns}); SELECT webhooks.watch('orders', '{{*}}', {arguments})"
    ));
    fx
}

#[track_caller]
fn refuses(db: &Db, statement: &str, why: &str) {
    db.error(statement).assert_sqlstate("2BP01").assert_mentions(why);
}

#[test]
fn a_row_is_not_null_whatever_its_columns_hold() {
    let fx =
        watched("id int PRIMARY KEY, s text", "condition => $$NEW IS NOT NULL AND NEW.s <> '(new.* IS NOT NULL)'$$");
    fx.db.execute("ALTER TABLE orders ADD note text");
    let changes = "INSERT INTO orders VALUES (1, 'a'), (2, '(new.* IS NOT NULL)'); DELETE FROM orders";
    assert_eq!(fx.db.types_of(changes), "orders.created");
}

#[test]
fn an_apostrophe_in_a_name_starts_no_string() {
    let condition = r#"condition => $$NEW."buyer's" <> '"' AND NEW IS NOT NULL AND to_jsonb(NEW) ? 'note'$$"#;
    let fx = watched(r#"id int PRIMARY KEY, "buyer's" text, note text"#, condition);
    assert_eq!(fx.db.types_of("INSERT INTO orders VALUES (1, 'a')"), "orders.created");
    refuses(&fx.db, "ALTER TABLE orders RENAME note TO remark", "\"note\"");
}

#[test]
fn the_text_of_an_account_or_a_key_cannot_change() {
    let fx = watched("id int PRIMARY KEY, org org, total int", "account_column => 'org'");
    refuses(&fx.db, "ALTER TYPE org RENAME VALUE 'acme' TO 'acme_inc'", "names the account");
    refuses(&fx.db, "ALTER TABLE orders ALTER org TYPE text USING 'other'", "names the account");
    refuses(&fx.db, "ALTER TABLE orders ALTER id TYPE numeric(12, 2)", "names the subject");
    refuses(&fx.db, "ALTER TABLE orders ALTER id TYPE bigint USING id + 1000", "names the subject");
    refuses(&fx.db, "ALTER TABLE orders ALTER id TYPE int USING total", "names the subject");
    fx.db.execute(
        "ALTER TYPE stage RENAME VALUE 'a' TO 'z';
         ALTER TABLE orders ALTER id TYPE numeric(12) USING orders.id::text::numeric, ALTER org TYPE text, ALTER total TYPE bigint USING 0",
    );
    assert!(fx.db.warnings_of("ALTER TABLE orders ALTER total TYPE int USING total * 100").contains("no events"));
    assert_eq!(fx.db.warnings_of("ALTER TABLE orders ALTER total TYPE text USING total::text"), "");
    refuses(&fx.db, "ALTER TABLE orders ALTER id TYPE numeric(12, 1)", "names the subject");
    assert_eq!(
        fx.db.summary_of("INSERT INTO orders VALUES (1, 'acme')", &["type"]),
        ["acme|orders.created|orders:1|INSERT"]
    );
}

#[test]
fn a_column_that_a_condition_reaches_by_its_name_in_a_string_keeps_that_name() {
    let condition =
        "condition => $$to_jsonb(OLD) - '{seen, seen_by}'::text[] <> to_jsonb(NEW) - '{seen, seen_by}'::text[]$$";
    let fx = watched("id int PRIMARY KEY, seen date, total int", condition);
    refuses(&fx.db, "ALTER TABLE orders RENAME seen TO seen_at", "\"seen\"");
    refuses(&fx.db, "ALTER TABLE orders RENAME total TO seen_by", "\"seen_by\"");
    refuses(&fx.db, "ALTER TABLE orders DROP seen", "\"seen\"");
    fx.db.execute("ALTER TABLE orders RENAME total TO see; INSERT INTO orders VALUES (1)");
    assert_eq!(fx.db.types_of("UPDATE orders SET seen = now(); UPDATE orders SET see = 1"), "orders.updated");
}

#[test]
fn text_may_become_an_enum_where_it_is_compared_for_equality_alone() {
    let retype = "ALTER TABLE orders ALTER s TYPE stage USING s::stage";
    let fx = watched("id serial PRIMARY KEY, s text, tags text[]", "condition => $$NEW.s >= 'b'$$");
    refuses(&fx.db, retype, "condition");
    for comparison in [
        "NEW.s = 'it''s'",
        "'it''s' = NEW.s",
        "NEW.s IN ('it''s', 'c')",
        "NEW.s NOT IN ('a', 'b')",
        "NEW.s = ANY ('{it''s}')",
        "NEW.s IS NOT DISTINCT FROM 'it''s'",
        "CASE NEW.s WHEN 'it''s' THEN true END",
        "(SELECT NEW IS NOT NULL AND NEW.s IN ('it''s', NULL, 'c'))",
    ] {
        fx.db.execute(&format!(
            "BEGIN; SELECT webhooks.watch('orders', '{{*}}', condition => $${comparison} AND NEW.tags && ARRAY['x']$$); {retype}"
        ));
        let insert = "INSERT INTO orders (s, tags) VALUES ('a', '{x}'), ('it''s', '{x}'), ('it''s', '{y}')";
        assert_eq!(
            fx.db.summary_of(insert, &["record,s"]).iter().map(|event| &event[event.len() - 4..]).collect::<Vec<_>>(),
            ["it's"],
            "{comparison}"
        );
        fx.db.execute("ROLLBACK");
    }
}

#[test]
fn a_type_whose_values_a_condition_spells_keeps_its_labels_and_names() {
    let fx = watched("id int PRIMARY KEY, s stage, past stage[], seen int", "event => 'orders'");
    fx.db.execute(
        "CREATE TYPE pair AS (a int, s stage); CREATE DOMAIN pairs AS pair[]; ALTER TABLE orders ADD c pair, ADD d pairs;
         CREATE TABLE vip (id int, c pair); CREATE FUNCTION label(stage) RETURNS text IMMUTABLE RETURN $1::text;
         CREATE FUNCTION is_ok(record) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN true; END'",
    );
    let label = "ALTER TYPE stage RENAME VALUE 'b' TO 'z'";
    let attribute = ["ALTER TYPE pair RENAME ATTRIBUTE a TO z", "ALTER TYPE pair DROP ATTRIBUTE a"];
    let own = ["ALTER TABLE orders RENAME seen TO z", "ALTER TABLE orders DROP seen"];
    let other = ["ALTER TABLE vip RENAME id TO z", "ALTER TABLE vip DROP id"];
    let all = [&[label][..], &attribute, &own, &other].concat();
    let with_attributes = |further: &[&'static str]| [&all[..3], further].concat();
    for (condition, refused) in [
        ("'b' = ANY (NEW.past::text[])", vec![label]),
        ("array_to_string(NEW.past, ',') = 'b'", vec![label]),
        ("upper(NEW.s::text) <> 'B'", vec![label]),
        ("NEW.s || '!' = 'b!'", vec![label]),
        ("NEW.s = 'b'::text::stage", vec![label]),
        ("label(NEW.s) = 'b'", vec![label]),
        ("to_jsonb(ROW(NEW.s)) ->> 'f1' = 'b'", vec![label]),
        ("(SELECT jsonb_object_agg(s, 1 ORDER BY s) FROM unnest(NEW.past) s) ? 'b'", vec![label]),
        ("to_jsonb(OLD.past) - 'b' <> to_jsonb(NEW.past) - 'b'", vec![label]),
        ("OLD.s::text < NEW.s::text", vec![label]),
        ("to_jsonb(NEW.c) ->> 'a' = '1'", with_attributes(&[])),
        ("to_jsonb(NEW.d) @> '[{\"a\": 1}]'", with_attributes(&[])),
        ("to_jsonb(NEW)::text LIKE '%see%'", with_attributes(&own)),
        ("EXISTS (SELECT FROM vip v WHERE to_jsonb(v) ->> 'id' = '1')", with_attributes(&other)),
        ("NEW.s = ANY ('{a,b}') AND cardinality(NEW.past) > 0 AND OLD.c <> NEW.c AND is_ok(NEW)", vec![]),
        ("to_jsonb(OLD) <> to_jsonb(NEW) AND OLD.s::text <> NEW.s::text", vec![]),
        ("to_jsonb(OLD) - ARRAY['seen'] IS DISTINCT FROM to_jsonb(NEW) - ARRAY['seen']", own.to_vec()),
        ("EXISTS (SELECT * FROM vip WHERE c = NEW.c)", vec![]),
    ] {
        fx.db.call(&format!("watch('orders', '{{id}}', condition => $${condition}$$)"));
        for change in &all {
            let sql = format!("/* {condition} */ {change}");
            match refused.contains(change) {
                true => refuses(&fx.db, &sql, "\"orders\""),
                false => fx.db.execute(&format!("BEGIN; {sql}; INSERT INTO orders VALUES (1, 'a'); ROLLBACK")),
            }
        }
    }
    fx.db.execute(&format!(
        "SELECT webhooks.watch('orders', '{{id}}', condition => $$NEW.s = ANY ('{{a,b}}')$$); {label}"
    ));
    assert_eq!(fx.db.types_of("INSERT INTO orders VALUES (1, 'z'), (2, 'c')"), "orders.created");
}

#[test]
fn tables_that_a_condition_names_in_an_array_are_followed() {
    let fx = watched("r regclass", "event => 'orders'");
    fx.db.execute(
        "CREATE TABLE vip (); SELECT webhooks.watch('orders', '{r}', condition => $$NEW.r = ANY ('{NULL,vip}'::regclass[]) OR NEW.r = ANY ('{}'::regclass[])$$);
         ALTER TABLE vip RENAME TO best",
    );
    refuses(&fx.db, "DROP TABLE best", "best");
    assert_eq!(fx.cluster.connect().types_of("INSERT INTO orders VALUES ('best'), ('orders')"), "orders.created");
}

#[test]
fn a_column_that_a_condition_calculates_with_may_only_become_a_wider_integer() {
    let fx = watched("n int, total int", "condition => 'NEW.n / 2 = 0 AND NEW.total > 5'");
    for kind in ["numeric", "float8"] {
        refuses(&fx.db, &format!("ALTER TABLE orders ALTER n TYPE {kind}"), "calculate");
    }
    fx.db.execute("ALTER TABLE orders ALTER n TYPE bigint, ALTER total TYPE numeric");
    refuses(&fx.db, "ALTER TABLE orders ALTER n TYPE int", "calculate");
    assert_eq!(fx.db.types_of("INSERT INTO orders VALUES (1, 6), (2, 6)"), "orders.created");
}

#[test]
fn a_privilege_that_a_watch_needs_is_not_taken_in_silence() {
    let fx = watched("id int", "event => 'orders'");
    let keeper = fx.cluster.create_user("keeper", "");
    fx.db.execute(
        "CREATE ROLE reader; CREATE ROLE team IN ROLE reader; CREATE ROLE owner IN ROLE team; CREATE ROLE heir;
         CREATE SCHEMA lib AUTHORIZATION owner; CREATE TABLE lib.allowed AS SELECT 1; ALTER TABLE lib.allowed OWNER TO keeper;
         GRANT USAGE ON SCHEMA lib TO keeper; GRANT SELECT ON lib.allowed TO reader; ALTER TABLE orders OWNER TO owner;
         CREATE FUNCTION is_ok(int) RETURNS boolean RETURN true; GRANT EXECUTE ON FUNCTION is_ok TO owner;
         SELECT webhooks.watch('orders', '{id}', condition => 'is_ok(NEW.id) AND NEW.id IN (TABLE lib.allowed)');
         REVOKE ALL ON FUNCTION is_ok FROM PUBLIC",
    );
    let revoke = "REVOKE SELECT ON lib.allowed FROM reader";
    for change in [
        revoke,
        "REVOKE ALL ON FUNCTION is_ok FROM owner",
        "REVOKE reader FROM team",
        "ALTER GROUP team DROP USER owner",
        "DROP ROLE team",
        "DROP OWNED BY reader",
        "REASSIGN OWNED BY owner TO heir",
        "ALTER SCHEMA lib OWNER TO heir",
    ] {
        refuses(&fx.db, change, "permission denied");
    }
    fx.db.error("REVOKE nobody FROM team").assert_sqlstate("42704");
    let insert = "INSERT INTO orders VALUES (1)";
    assert_eq!(fx.db.types_of(insert), "orders.created");
    assert_eq!(fx.cluster.restore("restored", &fx.cluster.dump(&[])).types_of(insert), "orders.created");

    assert!(keeper.warnings_of(revoke).contains("now sends nothing"));
    assert_eq!(fx.db.warnings_of("REVOKE reader FROM team"), "");
}

/// A watch on `s.orders`, whose owner `app` needs a grant on the schema `lib`.
fn needing_a_grant() -> Fixture {
    let fx = Fixture::with_settings(&[("max_prepared_transactions", "1")]);
    fx.db.execute(
        "CREATE ROLE app; CREATE ROLE team; CREATE SCHEMA s AUTHORIZATION app CREATE TABLE orders (id int);
         CREATE SCHEMA lib; GRANT USAGE ON SCHEMA lib TO app; CREATE FUNCTION lib.is_ok(int) RETURNS boolean RETURN true;
         SELECT webhooks.watch('s.orders', '{id}', condition => 'lib.is_ok(NEW.id)')",
    );
    fx
}

#[test]
fn revoking_is_judged_by_what_the_transaction_commits() {
    let fx = needing_a_grant();
    let (revoke, grant) = ("REVOKE ALL ON SCHEMA lib FROM app", "GRANT ALL ON SCHEMA lib TO app");
    let (insert, unrelated) = ("INSERT INTO s.orders VALUES (1)", "REVOKE ALL ON SCHEMA lib FROM team");
    let immediate = "SET CONSTRAINTS ALL IMMEDIATE";
    for script in [
        format!("{revoke}; {grant}"),
        format!("{immediate}; {revoke}; {immediate}; {grant}"),
        format!("{unrelated}; SAVEPOINT a; {revoke}; ROLLBACK TO a"),
    ] {
        assert_eq!(fx.db.types_of(&format!("BEGIN; {script}; {insert}; COMMIT")), "orders.created", "{script}");
    }
    for script in [
        format!("{revoke}; {immediate}; COMMIT"),
        format!("{revoke}; PREPARE TRANSACTION 'p'"),
        format!("SAVEPOINT a; {unrelated}; ROLLBACK TO a; {revoke}; COMMIT"),
        format!("{revoke}; SAVEPOINT a; {grant}; {immediate}; ROLLBACK TO a; COMMIT"),
        format!("{revoke}; {insert}; {grant}; COMMIT"),
        format!(
            "SELECT webhooks.unwatch('s.orders'); {unrelated};
             SELECT webhooks.watch('s.orders', '{{id}}', condition => 'lib.is_ok(NEW.id)'); {revoke}; COMMIT"
        ),
    ] {
        refuses(&fx.db, &format!("BEGIN; {script}"), "permission denied");
        fx.db.execute("ROLLBACK");
    }
    fx.db.execute(&format!("BEGIN; {revoke}; DROP EXTENSION webhooks CASCADE; COMMIT"));
}

#[test]
fn revoking_neither_waits_for_a_watched_table_nor_keeps_it_locked() {
    let fx = needing_a_grant();
    let other = fx.cluster.connect();
    fx.db.execute("CREATE TABLE allowed (); GRANT SELECT ON allowed TO app; SET statement_timeout = '10s'");
    fx.db.execute("SELECT webhooks.watch('s.orders', '{id}', condition => 'EXISTS (TABLE allowed)')");
    fx.db.execute("BEGIN; REVOKE ALL ON SCHEMA lib FROM team");
    other.execute("BEGIN; LOCK s.orders, allowed NOWAIT");
    for statement in ["COMMIT", "GRANT team TO app", "REVOKE team FROM app", "DROP ROLE team"] {
        assert_eq!(fx.db.warnings_of(statement), "");
    }
}

#[test]
fn a_watch_is_guarded_though_its_owner_may_not_use_the_tables_schema() {
    let fx = needing_a_grant();
    fx.db.execute("ALTER SCHEMA s OWNER TO team");
    refuses(&fx.db, "ALTER TABLE s.orders OWNER TO team", "permission denied for schema lib");
    fx.db.execute("ALTER TABLE s.orders RENAME id TO number; ALTER FUNCTION lib.is_ok RENAME TO is_fine");
    assert_eq!(fx.db.types_of("INSERT INTO s.orders VALUES (1)"), "orders.created");
}

#[test]
fn a_dictionary_that_a_condition_names_is_followed_and_cannot_be_dropped() {
    let fx = watched("s text", "event => 'orders'");
    fx.db.execute(
        "CREATE TEXT SEARCH DICTIONARY plain (TEMPLATE = simple);
         SELECT webhooks.watch('orders', '{s}', condition => $$ts_lexize('plain', NEW.s) = '{a}'$$);
         ALTER TEXT SEARCH DICTIONARY plain RENAME TO folded",
    );
    refuses(&fx.db, "DROP TEXT SEARCH DICTIONARY folded", "folded");
    assert_eq!(fx.db.types_of("INSERT INTO orders VALUES ('A'), ('B')"), "orders.created");
}

#[test]
fn a_table_goes_only_to_an_owner_who_may_run_its_watch() {
    let fx = watched("id int", "event => 'orders'");
    fx.db.execute(
        "CREATE ROLE heir; CREATE TABLE allowed AS SELECT 1;
         SELECT webhooks.watch('orders', '{id}', condition => 'NEW.id IN (TABLE allowed)')",
    );
    refuses(&fx.db, "ALTER TABLE orders OWNER TO heir", "permission denied for table allowed");
    fx.db.execute("ALTER TABLE allowed OWNER TO heir; ALTER TABLE orders OWNER TO heir");
    refuses(&fx.db, "ALTER TABLE allowed OWNER TO CURRENT_USER", "grant that first");
    assert_eq!(fx.db.types_of("INSERT INTO orders VALUES (1), (2)"), "orders.created");
}
