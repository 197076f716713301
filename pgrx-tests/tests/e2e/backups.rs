//! Dumps, copies and upgrades keep everything, and a copy sends nothing until it is released.

use webhooks_e2e::manual::Page;
use webhooks_e2e::worker::Worker;
use webhooks_e2e::{Cluster, Db, Fixture, Installation, Reply, Run, Scheme, wait_until};

const OPERATIONS: &str = "docs/guides/operations.md";
const KEPT_VIEWS: [&str; 8] =
    ["endpoints", "secrets", "events", "deliveries", "attempts", "event_types", "profiles", "watches"];

fn production() -> Fixture {
    production_on(Installation::under_test())
}

/// A success, a waiting retry, a watch, a header, and a versioned event that is held.
fn production_on(installation: Installation) -> Fixture {
    let fx = Fixture::on(Cluster::builder().trusting_receivers().installation(installation).start());
    fx.db.execute(
        "SELECT webhooks.define_profile('slow', retry_delays => '{1 hour}');
         SELECT webhooks.define_event_type('stock.changed', versioned => true);
         CREATE TABLE orders (id int PRIMARY KEY);
         SELECT webhooks.watch('orders', '{id}')",
    );
    fx.endpoint_with("crm", r#"profile => 'slow', headers => '{"X-Token": "sesame"}'"#);
    fx.receiver.reply_in_turn("/crm", [Reply::ok(), Reply::status(503), Reply::ok()]);
    fx.emit_and_wait("state = 'success'");
    fx.emit_and_wait("attempts = 1");
    fx.db.wait_until("SELECT total_failures = 1 FROM webhooks.endpoint_stats");
    fx.db.call("hold_all()");
    fx.db.call("emit('stock.changed', '{}', subject => 'sku:1')");
    fx
}

fn contents(db: &Db) -> Vec<Vec<String>> {
    KEPT_VIEWS.map(|view| db.lines(&format!("SELECT v::text FROM webhooks.{view} v ORDER BY 1"))).into()
}

fn carries_on(fx: &Fixture, db: &Db) {
    let before = fx.receiver.request_count();
    db.execute(
        "SELECT webhooks.retry_now(endpoint => 'crm');
         INSERT INTO orders VALUES (1);
         SELECT webhooks.emit('stock.changed', '{}', subject => 'sku:1')",
    );
    db.wait_until_drained();
    assert_eq!(db.count("webhooks.deliveries WHERE state = 'success'"), 5);
    assert_eq!(db.value("SELECT count(DISTINCT state_version) FROM webhooks.events"), "2");
    for request in &fx.receiver.requests()[before..] {
        assert!(Scheme::DEFAULT.verifies(request, &fx.secret));
        assert_eq!(request.header("X-Token"), Some("sesame"));
    }
    db.create_endpoint("new", &fx.receiver.url("/new"), "");
}

#[test]
fn a_restored_dump_has_everything_and_sends_once_it_is_released() {
    let fx = production();
    let key = Page::read(OPERATIONS).section("Backup").sql().run_rest(&fx.db).remove(0);
    let original = contents(&fx.db);
    let plain = fx.cluster.dump(&[]);
    let archive = fx.cluster.dir().join("archive");
    fx.cluster.command("pg_dump").args(["-Fc", "postgres", "-f"]).arg(&archive).run();
    let other = Cluster::builder().trusting_receivers().start();

    for name in ["plain", "parallel"] {
        let (db, sent) = (other.create_database(name), fx.receiver.request_count());
        if name == "plain" {
            other.psql(name, &plain);
        } else {
            other.command("pg_restore").args(["-j4", "--exit-on-error", "-d", name]).arg(&archive).run();
        }
        assert_eq!(contents(&db), original);
        assert_eq!(db.failing_checks(), ["copy", "key"]);
        db.error("SELECT webhooks.release_all()").assert_sqlstate("55000").assert_column("backlog");

        let mut steps = Page::read(OPERATIONS).section("Restore").sql();
        steps.replace("<the exported key>", &key).run_next(&db);
        db.wait_for_a_read(&other.connect_to(name));
        db.error("SELECT webhooks.test_endpoint('crm')").assert_mentions("restored");
        assert_eq!(fx.receiver.request_count(), sent);
        assert_eq!(steps.run_rest(&db), [""], "one row from release_all, and none from health");
        carries_on(&fx, &db);
    }
}

#[test]
fn a_scheduled_event_that_is_overdue_waits_for_the_whole_restore_and_is_part_of_the_backlog() {
    const SUBSCRIPTIONS: &str = "COPY webhooks_internal.subscription ";
    let fx = Fixture::with_endpoint("crm");
    let key = fx.db.call("export_key()");
    let event = fx.db.call("emit('trial.ends', '{}', send_at => clock_timestamp() + '2 s')");
    let dump = fx.cluster.dump(&[]);
    fx.db.wait_for_delivery(&event, "state = 'success'");
    let (before, rest) = dump.split_once(SUBSCRIPTIONS).unwrap();
    let (subscriptions, after) = rest.split_once("\\.\n").unwrap();
    for (backlog, state) in [("send", "success"), ("cancel", "failed")] {
        let name = format!("to_{backlog}");
        let db = fx.cluster.restore(&name, &format!("{before}{after}"));
        db.call(&format!("import_key('{key}')"));
        db.wait_for_a_read(&fx.cluster.connect_to(&name));
        fx.cluster.psql(&name, &format!("{SUBSCRIPTIONS}{subscriptions}\\.\n"));
        db.call(&format!("release_all('{backlog}')"));
        db.wait_for_delivery(&event, &format!("state = '{state}'"));
    }
    assert_eq!(fx.receiver.request_count(), 2);
}

#[test]
fn releasing_a_copy_tells_of_the_tokens_that_came_with_it() {
    const RELEASE: &str = "SELECT webhooks.release_all('send')";
    let fx = Fixture::with_endpoint("crm");
    fx.db.call("create_token(expires_in => '1 microsecond')");
    let without = fx.cluster.restore("without", &fx.cluster.dump(&[]));
    let token = fx.db.value("SELECT token FROM webhooks.create_token()");
    let with = fx.cluster.restore("with", &fx.cluster.dump(&[]));
    assert_eq!([&fx.db, &without].map(|db| db.warnings_of(RELEASE)), ["", ""]);
    let warning = with.warnings_of(RELEASE);
    assert!(warning.contains("since: 1") && warning.contains("revoke_token"), "{warning}");
    with.call(&format!("use_token('{token}')"));
}

#[test]
fn a_staging_copy_is_made_harmless_without_the_key() {
    let fx = production();
    fx.db.call(r#"emit('user.created', '{"email": "ada@example.com"}', 'no endpoints', idempotency_key => 'ada')"#);
    fx.endpoint_with("left", "account => 'former'");
    fx.db.call("delete_endpoint('left', account => 'former')");
    fx.db.execute("SELECT webhooks.create_token(), webhooks.create_operator_token('manage')");
    let staging = fx.cluster.restore("staging", &fx.cluster.dump(&[]));
    Page::read(OPERATIONS).section("Staging copies").sql().run_rest(&staging);
    let dump = fx.cluster.command("pg_dump").arg("staging").run();
    for trace in ["ada", "sku:1", "evt_", "dlv_", "tok_", "localhost", "X-Token", "response:"] {
        assert!(
            !dump.split(|c: char| c.is_whitespace() || "\"/{".contains(c)).any(|word| word.starts_with(trace)),
            "{trace} in {dump}"
        );
    }

    let secret = staging.call("generate_secret()");
    staging.create_endpoint("test", &fx.receiver.url("/test"), "");
    staging.emit("order.paid", "{}");
    staging.wait_until_drained();
    assert!(Scheme::DEFAULT.verifies(&fx.receiver.requests_to("/test")[0], &secret));
    assert_eq!(fx.receiver.requests_to("/crm").len(), 2);
}

#[test]
fn the_databases_owner_dumps_all_of_it_but_the_key() {
    let fx = production();
    let key = fx.db.call("export_key()");
    let owner = fx.cluster.create_user("shop", "BYPASSRLS");
    fx.db.execute("ALTER DATABASE postgres OWNER TO shop; ALTER TABLE orders OWNER TO shop");
    assert!(fx.cluster.dump(&["-U", "shop", "--schema-only"]).contains("CREATE TRIGGER"));
    let dump = fx.cluster.dump(&["-U", "shop"]);
    assert!(!dump.contains(&key));
    owner.error("TABLE webhooks_internal.key").assert_sqlstate("42501");
    owner.error("DELETE FROM webhooks_internal.queue").assert_sqlstate("42501");
    assert_eq!(contents(&fx.cluster.restore("restored", &dump)), contents(&fx.db));
}

#[test]
fn after_a_restore_with_triggers_disabled_replicated_changes_are_still_announced() {
    let fx = production();
    let db = fx.cluster.restore("restored", &fx.cluster.dump(&["--schema-only"]));
    let modes = "SELECT tgrelid::regclass::text, tgname, tgenabled FROM pg_trigger WHERE tgrelid <> 'orders'::regclass ORDER BY 1, 2";
    assert_eq!(db.routed_to("'order.paid', '{}'"), "");
    fx.cluster.psql("restored", &fx.cluster.dump(&["--data-only", "--disable-triggers"]));
    assert_eq!(db.lines(modes), fx.db.lines(modes));
    assert_eq!(db.routed_to("'order.paid', '{}'"), "crm");

    db.execute("SET session_replication_role = replica; UPDATE webhooks_internal.endpoint SET active = false");
    assert_eq!(db.routed_to("'order.paid', '{}'"), "");
}

#[test]
fn a_test_suites_template_sends_unless_it_is_held() {
    let fx = Fixture::new();
    let copy_with_endpoint = |name: &str| {
        fx.db.execute(&format!("CREATE DATABASE {name} TEMPLATE app_test"));
        let db = fx.cluster.connect_to(name);
        db.create_endpoint("crm", &fx.receiver.url("/crm"), "");
        db
    };
    fx.cluster.create_database("app_test").install();
    let sending = copy_with_endpoint("sending");
    sending.wait_for_delivery(&sending.emit("order.paid", "{}"), "state = 'success'");

    let mut sql = Page::read("docs/guides/testing.md").sql();
    sql.run_next(&fx.cluster.connect_to("app_test"));
    let held = copy_with_endpoint("held");
    held.emit("order.paid", r#"{"order": 42}"#);
    held.wait_for_a_read(&fx.cluster.connect_to("held"));
    assert_eq!(sql.run_rest(&held)[1..], [r#"order.paid|{"order": 42}"#]);
    assert_eq!(fx.receiver.request_count(), 1);
}

/// A parallel restore loads tables in any order, and the first ones can wake a worker.
#[test]
fn retention_leaves_a_half_restored_database_alone() {
    let fx = production();
    let events = fx.cluster.psql("postgres", "COPY webhooks_internal.event TO STDOUT");
    let db = fx.cluster.create_database("restored");
    db.execute("CREATE EXTENSION webhooks");
    fx.cluster.psql("restored", &format!("COPY webhooks_internal.event FROM STDIN;\n{events}\\.\n"));
    fx.cluster.set("webhooks.keep_events", "0");
    db.call("define_profile('loaded')");

    // A worker leaves only after a whole pass.
    let worker = Worker::of(&db);
    wait_until("the worker leaves", || worker.usage().is_none());
    assert_eq!(db.count("webhooks.events"), 3);
}

#[test]
fn pg_upgrade_carries_a_backlog_to_the_newest_major() {
    let fx = production_on(Installation::upgrade_source());
    // The hold is not what keeps the backlog: the upgraded server must send it unasked.
    fx.cluster.set("webhooks.enabled", "off");
    fx.db.call("release_all()");
    let original = contents(&fx.db);
    fx.cluster.stop();
    let new = fx.cluster.upgraded();
    assert_eq!(fx.receiver.request_count(), 2);

    let gate = fx.receiver.hold_replies("/crm", Reply::ok());
    new.start();
    fx.receiver.wait_for(3);
    let db = new.connect();
    assert_eq!(contents(&db), original);
    gate.open();
    Page::read(OPERATIONS).section("Upgrades").sql().run_rest(&db);
    carries_on(&fx, &db);
    assert!(new.dump(&[]).contains("sku:1"));
}

#[test]
fn space_is_reclaimed_and_removal_leaves_only_the_users_tables() {
    let fx = production();
    let page = Page::read(OPERATIONS);
    page.section("Disk use").sql().run_rest(&fx.db);
    assert_eq!(fx.db.count("webhooks.deliveries WHERE state = 'pending'"), 2);
    page.section("Removal").sql().run_rest(&fx.db);
    fx.db.execute("INSERT INTO orders VALUES (1)");
    assert!(!fx.cluster.command("pg_dumpall").run().contains("webhooks"));
}
