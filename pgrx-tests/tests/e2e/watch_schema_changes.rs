//! Watches through migrations, dumps and restores.

use serde_json::json;
use webhooks_e2e::{Fixture, Run};

#[test]
fn a_renamed_column_never_sends_what_was_kept_back() {
    let migrations = [
        "RENAME secret TO hash",
        "RENAME secret TO former; ADD secret text",
        "RENAME name TO spare; RENAME secret TO name",
        "RENAME name TO spare; RENAME secret TO name; RENAME spare TO secret",
        "RENAME name TO spare; RENAME secret TO hash; RENAME spare TO secret",
        "DROP name; RENAME secret TO hash; ADD extra text",
        "DROP name; RENAME secret TO former; ADD secret text",
        "DROP name; RENAME secret TO name; ADD secret text",
        "ADD fresh text; DROP secret; RENAME fresh TO secret; ALTER secret SET DEFAULT 'hunter2'; RENAME secret TO hash",
    ];
    let fx = Fixture::new();
    let mut inserts = Vec::new();
    for migration in migrations {
        for selection in ["'{*}', exclude => '{secret}'", "'{id,name}'"] {
            let table = format!("users_{}", inserts.len());
            fx.db.execute(&format!(
                "CREATE TABLE {table} (id int, gap int, name text, secret text DEFAULT 'hunter2'); ALTER TABLE {table} DROP gap;
                 SELECT webhooks.watch('{table}', {selection});
                 ALTER TABLE {table} {}",
                migration.replace("; ", &format!("; ALTER TABLE {table} "))
            ));
            inserts.push(format!("INSERT INTO {table} VALUES (1)"));
        }
    }
    let restored = fx.cluster.create_database("restored");
    fx.cluster.psql("restored", &fx.cluster.command("pg_dump").arg("--schema-only").run());
    for db in [&fx.db, &restored] {
        for insert in &inserts {
            let data = db.data_of(insert);
            assert!(data["record"]["id"] == 1 && !data.to_string().contains("hunter2"), "{data}");
        }
        assert_eq!(db.watch_problems(), "");
    }
}

#[test]
fn a_rename_is_followed_however_it_reaches_the_table() {
    let fx = Fixture::new();
    let columns = "(id int, secret text)";
    for (table, definition, migration) in [
        (
            "heir",
            format!("CREATE TABLE base {columns}; CREATE TABLE heir () INHERITS (base)"),
            "ALTER TABLE base RENAME",
        ),
        (
            "typed",
            format!("CREATE TYPE pair AS {columns}; CREATE TABLE typed OF pair"),
            "ALTER TYPE pair RENAME ATTRIBUTE",
        ),
        (
            "parted",
            format!(
                "CREATE TABLE parted {columns} PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parted DEFAULT"
            ),
            "ALTER TABLE parted RENAME",
        ),
        (
            "quiet",
            format!("CREATE TABLE quiet {columns}"),
            "SET LOCAL session_replication_role = replica; ALTER TABLE quiet RENAME",
        ),
    ] {
        fx.db.execute(&format!("{definition}; SELECT webhooks.watch('{table}', '{{*}}', exclude => '{{secret}}')"));
        let insert = format!("INSERT INTO {table} VALUES (1, 'hunter2')");
        fx.db.execute(&insert);
        let cascade = if table == "typed" { "CASCADE" } else { "" };
        fx.cluster.connect().execute(&format!("{migration} secret TO \"Pass Wörd\" {cascade}"));
        assert_eq!(fx.db.data_of(&insert)["record"], json!({"id": 1}), "{migration}");
    }
    fx.db.execute("ALTER TABLE quiet DISABLE TRIGGER USER; ALTER TABLE quiet RENAME \"Pass Wörd\" TO other");
    assert_eq!(fx.db.types_of("INSERT INTO quiet VALUES (2)"), "");
}

#[test]
fn a_rename_is_followed_by_a_watch_that_is_newer_than_its_snapshot() {
    let (fx, insert) = (Fixture::new(), "INSERT INTO users VALUES (1, 'hunter2')");
    fx.db.execute("CREATE TABLE users (id int, secret text)");
    let migration = fx.cluster.connect();
    migration.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    fx.db.call("watch('users', '{*}', exclude => '{secret}')");
    migration.execute("ALTER TABLE users RENAME secret TO hash; COMMIT");
    assert_eq!(fx.db.data_of(insert)["record"], json!({"id": 1}));
}

