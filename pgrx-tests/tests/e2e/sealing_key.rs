//! The key that seals secrets: where it lives, how it moves, and what happens without it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use webhooks_e2e::manual::Page;
use webhooks_e2e::{Db, Fixture, Reply, Scheme};

const SECURITY: &str = "docs/guides/security.md";
const OTHER_KEY: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
const KEY_TABLE: &str = "webhooks_internal.key";

fn signs(fx: &Fixture, db: &Db, secret: &str) {
    let event = db.emit("order.paid", "{}");
    db.wait_for_delivery(&event, "state = 'success'");
    assert!(Scheme::DEFAULT.verifies(&fx.receiver.request_for(&event), secret));
}

fn import(key: &str) -> String {
    format!("SELECT webhooks.import_key('{key}')")
}

#[test]
fn the_key_moves_from_the_table_to_a_file_and_back() {
    let fx = Fixture::with_endpoint("crm");
    let key = fx.db.call("export_key()");
    let path = fx.cluster.dir().join("webhooks.key");
    let mut steps = Page::read(SECURITY).section("Moving the key").sql();
    steps.replace("/etc/postgresql/webhooks.key", path.to_str().unwrap()).run_next(&fx.db);
    assert!(fx.db.wait_for_failing_check("key").contains("import_key(webhooks.export_key())"));
    steps.run_rest(&fx.db);

    assert_eq!(fs::read_to_string(&path).unwrap().trim(), key);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fx.db.int(&format!("SELECT pg_relation_size('{KEY_TABLE}')")), 0);
    assert_eq!(fx.db.failing_checks(), [""; 0]);
    signs(&fx, &fx.db, &fx.secret);

    fx.cluster.set("webhooks.key_file", "");
    fx.db.execute(&import(&format!(" {}\r\n", key.to_uppercase())));
    assert_eq!(fx.db.count(KEY_TABLE), 1);
    signs(&fx, &fx.db, &fx.secret);
}

#[test]
fn with_a_missing_or_wrong_key_deliveries_wait_and_no_new_key_is_made() {
    let fx = Fixture::with_endpoint("crm");
    let key = fx.db.call("export_key()");
    let path = fx.cluster.write_file("key", format!("\u{feff}{key}\r\n"));
    fx.cluster.set("webhooks.key_file", &path);
    assert_eq!(fx.db.failing_checks(), ["key_private"]);
    fx.db.execute(&import(&key));
    signs(&fx, &fx.db, &fx.secret);

    let absent = format!("{path}.absent");
    let wrong = fx.cluster.write_file("wrong", OTHER_KEY);
    let damaged = fx.cluster.write_file("damaged", &key[1..]);
    for (file, problem) in [(&absent, "missing"), (&wrong, "wrong"), (&damaged, "64 hexadecimal digits")] {
        fx.cluster.set("webhooks.key_file", file);
        fx.db.emit("order.paid", "{}");
        assert!(fx.db.wait_for_failing_check("key").contains(problem));
        for call in ["generate_secret('other')", "rotate_secret()", "export_key()"] {
            fx.db.error(&format!("SELECT webhooks.{call}")).assert_mentions(problem).assert_has_hint();
        }
        fx.db.error(&import(OTHER_KEY)).assert_sqlstate("22023").assert_column("key");
        fx.db.wait_for_a_read(&fx.cluster.connect());
    }
    fx.db.error(&import("not a key")).assert_sqlstate("22023").assert_column("key");
    assert!(!fs::exists(&absent).unwrap());
    assert_eq!(fx.db.value("SELECT pending, waiting_on FROM webhooks.endpoint_stats"), "3|key");
    assert_eq!(fx.db.count("webhooks.attempts"), 1);

    fx.cluster.set("webhooks.key_file", &absent);
    fx.db.execute(&import(&key));
    fx.db.wait_for("SELECT count(*) FROM webhooks.attempts WHERE success", "4");
}

#[test]
fn a_second_database_changes_over_to_the_clusters_key_file() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", r#"headers => '{"A": "first", "B": "second"}'"#);
    fx.cluster.set("webhooks.key_file", &fx.cluster.write_file("key", OTHER_KEY));
    fx.db.error("SELECT webhooks.import_key(webhooks.export_key())").assert_mentions("reseal => true");
    assert_eq!(fx.db.count(KEY_TABLE), 1);

    Page::read(SECURITY).section("Several databases").sql().run_rest(&fx.db);
    assert_eq!(fx.db.call("export_key()"), OTHER_KEY);
    assert_eq!(fx.db.count(KEY_TABLE), 0);
    signs(&fx, &fx.db, &fx.secret);
    let request = &fx.receiver.requests()[0];
    assert_eq!((request.header("A"), request.header("B")), (Some("first"), Some("second")));
}

#[test]
fn pgcrypto_alone_recovers_a_sealed_value() {
    let fx = Fixture::new();
    let key = fx.db.call("export_key()");
    let mut query = Page::read(SECURITY).section("Recovering a value with pgcrypto").sql();
    assert_eq!(query.replace("<the exported key>", &key).run_rest(&fx.db), [format!("default|{}", fx.secret)]);
}

