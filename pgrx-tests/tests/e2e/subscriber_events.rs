//! Subscriber events from the user's own tables.

use serde_json::json;
use webhooks_e2e::Fixture;

const ADA: &str =
    "INSERT INTO subscribers VALUES (1, 'default', 'ada@example.com', 'Ada', 'active', '2026-07-16 12:30:00.5+02')";
const RENAME: &str = "UPDATE subscribers SET first_name = first_name || '.'";

fn seven_tables() -> Fixture {
    let fx = Fixture::with_settings(&[("max_prepared_transactions", "2")]);
    fx.db.run_project_file("examples/subscribers.sql");
    fx.db.execute(
        "INSERT INTO fields VALUES (1, 'CITY'); INSERT INTO tags VALUES (2, 'vip'), (10, 'beta'); INSERT INTO forms VALUES (1, 'Footer')",
    );
    fx
}

fn with_ada() -> Fixture {
    let fx = seven_tables();
    fx.db.execute(&format!("{ADA}; INSERT INTO subscriber_tags VALUES (1, 2)"));
    fx
}

#[test]
fn a_new_subscriber_is_sent_once_and_complete() {
    let fx = seven_tables();
    fx.db.run_project_file("examples/subscribers.sql");
    fx.endpoint("crm");
    let events = fx.db.events_of(&format!(
        "{ADA}; INSERT INTO subscriber_fields VALUES (1, 1, 'Oslo'); INSERT INTO subscriber_tags VALUES (1, 2);
         UPDATE subscribers SET first_name = NULL; INSERT INTO form_submissions (form_id, subscriber_id) VALUES (1, 1)"
    ));
    let vip = json!({"id": 2, "name": "vip"});
    let subscriber = json!({
        "id": 1, "email": "ada@example.com", "first_name": null, "status": "active", "registered_at": "2026-07-16T10:30:00Z",
        "fields": [{"id": 1, "personalization_tag_name": "CITY", "value": "Oslo"}], "tags": [vip],
    });
    let expected = [
        ("subscriber.created".to_owned(), json!({"subscriber": subscriber})),
        ("subscriber.tag_added".to_owned(), json!({"subscriber": subscriber, "tag": vip})),
        ("form.submitted".to_owned(), json!({"subscriber": subscriber, "form": {"id": 1, "name": "Footer"}})),
    ];
    assert_eq!(events, expected);
    assert_eq!(fx.db.value("SELECT DISTINCT subject FROM webhooks.events"), "subscriber:1");
    assert!(fx.receiver.wait_for(3).iter().all(|request| request.data()["subscriber"] == subscriber));
}

#[test]
fn a_transaction_gives_the_events_of_its_net_change() {
    let fx = with_ada();
    for (sql, expected) in [
        (
            "UPDATE subscribers SET email = 'a@example.com'; INSERT INTO subscriber_fields VALUES (1, 1, 'x')",
            "subscriber.updated",
        ),
        ("UPDATE subscriber_fields SET value = 'y'", "subscriber.updated"),
        ("UPDATE subscribers SET email = email; UPDATE subscriber_fields SET value = value", ""),
        ("UPDATE subscribers SET first_name = 'B'; UPDATE subscribers SET first_name = 'Ada'", ""),
        ("DELETE FROM subscriber_tags; INSERT INTO subscriber_tags VALUES (1, 2)", ""),
        ("UPDATE subscribers SET status = 'unsubscribed'", "subscriber.unsubscribed"),
        ("UPDATE subscribers SET status = 'unsubscribed'", ""),
        ("UPDATE subscribers SET status = 'active'", "subscriber.updated"),
        (
            "UPDATE subscribers SET status = ' Unsubscribed', first_name = 'C'",
            "subscriber.updated subscriber.unsubscribed",
        ),
        ("UPDATE subscriber_tags SET tag_id = 10", "subscriber.tag_added subscriber.tag_removed"),
        ("DELETE FROM fields", "subscriber.updated"),
        (
            "INSERT INTO form_submissions (form_id, subscriber_id) VALUES (1, 1), (1, 1)",
            "form.submitted form.submitted",
        ),
        ("SELECT webhooks.mute(); UPDATE subscribers SET first_name = 'D'", ""),
        ("DELETE FROM subscribers", ""),
        ("INSERT INTO subscribers (email) VALUES ('b@example.com'); DELETE FROM subscribers", ""),
    ] {
        assert_eq!(fx.db.types_of(sql), expected, "{sql}");
    }
}

