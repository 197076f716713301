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
    ];
    let indistinguishable_in_a_dump = "DROP name; RENAME secret TO name; ADD secret text";
    let fx = Fixture::new();
    let mut inserts = Vec::new();
    for migration in migrations.into_iter().chain([indistinguishable_in_a_dump]) {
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
    for (db, inserts) in [(&fx.db, &inserts[..]), (&restored, &inserts[..migrations.len() * 2])] {
        for insert in inserts {
            let data = db.data_of(insert);
            assert!(data["record"]["id"] == 1 && !data.to_string().contains("hunter2"), "{data}");
        }
        assert!(db.watch_problems().contains("may be an excluded column"));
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
fn a_watch_that_loses_its_sql_or_its_account_sends_keys_until_it_is_mended() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TYPE size AS ENUM ('s'); CREATE TABLE allowed (); INSERT INTO allowed DEFAULT VALUES; CREATE ROLE heir;
         CREATE TABLE items (id serial PRIMARY KEY, org text, size size DEFAULT 's');
         CREATE FUNCTION whole(items, items) RETURNS json RETURN '\"whole\"'::json;
         SELECT webhooks.watch('items', payload => 'whole', account_column => 'org',
           condition => 'NEW.size = ''s'' AND EXISTS (SELECT FROM allowed)')",
    );
    let insert = "INSERT INTO items DEFAULT VALUES";
    for (change, repair) in [
        ("ALTER FUNCTION whole RENAME TO other", "ALTER FUNCTION other RENAME TO whole"),
        ("ALTER TABLE items RENAME size TO other", "ALTER TABLE items RENAME other TO size"),
        ("ALTER TABLE allowed RENAME TO other", "ALTER TABLE other RENAME TO allowed"),
        ("ALTER TABLE items DROP org", "ALTER TABLE items ADD org text"),
        ("ALTER TABLE items OWNER TO heir", "GRANT SELECT ON allowed TO heir; ALTER TYPE size RENAME TO other"),
    ] {
        let data = fx.db.data_of(&format!("{change}; {insert}"));
        assert_eq!(
            (&data["record"], &data["truncated"]),
            (&json!({"id": fx.db.int("SELECT lastval()")}), &json!(true)),
            "{change}"
        );
        assert_ne!(fx.db.watch_problems(), "");
        fx.db.execute(repair);
        assert_eq!((fx.db.data_of(insert), &*fx.db.watch_problems()), (json!("whole"), ""), "{repair}");
    }
    assert_eq!(fx.db.data_of(&format!("DROP FUNCTION whole; DROP TYPE other CASCADE; {insert}"))["truncated"], true);
}