#[test]
fn a_column_that_replaces_a_listed_one_is_sent() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TABLE orders (id int, total int, card text); SELECT webhooks.watch('orders', '{id,total}');
         ALTER TABLE orders ADD wider bigint; ALTER TABLE orders RENAME total TO old; ALTER TABLE orders RENAME wider TO total",
    );
    let data = fx.db.data_of("INSERT INTO orders (id, old, total) VALUES (1, 2, 3)");
    assert_eq!((&data["record"], &*fx.db.watch_problems()), (&json!({"id": 1, "total": 3}), ""));
}

#[test]
fn a_truncated_event_does_not_show_a_key_that_was_kept_back() {
    let fx = Fixture::with_settings(&[("webhooks.max_payload_size", "1kB")]);
    fx.db.execute(
        "CREATE TABLE sessions (token text, org int, note text, PRIMARY KEY (token, org));
         CREATE FUNCTION note(old sessions, new sessions) RETURNS json RETURN to_json(new.note)",
    );
    for (token, selection) in
        ["'{org,note}'", "'{*}', exclude => '{token}'", "payload => 'note', exclude => '{token}'"].iter().enumerate()
    {
        fx.db.execute(&format!("SELECT webhooks.watch('sessions', {selection})"));
        let data = fx.db.data_of(&format!("INSERT INTO sessions VALUES ({token}, 7, repeat('x', 2000))"));
        assert_eq!((&data["record"], &data["truncated"]), (&json!({"org": 7}), &json!(true)), "{selection}");
    }
}

#[test]
fn a_subscriber_column_is_followed_through_a_dump_and_gives_way_to_its_replacement() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TABLE people (id int PRIMARY KEY, first_name text, status text, registered_at date, email text, secret text);
         SELECT webhooks.watch_subscribers('people');
         ALTER TABLE people DROP first_name; ALTER TABLE people RENAME email TO mail; ALTER TABLE people RENAME mail TO address",
    );
    let restored = fx.cluster.create_database("restored");
    fx.cluster.psql("restored", &fx.cluster.command("pg_dump").arg("--schema-only").run());
    for db in [&fx.db, &restored] {
        let email = |sql: &str| db.data_of(sql)["subscriber"]["email"].clone();
        assert_eq!(email("INSERT INTO people (id, address, secret) VALUES (1, 'old', 'hunter2')"), "old");
        db.execute("ALTER TABLE people ADD wider text; ALTER TABLE people RENAME wider TO email");
        assert_eq!(email("INSERT INTO people (id, address, email) VALUES (2, 'old', 'new')"), "new");
    }
}

#[test]
fn harmless_changes_and_a_restore_leave_a_watch_whole() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TABLE users (id int PRIMARY KEY, secret text, junk int, name text);
         SELECT webhooks.watch('users', '{*}', exclude => '{secret}');
         INSERT INTO users VALUES (1)",
    );
    fx.cluster.connect().execute(
        "ALTER TABLE users DROP junk, ADD age int DEFAULT 3, ALTER id TYPE bigint;
         ALTER TABLE users RENAME name TO nickname; ALTER TABLE users RENAME TO people",
    );
    assert_eq!(fx.db.data_of("DELETE FROM people")["old_record"], json!({"id": 1, "nickname": null, "age": 3}));
    fx.db.execute("ALTER SCHEMA public RENAME TO app");
    let restored = fx.cluster.create_database("restored");
    fx.cluster.psql("restored", &fx.cluster.command("pg_dump").arg("--schema-only").run());
    for db in [&fx.db, &restored] {
        let (kind, data) = db.events_of("INSERT INTO app.people VALUES (2)").remove(0);
        assert_eq!([&json!(kind), &data["schema"], &data["table"]], ["users.created", "app", "people"]);
        assert_eq!((&data["record"], &*db.watch_problems()), (&json!({"id": 2, "nickname": null, "age": 3}), ""));
    }
}

#[test]
fn a_renamed_account_column_still_names_the_account_and_a_renamed_table_warns_of_a_second_watch() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TABLE orders (id char(8) PRIMARY KEY, org char(8), status text);
         SELECT webhooks.watch('orders', '{id}', changed => '{status}', account_column => 'org');
         ALTER TABLE orders RENAME org TO tenant; ALTER TABLE orders RENAME status TO stage; ALTER TABLE orders RENAME TO sales;
         INSERT INTO sales VALUES ('a', 'acme'); UPDATE sales SET tenant = 'acme  '",
    );
    assert_eq!(fx.db.value("SELECT account, subject FROM webhooks.events"), "acme|orders:a");
    assert_eq!(fx.db.watch_problems(), "");
    fx.db.call("watch('sales', '{id}')");
    fx.db.take_notices().remove(0).assert_mentions("also has a watch for \"orders\"");
}
