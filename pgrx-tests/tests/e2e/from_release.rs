//! What the last release stored works under this version: before the update, after it, and from a dump.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use serde_json::json;
use webhooks_e2e::{Cluster, Db, Fixture, Installation, Reply, Scheme};

const UPDATE: &str = "ALTER EXTENSION webhooks UPDATE";
const SCHEMA: &str = include_str!("../../sql/schema_snapshot.sql");
const DEFINITIONS: &str = "
    SELECT pg_get_functiondef(oid) || coalesce(obj_description(oid), '') FROM pg_proc WHERE pronamespace::regnamespace::text ~ '^webhooks'
    UNION ALL SELECT viewname || definition FROM pg_views WHERE schemaname ~ '^webhooks'
    UNION ALL SELECT concat_ws(' ', evtname, evtevent, evtfoid::regproc, evtenabled, evttags) FROM pg_event_trigger
    ORDER BY 1";
const STORED: &str = "
    SELECT id, url, state, events, header_names, created_at FROM webhooks.endpoints ORDER BY 1;
    SELECT id, type, subject, payload FROM webhooks.events ORDER BY 1;
    SELECT id, event_id, endpoint, state, attempts, next_retry_at, error FROM webhooks.deliveries ORDER BY 1;
    SELECT delivery_id, attempt, http_status FROM webhooks.attempts ORDER BY 1, 2;
    SELECT relation, kind, event, exclude, operations FROM webhooks.watches ORDER BY event;
    TABLE troubles";

fn release() -> Fixture {
    let builder = Cluster::builder().trusting_receivers().setting("wal_level", "logical");
    Fixture::on(builder.setting("wal_retrieve_retry_interval", "50ms").installation(Installation::release()).start())
}