#[test]
fn deleting_a_tag_removes_it_from_each_subscriber_with_or_without_a_cascade() {
    let fx = seven_tables();
    fx.db.execute(
        "INSERT INTO subscribers (email) SELECT n FROM generate_series(1, 1001) n;
         INSERT INTO subscriber_tags SELECT s.id, t.id FROM subscribers s, tags t WHERE t.id = 2 OR s.id = 1",
    );
    let events = fx.db.events_of("DELETE FROM tags WHERE id = 2");
    assert_eq!(events.len(), 1001);
    assert!(events.iter().all(|(kind, data)| kind == "subscriber.tag_removed" && data["tag"]["name"] == "vip"));

    fx.db.execute(
        "ALTER TABLE subscriber_tags DROP CONSTRAINT subscriber_tags_tag_id_fkey, DROP CONSTRAINT subscriber_tags_pkey",
    );
    assert_eq!(fx.db.types_of("INSERT INTO subscriber_tags VALUES (1, 10)"), "", "a second link adds no tag");
    let data = fx.db.data_of("DELETE FROM tags");
    assert_eq!((&data["tag"]["name"], &data["subscriber"]["tags"]), (&json!("beta"), &json!([])));
}

#[test]
fn savepoints_and_prepared_transactions_keep_only_what_commits() {
    let fx = with_ada();
    let unwatch = "SELECT webhooks.unwatch('tags')";
    for steps in [
        format!(
            "SAVEPOINT a; DELETE FROM tags; SAVEPOINT b; DELETE FROM subscribers; RELEASE b; ROLLBACK TO a; {RENAME}"
        ),
        format!("SAVEPOINT a; {RENAME}; RELEASE a; SAVEPOINT b; DELETE FROM tags; ROLLBACK TO b"),
        format!("{RENAME}; SAVEPOINT a; {unwatch}; ROLLBACK TO a"),
    ] {
        assert_eq!(fx.db.types_of(&format!("BEGIN; {steps}; COMMIT")), "subscriber.updated", "{steps}");
    }
    assert_eq!(fx.db.types_of(&format!("BEGIN; {RENAME}; ROLLBACK")), "");
    fx.cluster.connect().execute(&format!("BEGIN; {RENAME}"));
    assert_eq!(fx.db.types_of(&format!("BEGIN; {RENAME}; PREPARE TRANSACTION 'p'")), "");
    assert_eq!(fx.db.types_of("COMMIT PREPARED 'p'"), "subscriber.updated");
    assert_eq!(fx.db.types_of(&format!("{RENAME}; {unwatch}; DELETE FROM tags")), "subscriber.updated");
    assert_eq!(fx.db.count("pg_trigger WHERE tgname LIKE 'webhooks%'"), 0);

    fx.db.run_project_file("examples/subscribers.sql");
    fx.db.execute(&format!("{RENAME}; SET CONSTRAINTS ALL IMMEDIATE; DROP EXTENSION webhooks CASCADE"));
}

