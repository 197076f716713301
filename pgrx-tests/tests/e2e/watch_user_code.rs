//! Conditions and payload functions mean what they meant when they were defined, and run under Postgres's rules.

use serde_json::json;
use webhooks_e2e::Fixture;

#[test]
fn a_later_function_or_a_temporary_view_cannot_take_a_names_place() {
    let fx = Fixture::new();
    let other = fx.cluster.create_user("other", "");
    fx.db.execute(
        "CREATE TABLE notes (s varchar, tags text[]); CREATE TABLE allowed (s text); INSERT INTO allowed VALUES ('x');
         GRANT INSERT ON notes TO other; GRANT CREATE ON SCHEMA public TO other;
         SELECT webhooks.watch('notes', '{s}', condition => $$lower(NEW.s) = 'x' AND cardinality(NEW.tags) IS NULL$$);
         SELECT webhooks.watch('notes', '{s}', event => 'listed', condition => 'lower(NEW.s) IN (TABLE allowed)')",
    );
    let fail = "LANGUAGE plpgsql AS $$ BEGIN RAISE 'ran as %', current_user; END $$";
    other.execute(&format!(
        "CREATE FUNCTION lower(varchar) RETURNS text {fail}; CREATE FUNCTION cardinality(text[]) RETURNS int {fail};
         CREATE TEMP VIEW allowed AS SELECT lower('x'::varchar) AS s; SET search_path = pg_temp, public, pg_catalog;
         INSERT INTO notes VALUES ('X'), ('Y')"
    ));
    assert_eq!(fx.db.lines("SELECT type FROM webhooks.events ORDER BY 1"), ["listed.created", "notes.created"]);
    fx.db.execute("CREATE TEMP TABLE mine ()");
    fx.db.assert_refuses("watch('notes', '{s}', condition => 'EXISTS (TABLE mine)')", "condition", "temporary");
}

#[test]
fn forced_row_security_applies_to_a_payload_function_also_under_a_foreign_keys_action() {
    let fx = Fixture::new();
    let owner = fx.cluster.create_user("owner", "IN ROLE webhooks_emitter");
    fx.db.execute("GRANT CREATE ON SCHEMA public TO owner");
    owner.execute(
        "CREATE TABLE secrets (org text); INSERT INTO secrets VALUES ('a'), ('b');
         ALTER TABLE secrets ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY own ON secrets USING (org = 'a');
         CREATE TABLE shops (id int PRIMARY KEY); CREATE TABLE orders (shop int REFERENCES shops ON DELETE CASCADE);
         CREATE FUNCTION seen(orders, orders) RETURNS json LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT json_agg(org) FROM secrets); END $$;
         SELECT webhooks.watch('orders', payload => 'seen');
         INSERT INTO shops VALUES (1); INSERT INTO orders VALUES (1); DELETE FROM shops",
    );
    assert_eq!(Vec::from_iter(fx.db.events_after(0).into_iter().map(|(_, data)| data)), [json!(["a"]), json!(["a"])]);
    assert_eq!(owner.value("SELECT seen(NULL, NULL)"), r#"["a"]"#);
}

#[test]
fn an_owner_who_loses_a_role_fails_no_open_sessions_write() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE ROLE reader; CREATE ROLE owner IN ROLE reader; CREATE TABLE allowed AS SELECT 1; GRANT SELECT ON allowed TO reader;
         CREATE TABLE orders (id int); ALTER TABLE orders OWNER TO owner;
         SELECT webhooks.watch('orders', '{id}', condition => 'NEW.id IN (TABLE allowed)')",
    );
    let (writer, insert) = (fx.cluster.connect(), "INSERT INTO orders VALUES (1)");
    assert_eq!(writer.types_of(insert), "orders.created");
    fx.cluster.create_database_in("elsewhere", "UTF8").execute("REVOKE reader FROM owner");
    assert!(writer.warnings_of(insert).contains("sends nothing"));
    fx.db.execute("GRANT reader TO owner");
    assert_eq!(writer.types_of(insert), "orders.created");
}

#[test]
fn a_condition_is_read_under_its_definers_settings_and_no_writers() {
    let fx = Fixture::new();
    fx.db.execute(
        "SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Tokyo'; CREATE TABLE bills (id int, due date, at timestamptz, note text);
         SELECT webhooks.watch('bills', '{id}', condition => $$NEW.due > '03/04/2027' AND NEW.at::date = NEW.note::date$$)",
    );
    let insert = "SET DateStyle = 'ISO, MDY'; SET TimeZone = 'America/Lima'; SET transform_null_equals = on;
        INSERT INTO bills VALUES (1, '2027-03-20', '2027-02-01 20:00Z', '02/02/2027'), (2, '2027-04-20', '2027-02-02 20:00Z', '03/02/2027')";
    for db in [&fx.cluster.restore("restored", &fx.cluster.dump(&[])), &fx.cluster.connect()] {
        assert_eq!(db.data_of(insert)["record"]["id"], 2);
    }
}

#[test]
fn a_large_column_that_the_sql_does_not_use_is_not_read() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TABLE files (id int PRIMARY KEY, state text, body text); ALTER TABLE files ALTER body SET STORAGE EXTERNAL;
         INSERT INTO files VALUES (1, 'new', repeat('x', 4000000));
         CREATE FUNCTION state(old record, new record) RETURNS json LANGUAGE plpgsql AS $$ BEGIN RETURN to_json(new.state); END $$;
         SELECT webhooks.watch('files', '{id,state}', condition => $$OLD IS NULL OR NEW.state <> 'x'$$);
         SELECT webhooks.watch('files', payload => 'state', event => 'state')",
    );
    let blocks = "SELECT pg_stat_get_xact_blocks_fetched(reltoastrelid) FROM pg_class WHERE relname = 'files'";
    let read = fx.cluster.connect().value(&format!("UPDATE files SET state = 'done'; {blocks}"));
    assert_eq!((&*read, fx.db.count("webhooks.events")), ("0", 2));
}

#[test]
fn bytes_that_are_not_text_fail_as_in_convert_to() {
    let fx = Fixture::new();
    let db = fx.cluster.create_database_in("bytes", "SQL_ASCII");
    db.install();
    db.execute("CREATE TABLE names (name text, more text[]); SELECT webhooks.watch('names', '{*}')");
    assert_eq!(db.data_of("INSERT INTO names VALUES ('Zoë')")["record"]["name"], "Zoë");
    let latin = r"convert_from('\x5a6feb', 'SQL_ASCII')";
    for sql in [
        "INSERT INTO names VALUES (_)",
        "INSERT INTO names VALUES ('', ARRAY[_])",
        "SELECT webhooks.emit('a.b', to_json(_))",
    ] {
        db.error(&sql.replace("(_)", &format!("({latin})")).replace("[_]", &format!("[{latin}]")))
            .assert_sqlstate("22021");
    }
}
