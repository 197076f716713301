//! Events that wait for commit outlast whatever the transaction goes on to do to their table.

use webhooks_e2e::Fixture;

const TABLES: &str = "
    SET client_min_messages = error; DROP SCHEMA IF EXISTS shop CASCADE; CREATE SCHEMA shop; SET search_path = shop;
    CREATE DOMAIN note AS text; CREATE TABLE scratch (id int);
    CREATE TABLE people (id int PRIMARY KEY, email text, first_name note, status text, registered_at date, spare text)
      PARTITION BY LIST (id);
    CREATE TABLE part PARTITION OF people DEFAULT;
    CREATE TABLE tags (id int, name text); CREATE TABLE links (subscriber_id int, tag_id int); INSERT INTO tags VALUES (1, 'vip');
    SELECT webhooks.watch('people', '{email,first_name}', at_commit => true),
      webhooks.watch_subscribers('people', tags => 'tags', subscriber_tags => 'links')";
const WRITE: &str = "INSERT INTO people VALUES (1, 'ada', 'Ada'); INSERT INTO links VALUES (1, 1)";

#[test]
fn a_change_gives_its_events_before_its_table_is_dropped_emptied_or_reshaped() {
    let fx = Fixture::new();
    for statement in [
        "DROP TABLE people",
        "DROP TABLE IF EXISTS nothing, shop.part",
        "DROP TABLE tags, links",
        "DROP SCHEMA shop CASCADE",
        "DROP DOMAIN note CASCADE",
        "DROP TRIGGER webhooks_people ON people",
        "SELECT webhooks.unwatch('people')",
        "TRUNCATE people",
        "TRUNCATE part",
        "TRUNCATE scratch, tags",
        "ALTER TABLE people DETACH PARTITION part",
        "ALTER TABLE people DROP email",
        "ALTER TABLE people RENAME email TO former; ALTER TABLE people RENAME spare TO email",
        "SAVEPOINT a; DROP TABLE people; ROLLBACK TO a",
        "SAVEPOINT a; DROP EXTENSION webhooks CASCADE; ROLLBACK TO a",
    ] {
        fx.db.execute(TABLES);
        let sent = fx.db.summary_of(&format!("BEGIN; {WRITE}; {statement}; COMMIT"), &["record,email", "tag,name"]);
        let (made, later) = sent.split_at(sent.len().min(3));
        let expected = [
            "default|people.created|people:1|ada|NULL",
            "default|subscriber.created|subscriber:1|NULL|NULL",
            "default|subscriber.tag_added|subscriber:1|NULL|vip",
        ];
        assert_eq!(made, expected, "{statement}");
        assert!(later.len() <= 1 && later.iter().all(|event| event.contains("subscriber.updated")), "{later:?}");
    }
}

#[test]
fn statements_about_other_things_do_not_split_the_net_change() {
    let fx = Fixture::new();
    fx.db.execute(TABLES);
    let others =
        "TRUNCATE scratch; ALTER TABLE scratch ADD n int; DROP TABLE scratch CASCADE; GRANT SELECT ON people TO PUBLIC";
    assert_eq!(fx.db.types_of(&format!("{WRITE}; {others}; DELETE FROM people")), "");
}

#[test]
fn a_commit_is_refused_if_its_watch_has_vanished_unseen() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE TEMP TABLE drafts (id int PRIMARY KEY); SELECT webhooks.watch('drafts', '{id}', at_commit => true)",
    );
    fx.db
        .error("INSERT INTO drafts VALUES (1); DISCARD TEMP")
        .assert_sqlstate("55000")
        .assert_mentions("flush_watches");
    assert_eq!(fx.db.types_of("INSERT INTO drafts VALUES (1); DROP TABLE drafts"), "drafts.created");
}

#[test]
fn the_applications_deferred_triggers_count_towards_the_net_change() {
    let fx = Fixture::new();
    fx.db.execute(&format!(
        "{TABLES}; CREATE FUNCTION count_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           UPDATE people SET email = email || '.' WHERE length(email) < 6; RETURN NULL;
         END $$;
         CREATE CONSTRAINT TRIGGER zealous AFTER INSERT OR UPDATE ON people INITIALLY DEFERRED
         FOR EACH ROW EXECUTE FUNCTION count_up()"
    ));
    assert_eq!(
        fx.db.summary_of("INSERT INTO people VALUES (1, 'ada')", &["record,email"]),
        ["default|people.created|people:1|ada...", "default|subscriber.created|subscriber:1|NULL"]
    );
}