#[test]
fn a_publication_neither_sends_the_key_nor_replaces_the_subscribers() {
    let fx = Fixture::with_settings(&[("wal_level", "logical"), ("quote_all_identifiers", "on")]);
    fx.endpoint("crm");
    let key = fx.db.call("export_key()");
    assert_eq!(fx.db.warnings_of("CREATE PUBLICATION everything FOR ALL TABLES"), "");
    let subscriber = Fixture::with_settings(&[("wal_retrieve_retry_interval", "10ms")]);
    subscriber.db.execute("TRUNCATE webhooks_internal.secret");
    let connection = fx.cluster.conninfo("postgres");
    subscriber.db.execute(&format!("CREATE SUBSCRIPTION copy CONNECTION '{connection}' PUBLICATION everything"));
    subscriber.db.wait_for("SELECT count(*) FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')", "0");

    assert!(!fx.db.value(&format!("SELECT k::text FROM {KEY_TABLE} k")).contains(&key));
    subscriber.db.error("SELECT webhooks.export_key()").assert_mentions("wrong");
    subscriber.db.execute(&format!("SET session_replication_role = replica; {}", import(&key)));

    // The publisher replaces its row, and then truncates the table.
    fx.db.execute(&import(&key));
    fx.cluster.set("webhooks.key_file", fx.cluster.dir().join("webhooks.key").to_str().unwrap());
    fx.cluster.connect().execute(&import(&key));
    fx.db.call("hold('crm')");
    subscriber.db.wait_for("SELECT held FROM webhooks.endpoints", "t");
    assert_eq!(subscriber.db.call("export_key()"), key);
    fx.db.call("release('crm')");
    signs(&fx, &fx.db, &fx.secret);
    assert_eq!(fx.db.failing_checks(), [""; 0]);
}

#[test]
fn the_key_outlasts_a_refresh_of_every_materialized_view() {
    let fx = Fixture::with_endpoint("crm");
    let key = fx.db.call("export_key()");
    let view = fx.db.value("SELECT format('%I.%I', schemaname, matviewname) FROM pg_matviews");
    fx.db.execute(&format!("REFRESH MATERIALIZED VIEW {view}; REFRESH MATERIALIZED VIEW CONCURRENTLY {view}"));
    for role in ["origin", "replica"] {
        let empty = format!("SET session_replication_role = {role}; REFRESH MATERIALIZED VIEW {view} WITH NO DATA");
        fx.db.error(&empty).assert_sqlstate("55000").assert_mentions("key");
    }
    fx.db.execute("CREATE SCHEMA shop; GRANT ALL ON SCHEMA shop TO PUBLIC");
    let own =
        "CREATE MATERIALIZED VIEW shop.key_mask AS SELECT 1; REFRESH MATERIALIZED VIEW shop.key_mask WITH NO DATA";
    fx.cluster.create_user("shop", "").execute(own);
    assert_eq!(fx.db.call("export_key()"), key);
    assert!(!fx.cluster.dump(&[]).contains(&view));
}

#[test]
fn no_secret_is_in_any_view_table_dump_or_log() {
    let fx = Fixture::new();
    let (token, imported) = ("token-0f1e2d3c4b", "whsec_c2VjcmV0LXRoYXQtd2FzLWltcG9ydGVkLTEyMzQ=");
    fx.receiver.reply("/crm", Reply::status(500).body(format!("bad token {token}")));
    let headers = format!(r#"headers => '{{"X-Token": "{token}"}}'"#);
    fx.endpoint_with("crm", &format!("{headers}, profile => 'standard', secret => '{imported}'"));
    let rotated = fx.db.call("rotate_secret(endpoint => 'crm', overlap => '1 day')");
    fx.emit_and_wait("attempts = 1");
    let key = fx.db.call("export_key()");
    for refused in [
        format!("generate_secret(secret => '{imported}')"),
        format!("rotate_secret(secret => '{imported} {imported}')"),
        format!("rotate_secret(endpoint => 'absent', secret => '{imported}')"),
        format!("create_endpoint('ftp://example.com', {headers})"),
        format!(r#"update_endpoint('crm', headers => '{{"X-Token": "{token}\n{token}"}}')"#),
        format!("import_key('{key}0')"),
    ] {
        let error = format!("{:?}", fx.db.error(&format!("SELECT webhooks.{refused}")));
        assert!(![token, imported, &key].iter().any(|secret| error.contains(secret)), "{error}");
    }

    fx.db.execute("ANALYZE");
    let reader = fx.cluster.create_user("reader", "IN ROLE pg_read_all_data, pg_monitor, webhooks_admin");
    let relations = "SELECT oid::regclass FROM pg_class
                     WHERE relnamespace::regnamespace::text LIKE 'webhooks%' AND relkind IN ('r', 'v', 'm')";
    let mut seen = fx.cluster.log() + &fx.db.read_all_views() + &fx.cluster.dump(&[]);
    seen += &fx.cluster.dump(&["-U", "reader"]);
    for relation in fx.db.lines(relations).iter().map(String::as_str).chain(["pg_stats"]) {
        match reader.try_rows(&format!("TABLE {relation}")) {
            Ok(rows) => seen += &rows.concat().concat(),
            Err(error) => drop(error.assert_sqlstate("42501")),
        }
    }
    assert!(seen.contains("X-Token"));
    let encoded = [imported, &rotated, &fx.secret].map(|secret| secret.trim_start_matches("whsec_"));
    let decoded = encoded.map(|secret| hex::encode(BASE64.decode(secret).unwrap()));
    for secret in [token, &key].into_iter().chain(encoded).chain(decoded.iter().map(String::as_str)) {
        assert!(!seen.contains(secret) && !seen.contains(&hex::encode(secret)), "{secret}");
    }
}
