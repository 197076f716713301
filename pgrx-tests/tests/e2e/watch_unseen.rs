//! Whoever changes a watched table's rows in a way that fires no trigger is warned.

use webhooks_e2e::Fixture;

const TABLES: &str = "
    CREATE SCHEMA old; CREATE TABLE items (id int, note text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10) PARTITION BY LIST (id);
    CREATE TABLE old.one PARTITION OF low FOR VALUES IN (1); CREATE TABLE two PARTITION OF low FOR VALUES IN (2);
    CREATE TABLE loose (LIKE items); INSERT INTO items VALUES (1); INSERT INTO loose VALUES (10)";
const CHANGES: [(&str, &str); 6] = [
    ("DROP TABLE old.one", "dropping"),
    ("DROP TABLE low", "dropping"),
    ("DROP SCHEMA old CASCADE", "dropping"),
    ("ALTER TABLE low DETACH PARTITION old.one", "detaching"),
    ("ALTER TABLE items DETACH PARTITION low", "detaching"),
    ("ALTER TABLE items ATTACH PARTITION loose FOR VALUES FROM (10) TO (20)", "attaching"),
];

#[test]
fn a_partition_that_comes_or_goes_with_rows_is_pointed_out() {
    let fx = Fixture::new();
    let warnings_of = |sql: &str| fx.db.warnings_of(&format!("BEGIN; {sql}; ROLLBACK"));
    fx.db.execute(TABLES);
    for (change, _) in CHANGES {
        assert_eq!(warnings_of(change), "", "{change}");
    }
    fx.db.call("watch('items', '{id}')");
    let empty = "DELETE FROM items; DELETE FROM loose";
    for (change, verb) in CHANGES {
        let warnings = warnings_of(change);
        assert!(warnings.starts_with(verb) && warnings.lines().count() == 1, "{change}: {warnings}");
        assert_eq!(warnings_of(&format!("SELECT webhooks.mute(); {change}")), "", "{change}");
        assert_eq!(warnings_of(&format!("{empty}; {change}")), "", "{change}");
    }
    assert_eq!(
        warnings_of("DROP TABLE two; CREATE TABLE rest PARTITION OF items DEFAULT; CREATE INDEX ON items (id)"),
        ""
    );
    assert!(!warnings_of("DROP TABLE items").contains("partition"));
    assert_eq!(warnings_of("DROP EXTENSION webhooks CASCADE; DROP TABLE low"), "");
    assert!(fx.db.warnings_of("ALTER TABLE items DETACH PARTITION low CONCURRENTLY").starts_with("detaching"));
}

#[test]
fn truncating_and_children_that_have_no_watch_are_pointed_out() {
    let fx = Fixture::new();
    assert_eq!(fx.db.warnings_of("CREATE TABLE items (id int); CREATE TABLE heir () INHERITS (items)"), "");
    assert!(fx.db.warnings_of("SELECT webhooks.watch('items', '{id}')").contains("public.heir inherits"));
    assert!(fx.db.warnings_of("TRUNCATE items").contains("makes no events"));
    assert_eq!(fx.db.warnings_of("TRUNCATE heir; SELECT webhooks.mute(); TRUNCATE items"), "");
    assert!(fx.db.warnings_of("CREATE TABLE late () INHERITS (items)").contains("public.late inherits"));
    assert!(
        fx.db
            .warnings_of("CREATE TABLE foster (id int); ALTER TABLE foster INHERIT items")
            .contains("public.foster inherits")
    );
}
