//! The reference and the comments describe all that is installed, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use webhooks_e2e::manual::{Page, files_in, read_file};
use webhooks_e2e::{Cluster, Db};

/// The table rows that start with a name.
fn facts(section: &Page) -> Vec<&str> {
    section.text.lines().filter(|line| line.starts_with("| `")).collect()
}

/// Returns a complaint unless each line starts as expected.
fn mismatch(section: &Page, expected: &[String]) -> Option<String> {
    let found = facts(section);
    let agrees =
        found.len() == expected.len() && found.iter().zip(expected).all(|(line, start)| line.starts_with(start));
    let title = section.text.lines().next().unwrap_or_default();
    (!agrees).then(|| format!("{}: {title} should have these lines:\n{}", section.path, expected.join("\n")))
}

/// Unlike a `Fixture`, it leaves every setting at its default.
fn with_extension() -> (Cluster, Db) {
    let cluster = Cluster::builder().start();
    let db = cluster.connect();
    db.execute("CREATE EXTENSION webhooks");
    (cluster, db)
}

#[test]
fn every_function_and_view_has_an_entry_with_its_parameters_and_columns() {
    let (_cluster, db) = with_extension();
    let rows = db.rows(include_str!("../../sql/reference_entries.sql"));
    let mut expected = BTreeMap::from_iter(rows.iter().map(|row| (row[0].as_str(), (&row[1], &row[2]))));
    let index = Page::read("docs/reference/sql.md").text;
    let mut faults = Vec::new();
    for page in files_in("docs/reference/sql", "md").iter().map(|path| Page::read(path)) {
        let titles = Vec::from_iter(page.headings().into_iter().map(|heading| heading.title));
        // What holds for several entries stands before the first.
        let (introduction, _) = page.text.split_once("\n## ").unwrap();
        for name in &titles[1..] {
            let Some((declaration, parameters)) = expected.remove(name.as_str()) else {
                faults.push(format!("{}: {name} is not installed", page.path));
                continue;
            };
            let entry = page.section(name);
            if !entry.blocks("text").concat().split_whitespace().eq(declaration.split_whitespace()) {
                faults.push(format!("{}: {name} should be declared as\n{declaration}", page.path));
            }
            let text = format!("{introduction}{}", entry.text);
            let unexplained = parameters.split_whitespace().filter(|word| !text.contains(&format!("`{word}`")));
            faults.extend(unexplained.map(|word| format!("{}: {name} does not explain {word}", page.path)));
            faults.extend((!index.contains(&format!("`{name}`"))).then(|| format!("the index lacks {name}")));
        }
    }
    faults.extend(expected.iter().map(|(name, (declaration, _))| format!("{name} has no entry:\n{declaration}")));
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn every_setting_role_and_sqlstate_is_listed() {
    let (_cluster, db) = with_extension();
    let [settings_page, sql_page, errors] =
        ["settings", "sql", "errors"].map(|name| Page::read(&format!("docs/reference/{name}.md")));
    let settings = db.lines(
        "SELECT format('| `%s` | `%s` | %s |', name, vartype,
            coalesce('`' || nullif(current_setting(name), '') || '`', 'empty'))
         FROM pg_settings WHERE name LIKE 'webhooks.%' ORDER BY name",
    );
    let roles = db.lines("SELECT format('| `%s` |', rolname) FROM pg_roles WHERE rolname ~ '^webhooks' ORDER BY 1");
    let faults = [mismatch(&settings_page, &settings), mismatch(&sql_page.section("Roles"), &roles)];
    assert!(faults.iter().all(Option::is_none), "{faults:#?}");

    let rows = facts(&errors).into_iter().map(|row| row.split('`').collect::<Vec<_>>());
    let listed: BTreeMap<_, _> = rows.filter(|cells| is_sqlstate(cells[1])).map(|cells| (cells[1], cells[3])).collect();
    assert_eq!(listed.keys().map(|code| code.to_string()).collect::<BTreeSet<_>>(), sqlstates_in_the_source(&db));
    for (code, condition) in listed.into_iter().filter(|(_, condition)| *condition != "warning") {
        assert_eq!(sqlstate_of(&db, condition), code);
    }
}

fn is_sqlstate(text: &str) -> bool {
    text.len() == 5
        && text.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        && text.bytes().any(|byte| byte.is_ascii_digit())
}

fn sqlstate_of(db: &Db, condition: &str) -> String {
    db.error(&format!("DO $$ BEGIN RAISE {condition}; END $$")).sqlstate
}

/// Those written as codes, and those raised by name.
fn sqlstates_in_the_source(db: &Db) -> BTreeSet<String> {
    let paths = [files_in("sql/install", "sql"), vec!["src/postgres/error.rs".into()]].concat();
    let source: String = paths.iter().map(|path| read_file(path)).collect();
    let success = "00000";
    let codes = source.split(['\'', '"']).filter(|text| is_sqlstate(text) && *text != success).map(str::to_owned);
    let raised = source.split("RAISE ").skip(1).filter_map(|rest| rest.split(' ').next());
    let conditions = raised.filter(|word| word.starts_with(char::is_lowercase));
    codes.chain(conditions.map(|condition| sqlstate_of(db, condition))).collect()
}

#[test]
fn every_public_object_and_column_has_a_comment() {
    let (_cluster, db) = with_extension();
    let bare = db.lines(
        "SELECT oid::regprocedure::text FROM pg_proc
         WHERE pronamespace = 'webhooks'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL
         UNION ALL
         SELECT typname FROM pg_type
         WHERE typnamespace = 'webhooks'::regnamespace AND typcategory <> 'A'
           AND coalesce(obj_description(oid, 'pg_type'), obj_description(typrelid, 'pg_class')) IS NULL
         UNION ALL
         SELECT relname || '.' || attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
         WHERE relnamespace = 'webhooks'::regnamespace AND col_description(c.oid, attnum) IS NULL
         UNION ALL
         SELECT nspname FROM pg_namespace WHERE nspname = 'webhooks' AND obj_description(oid, 'pg_namespace') IS NULL",
    );
    assert!(bare.is_empty(), "no comment on {bare:#?}");
}