#[test]
fn one_table_can_hold_the_fields_and_the_tags() {
    let fx = Fixture::new();
    fx.db.execute(
        r#"CREATE TYPE state AS ENUM ('in', 'out');
           CREATE TABLE contacts (id bigint, org_id int, email_address text, state state, created_at date, attrs jsonb, tags text[]);
           SELECT webhooks.watch_subscribers('contacts', unsubscribed_status => 'out', columns => '{
             "subscribers.email": "Email_Address ", "subscribers.account": "org_id", "subscribers.first_name": null,
             "subscribers.status": "state", "subscribers.registered_at": "created_at",
             "subscribers.fields": "attrs", "subscribers.tags": "tags"}');
           SET TimeZone = 'Asia/Tokyo'"#,
    );
    let events = fx.db.events_of(
        r#"INSERT INTO contacts VALUES (5, 7, 'a@example.com', 'in', '2026-07-16', '{"age": 3}', '{a,a,NULL}')"#,
    );
    let subscriber = json!({
        "id": 5, "email": "a@example.com", "first_name": null, "status": "in", "registered_at": "2026-07-16T00:00:00Z",
        "fields": [{"id": "age", "personalization_tag_name": "age", "value": 3}], "tags": [{"id": "a", "name": "a"}],
    });
    assert_eq!((events.len(), &events[0].1["subscriber"]), (2, &subscriber));
    for (change, expected) in [
        ("tags = '{{b},{a}}'", "subscriber.tag_added"),
        ("tags = '{b}'", "subscriber.tag_removed"),
        ("attrs = '[]'", "subscriber.updated"),
        ("state = 'out'", "subscriber.unsubscribed"),
    ] {
        assert_eq!(fx.db.types_of(&format!("UPDATE contacts SET {change}")), expected, "{change}");
    }
    assert_eq!(fx.db.value("SELECT DISTINCT account FROM webhooks.events"), "7");
    let oversized = fx.db.data_of("UPDATE contacts SET email_address = repeat('x', 9000000)");
    assert_eq!(oversized, json!({"subscriber": {"id": 5}, "truncated": true}));
}

#[test]
fn ids_may_be_of_any_type() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE EXTENSION citext; CREATE TYPE colour AS ENUM ('red'); CREATE DOMAIN tag_key AS colour;
         CREATE TABLE people (id citext PRIMARY KEY, email text, first_name text, status text, registered_at timestamp)
           PARTITION BY HASH (id);
         CREATE TABLE all_people PARTITION OF people FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         CREATE TABLE tags (id tag_key, name text); CREATE TABLE links (subscriber_id citext, tag_id colour);
         SELECT webhooks.watch_subscribers('people', tags => 'tags', subscriber_tags => 'links');
         INSERT INTO tags VALUES ('red', 'Red'); INSERT INTO people VALUES ('Ada')",
    );
    let data = fx.db.data_of("ALTER TYPE colour RENAME TO hue; INSERT INTO links VALUES ('ADA', 'red')");
    assert_eq!((&data["subscriber"]["id"], &data["tag"]), (&json!("Ada"), &json!({"id": "red", "name": "Red"})));
    assert_eq!(fx.db.watch_problems(), "");
}

#[test]
fn a_commit_outlasts_a_migration_that_it_had_to_wait_for() {
    let fx = with_ada();
    let (writer, migration) = (fx.cluster.connect(), fx.cluster.connect());
    writer.execute(RENAME);
    writer.execute(&format!("BEGIN; {RENAME}"));
    migration.execute("BEGIN; ALTER TABLE tags RENAME TO labels");
    let before = fx.db.count("webhooks.events");
    migration.race("COMMIT", || writer.execute("COMMIT"));
    assert_eq!(fx.db.events_after(before)[0].1["subscriber"]["tags"][0]["name"], "vip");
}

