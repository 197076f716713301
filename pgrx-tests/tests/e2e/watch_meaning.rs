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
fn a_label_that_a_condition_has_in_any_string_keeps_its_name() {
    let fx = watched("id int PRIMARY KEY, s stage", "event => 'orders'");
    for condition in ["NEW.s::text = ANY ('{a,b}')", "to_jsonb(NEW) ->> 's' = 'b'", r#"to_jsonb(NEW) @> '{"s": "b"}'"#]
    {
        fx.db.call(&format!("watch('orders', '{{id}}', condition => $${condition}$$)"));
        refuses(&fx.db, "ALTER TYPE stage RENAME VALUE 'b' TO 'z'", "'b' in a string");
    }
    fx.db.execute("SELECT webhooks.watch('orders', '{id}', condition => $$NEW.s = ANY ('{a,b}')$$); ALTER TYPE stage RENAME VALUE 'b' TO 'z'");
    assert_eq!(fx.db.types_of("INSERT INTO orders VALUES (1, 'z'), (2, 'c')"), "orders.created");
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