/// With a success, and a delivery that waits for its retry.
fn filled_release() -> Fixture {
    let fx = release();
    fx.db.execute("CREATE ROLE shop LOGIN; CREATE ROLE clerk LOGIN");
    fx.db.call("define_profile('slow', retry_delays => '{1 hour}')");
    fx.endpoint_with("crm", r#"profile => 'slow', headers => '{"X-Token": "sesame"}'"#);
    fx.db.run_project_file("pgrx-tests/sql/filled_by_release.sql");
    fx.db.execute(
        "CREATE TABLE people (id int PRIMARY KEY, email text, first_name text, status text, registered_at date);
         CREATE TABLE tags (id int PRIMARY KEY, name text); CREATE TABLE links (subscriber_id int, tag_id int);
         SELECT webhooks.watch_subscribers('people', tags => 'tags', subscriber_tags => 'links');
         ALTER TABLE people RENAME email TO address; INSERT INTO tags VALUES (1, 'vip')",
    );
    fx.receiver.reply_in_turn("/crm", [Reply::ok(), Reply::status(503), Reply::ok()]);
    fx.emit_and_wait("state = 'success'");
    fx.emit_and_wait("attempts = 1");
    fx
}

/// `id` is one that no row has yet.
fn all_of_it_works(fx: &Fixture, db: &Db, shop: &Db, id: u32) {
    let events = db.events_of(&format!(
        "INSERT INTO orders VALUES ({id}, 'default', 'paid', 'hunter2');
         INSERT INTO people VALUES ({id}, 'ada@example.com'); INSERT INTO links VALUES ({id}, 1)"
    ));
    let types: Vec<_> = events.iter().map(|(kind, _)| kind).collect();
    assert_eq!(types, ["orders.created", "receipt.created", "subscriber.created", "subscriber.tag_added"]);
    assert_eq!(events[0].1["record"], json!({"id": id, "tenant": "default", "status": "paid"}));
    assert_eq!(events[1].1, json!({"order": id}));
    assert_eq!(events[3].1["subscriber"]["email"], "ada@example.com");

    shop.execute("SELECT webhooks.mute(), webhooks.emit('stock.changed', '{}', subject => 'sku:1')");
    shop.execute("SELECT webhooks.update_endpoint('crm', description => 'Ours'), id FROM webhooks.endpoints");
    shop.error("SELECT url FROM webhooks.endpoints").assert_sqlstate("42501");
    assert!(db.is_true("SELECT has_function_privilege('clerk', 'webhooks.mute'::regproc::oid, 'EXECUTE')"));
    assert!(!db.is_true("SELECT has_function_privilege('webhooks_admin', 'webhooks.purge'::regproc::oid, 'EXECUTE')"));

    db.call("retry_now(endpoint => 'crm')");
    db.wait_until_drained();
    db.replay(&db.value("SELECT last_delivery()"));
    assert!(db.is_true("SELECT success FROM webhooks.test_endpoint('crm')"));
    db.wait_until_drained();
    assert_eq!(db.count("webhooks.deliveries WHERE state <> 'success'"), 0);
    for request in fx.receiver.requests() {
        assert!(Scheme::DEFAULT.verifies(&request, &fx.secret) && request.header("X-Token") == Some("sesame"));
    }
    db.create_endpoint(&format!("new{id}"), &fx.receiver.url("/new"), "events => '{other.*}', profile => 'standard'");
    db.execute("SELECT webhooks.recover('crm', '-infinity'), webhooks.erase('nobody'), webhooks.purge(), webhooks.export_key()");
    db.read_all_views();
    assert_eq!(db.failing_checks(), [""; 0]);
}

#[test]
fn a_database_works_before_its_update_and_after_it() {
    let mut fx = filled_release();
    let stored = fx.db.lines(STORED);
    fx.cluster.restart_with(Installation::under_test());
    assert_eq!(fx.db.lines(STORED), stored);
    let shop = fx.cluster.connect_as("postgres", "shop");
    all_of_it_works(&fx, &fx.db, &shop, 1);

    let stored = fx.db.lines(STORED);
    fx.db.take_notices();
    fx.db.execute(UPDATE);
    assert_eq!((fx.db.lines(STORED), fx.db.take_notices()), (stored, Vec::new()));
    all_of_it_works(&fx, &fx.db, &shop, 2);
    let dump = fx.cluster.dump(&["--schema-only"]);
    for grant in
        ["TO shop WITH GRANT OPTION", "TO clerk", "SELECT(id) ON TABLE webhooks.endpoints", "FROM webhooks_admin"]
    {
        assert!(dump.contains(grant), "the dump lacks {grant}");
    }
    assert!(!fx.cluster.log().contains("worker failed"));
}

#[test]
fn a_backlog_in_mid_retry_outlasts_the_update() {
    let mut fx = filled_release();
    fx.cluster.restart_with(Installation::under_test());
    fx.db.execute(UPDATE);
    all_of_it_works(&fx, &fx.db, &fx.cluster.connect_as("postgres", "shop"), 1);
}

#[test]
fn a_dump_restores_into_this_version() {
    let mut fx = filled_release();
    let (stored, key, dump) = (fx.db.lines(STORED), fx.db.call("export_key()"), fx.cluster.dump(&[]));
    fx.cluster.restart_with(Installation::under_test());
    let db = fx.cluster.restore("restored", &dump);
    assert_eq!(db.lines(STORED), stored);
    db.execute(&format!("SELECT webhooks.import_key('{key}'), webhooks.release_all('send')"));
    all_of_it_works(&fx, &db, &fx.cluster.connect_as("restored", "shop"), 1);
}

#[test]
fn an_updated_schema_equals_a_fresh_one() {
    let mut fx = release();
    fx.cluster.restart_with(Installation::under_test());
    fx.db.execute(UPDATE);
    let fresh = fx.cluster.create_database("fresh");
    fresh.install();
    for query in [SCHEMA, DEFINITIONS] {
        let (updated, fresh) = (fx.db.lines(query), fresh.lines(query));
        let only_in =
            |one: &[String], other: &[String]| Vec::from_iter(one.iter().filter(|line| !other.contains(line)).cloned());
        assert!(updated == fresh, "updated: {:#?}\nfresh: {:#?}", only_in(&updated, &fresh), only_in(&fresh, &updated));
    }
}

#[test]
fn the_update_fails_no_writer_and_rewrites_no_large_table() {
    let mut fx = filled_release();
    fx.cluster.restart_with(Installation::under_test());
    let files = "SELECT relname, relfilenode FROM pg_class WHERE relnamespace = 'webhooks_internal'::regnamespace
        AND relname IN ('event', 'queue', 'history', 'attempt') ORDER BY 1";
    let (before, is_done) = (fx.db.lines(files), AtomicBool::new(false));
    let written = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let db = fx.cluster.connect();
            let write = |id: &i64| {
                db.execute(&format!("INSERT INTO orders VALUES ({id}); INSERT INTO people VALUES ({id})"));
                db.emit("order.paid", "{}");
            };
            (1..).take_while(|_| !is_done.load(Relaxed)).inspect(write).count()
        });
        fx.db.wait_until("SELECT count(*) > 3 FROM orders");
        let update = fx.db.try_rows(UPDATE);
        let count = fx.db.count("orders");
        fx.db.wait_until(&format!("SELECT count(*) > {count} + 3 FROM orders"));
        is_done.store(true, Relaxed);
        update.unwrap();
        writer.join().unwrap()
    });
    assert_eq!(fx.db.lines(files), before);
    fx.db.wait_for("SELECT count(*) FROM webhooks.deliveries WHERE state = 'success'", &(1 + 3 * written).to_string());
}

#[test]
fn an_object_that_depends_on_a_replaced_function_stops_the_update_and_is_listed() {
    let mut fx = release();
    let create = "CREATE FUNCTION quietly() RETURNS void BEGIN ATOMIC SELECT webhooks.mute(); END";
    fx.db.execute(create);
    fx.cluster.restart_with(Installation::under_test());
    let before = fx.db.lines(SCHEMA);
    fx.db
        .error(UPDATE)
        .assert_sqlstate("2BP01")
        .assert_mentions("quietly() depends on webhooks.mute.")
        .assert_has_hint();
    assert_eq!(fx.db.lines(SCHEMA), before);
    fx.db.execute(&format!("DROP FUNCTION quietly; {UPDATE}; {create}; SELECT quietly()"));
}