#[test]
fn a_schema_change_neither_fails_the_commit_nor_loses_the_event() {
    let fx = with_ada();
    let whole = fx.db.data_of("UPDATE subscribers SET status = 'new'")["subscriber"].take();
    let tag = |change: &str| {
        let data = fx.db.data_of(&format!("INSERT INTO subscriber_tags VALUES (1, 10); {change}"));
        assert_eq!(
            fx.db.data_of("DELETE FROM subscriber_tags AS t WHERE to_jsonb(t)::text LIKE '%10%'")["subscriber"],
            whole,
            "{change}"
        );
        assert_eq!(data["tag"], json!({"id": 10, "name": "beta"}));
    };
    tag("ALTER TABLE tags RENAME TO labels");
    tag("ALTER SCHEMA public RENAME TO app; SET search_path = app");
    tag("ALTER TABLE subscribers ALTER id TYPE int");
    tag("ALTER TABLE subscriber_tags RENAME tag_id TO label_id; ALTER TABLE subscribers RENAME registered_at TO since");
    assert_eq!(fx.db.watch_problems(), "");
    for change in [
        "subscriber_tags DROP CONSTRAINT subscriber_tags_subscriber_id_fkey, ALTER subscriber_id TYPE text",
        "subscriber_tags DROP label_id CASCADE",
        "subscribers DROP account CASCADE",
    ] {
        fx.db.error(&format!("ALTER TABLE {change}")).assert_sqlstate("2BP01").assert_mentions("watch_subscribers");
    }

    fx.db.execute(
        "CREATE ROLE outsider; REVOKE ALL ON SCHEMA app FROM PUBLIC; ALTER TABLE subscribers OWNER TO outsider",
    );
    fx.db.take_notices();
    assert_eq!(fx.db.types_of(RENAME), "");
    fx.db.take_notices().remove(0).assert_mentions("sends nothing");
    assert!(fx.db.watch_problems().contains("permission denied"));
    fx.db.execute("GRANT USAGE ON SCHEMA app TO outsider");
    assert_eq!(fx.db.data_of(RENAME)["subscriber"]["tags"], whole["tags"]);
    assert_eq!(fx.db.data_of(&format!("{RENAME}; DROP TABLE labels CASCADE"))["subscriber"]["tags"], json!([]));
    assert_eq!(fx.db.watch_problems(), "");
}

#[test]
fn a_transaction_that_turns_read_only_still_commits_its_events() {
    let fx = with_ada();
    assert_eq!(fx.db.types_of(&format!("BEGIN; {RENAME}; SET TRANSACTION READ ONLY; COMMIT")), "subscriber.updated");
}

#[test]
fn a_copied_schema_reads_only_its_own_tables() {
    let fx = with_ada();
    let dump = fx.cluster.dump(&["--schema-only", "--table=public.*"]);
    fx.db.execute("ALTER SCHEMA public RENAME TO original; CREATE SCHEMA public");
    fx.cluster.psql("postgres", &dump);
    assert_eq!(fx.db.watch_problems(), "");
    assert_eq!(fx.db.data_of(ADA)["subscriber"]["tags"], json!([]));
    fx.db.execute("DROP TABLE subscriber_tags, tags");
    assert_eq!(fx.db.data_of(RENAME)["subscriber"]["tags"], json!([]));
    assert_eq!(fx.db.data_of("UPDATE original.subscribers SET status = 'x'")["subscriber"]["tags"][0]["name"], "vip");
}

#[test]
fn tables_that_do_not_fit_are_refused_and_the_old_watch_stays() {
    let fx = with_ada();
    fx.db.execute("CREATE TABLE odd (id json, name text, subscriber_id text, tag_id bigint)");
    for (arguments, sqlstate, parameter) in [
        ("tags => 'tags'", "22023", "subscriber_tags"),
        ("tags => 'tags', subscriber_tags => 'odd'", "22023", "columns"),
        (r#"columns => '{"subscribers.email": "nope"}'"#, "42703", "columns"),
        (r#"columns => '{"subscribers.mail": "email"}'"#, "22023", "columns"),
        (r#"columns => '{"subscribers.tags": "email"}'"#, "22023", "columns"),
    ] {
        let error = fx.db.error(&format!("SELECT webhooks.watch_subscribers('subscribers', {arguments})"));
        error.assert_sqlstate(sqlstate).assert_column(parameter);
    }
    assert_eq!(fx.db.types_of("DELETE FROM tags"), "subscriber.tag_removed");
}
