//! A released schema never changes without a new version and an upgrade script.
//! `make test FILTER=schema_snapshot REFRESH=1` rewrites the snapshot of an unreleased version.

use std::process::Command;
use std::{env, fs};

use ring::digest::{SHA256, digest};
use webhooks_e2e::manual::{Page, files_in, read_file, statements};
use webhooks_e2e::{Db, Fixture, Run, quote, sandbox};

fn installed_version(db: &Db) -> String {
    db.value("SELECT extversion FROM pg_extension WHERE extname = 'webhooks'")
}

/// Each major prints a view or a SQL body in its own way, so bodies are told apart by their source.
fn body_digests() -> Vec<String> {
    let script: String = files_in("sql/install", "sql").iter().map(|path| read_file(path)).collect();
    let code: String = script.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("--")).collect();
    let line_for = |statement: String| {
        let words: Vec<_> = statement.split_whitespace().collect();
        let ["CREATE", "FUNCTION" | "VIEW", name, ..] = words[..] else { return None };
        let hash = hex::encode(&digest(&SHA256, words.join(" ").as_bytes()).as_ref()[..6]);
        Some(format!("source of {}: {hash}", name.split('(').next()?))
    };
    let mut lines: Vec<_> = statements(&code).into_iter().filter_map(line_for).collect();
    lines.sort();
    lines
}

#[test]
fn the_installed_schema_is_the_snapshot_of_its_version() {
    let fx = Fixture::new();
    let version = installed_version(&fx.db);
    let lines = [fx.db.lines(include_str!("../../sql/schema_snapshot.sql")), body_digests()].concat();
    let installed = lines.join("\n") + "\n";
    let path = sandbox::project_file(&format!("sql/snapshots/{version}.txt"));
    let changelog = Page::read("CHANGELOG.md").headings();
    let is_unreleased = changelog.iter().any(|heading| heading.title == format!("{version} (unreleased)"));

    if is_unreleased && env::var("REFRESH").is_ok_and(|value| value == "1") {
        fs::write(&path, &installed).unwrap();
    }
    let diff = Command::new("diff").arg("-uN").arg(&path).arg("-").input(&installed).output().unwrap();
    let advice = match is_unreleased {
        true => "If that is intended, run: make test FILTER=schema_snapshot REFRESH=1",
        false => "It is released, so this takes a new version and an upgrade script. See docs/development.md.",
    };
    let changes = String::from_utf8_lossy(&diff.stdout);
    assert!(diff.status.success(), "{changes}\nThe schema of {version} has changed. {advice}");
}

#[test]
fn every_earlier_version_has_a_path_to_this_one() {
    let fx = Fixture::new();
    let version = installed_version(&fx.db);
    let manifest = read_file("Cargo.toml");
    assert!(manifest.contains(&format!("\nversion = \"{version}\"")), "Cargo.toml is not at {version}");

    let headings = Page::read("CHANGELOG.md").headings();
    let first_words = headings.iter().filter_map(|heading| heading.title.split(' ').next());
    let listed: Vec<_> = first_words.filter(|word| word.contains('.')).collect();
    assert_eq!(listed[0], version, "the changelog's first entry");
    for earlier in &listed[1..] {
        assert!(sandbox::project_file(&format!("sql/snapshots/{earlier}.txt")).exists(), "no snapshot of {earlier}");
        let paths = format!(
            "pg_extension_update_paths('webhooks') WHERE source = {} AND target = {} AND path IS NOT NULL",
            quote(earlier),
            quote(&version)
        );
        assert_eq!(fx.db.count(&paths), 1, "sql/upgrade has no scripts that lead from {earlier} to {version}");
    }
}