#[test]
fn shards_update_before_their_manager() {
    const TABLES: &str = "custom_profile event_type endpoint revision subscription secret";
    let mut manager = release();
    manager.endpoint_with("crm", r#"headers => '{"X-Token": "sesame"}'"#);
    let tables = Vec::from_iter(TABLES.split(' ').map(|table| format!("webhooks_internal.{table}"))).join(", ");
    manager.db.execute(&format!("CREATE PUBLICATION configuration FOR TABLE {tables}"));
    let builder = Cluster::builder().trusting_receivers().setting("wal_retrieve_retry_interval", "50ms");
    let mut cluster = builder.installation(Installation::release()).start();
    let shard = cluster.connect();
    shard.execute("CREATE EXTENSION webhooks");
    let address = manager.cluster.conninfo("postgres");
    shard.execute(&format!("CREATE SUBSCRIPTION shard CONNECTION '{address}' PUBLICATION configuration"));
    shard.wait_for("SELECT count(*) FROM pg_subscription_rel WHERE srsubstate = 'r'", "6");
    shard.execute(&format!(
        "SELECT webhooks.import_key('{}'), webhooks.release_all('send')",
        manager.db.call("export_key()")
    ));

    let follows = |manager: &Fixture, step: &str| {
        let secret = manager.db.call("rotate_secret()");
        manager.db.call(&format!("define_profile('{step}')"));
        manager.db.call(&format!("update_endpoint('crm', profile => '{step}')"));
        shard.wait_for("SELECT profile FROM webhooks.endpoints", step);
        let event = shard.emit("order.paid", "{}");
        shard.wait_for_delivery(&event, "state = 'success'");
        assert!(Scheme::DEFAULT.verifies(&manager.receiver.request_for(&event), &secret));
    };
    cluster.restart_with(Installation::under_test());
    shard.execute(UPDATE);
    follows(&manager, "first");
    manager.cluster.restart_with(Installation::under_test());
    manager.db.execute(UPDATE);
    follows(&manager, "second");
    assert!(manager.db.wait_for_failing_check("replication").contains("ADD TABLE webhooks_internal.token"));
    manager.db.execute("ALTER PUBLICATION configuration ADD TABLE webhooks_internal.token");
    shard.execute("ALTER SUBSCRIPTION shard REFRESH PUBLICATION");
    let token = manager.db.value("SELECT token FROM webhooks.create_token()");
    shard.wait_for("SELECT count(*) FROM webhooks.tokens", "1");
    shard.call(&format!("use_token('{token}')"));
    assert_eq!([&manager.db, &shard].map(Db::failing_checks), [[""; 0]; 2]);

    manager.db.execute("ALTER PUBLICATION configuration DROP TABLE webhooks_internal.secret");
    assert!(manager.db.wait_for_failing_check("replication").contains("ADD TABLE webhooks_internal.secret"));
    shard.execute("ALTER SUBSCRIPTION shard REFRESH PUBLICATION");
    assert!(shard.wait_for_failing_check("replication").contains("webhooks_internal.secret"));
}

#[test]
fn stored_watches_are_bound_and_the_update_warns_of_each_that_is_broken() {
    let mut fx = release();
    fx.db.execute(
        "CREATE TABLE bills (id int PRIMARY KEY, org text, due date, total int, note text);
         SELECT webhooks.watch('bills', '{id,note}', event => 'dated', account_column => 'org', operations => '{INSERT}',
           condition => $$NEW.due > '03/04/2027'$$);
         SELECT webhooks.watch('bills', '{id}', event => 'large', condition => 'NEW.total > 1');
         ALTER TABLE bills DROP total, DROP note",
    );
    let dump = fx.cluster.dump(&[]);
    fx.cluster.restart_with(Installation::under_test());
    let warnings = fx.db.warnings_of(&format!("SET DateStyle = 'ISO, DMY'; {UPDATE}"));
    assert!(
        warnings.contains(r#""large" on table "bills" is broken"#) && warnings.contains("month first"),
        "{warnings}"
    );
    for db in [&fx.cluster.restore("restored", &dump), &fx.db] {
        db.error("ALTER TABLE bills DROP due").assert_sqlstate("2BP01");
        let writes = "ALTER TABLE bills RENAME due TO day; INSERT INTO bills VALUES (1, 'a', '2027-03-20'); UPDATE bills SET org = 'b'";
        assert_eq!(db.summary_of(writes, &[]), ["a|dated.created|dated:1", "b|dated.created|dated:1"]);
        assert_eq!(db.lines("SELECT event FROM webhooks.watches WHERE NOT ok"), ["large"]);
    }
}
