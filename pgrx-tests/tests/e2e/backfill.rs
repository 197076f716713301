//! `backfill` sends the rows that are already there.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use webhooks_e2e::Fixture;

fn orders(count: usize, arguments: &str) -> Fixture {
    let fx = Fixture::new();
    fx.db.execute(&format!(
        "CREATE TABLE orders (gap int, id int PRIMARY KEY, org text, total int); ALTER TABLE orders DROP gap;
         INSERT INTO orders SELECT n, (ARRAY['a', NULL])[n % 2 + 1], n FROM generate_series(1, {count}) n;
         SELECT webhooks.watch('orders', '{{id,total}}' {arguments})"
    ));
    fx
}

#[test]
fn each_row_is_sent_as_an_insert_would_be_to_its_own_account() {
    let fx = orders(4, ", account_column => 'org', condition => 'NEW.total <> 3', label_columns => '{total}'");
    fx.endpoint_with("crm", r#"account => 'a', events => '{other.*}', filter => '{"total": ["4"]}'"#);
    let sent =
        |arguments: &str| fx.db.summary_of(&format!("CALL webhooks.backfill('orders' {arguments})"), &["record,total"]);
    let [one, two, four] =
        ["default|orders.snapshot|orders:1|1", "a|orders.snapshot|orders:2|2", "a|orders.snapshot|orders:4|4"];
    assert_eq!(sent(""), [one, two, four]);
    assert_eq!(sent(", account => 'default'"), [one]);
    assert_eq!(sent(", after => '{2}'"), [four]);
    assert_eq!(sent(", account => 'a', endpoint => 'crm'"), [four]);
    assert_eq!(fx.db.value("SELECT endpoint, subject FROM webhooks.deliveries"), "crm|orders:4");
    assert!(
        fx.db.warnings_of("CALL webhooks.backfill('orders', account => 'a', endpoint => 'crm')").contains("ordered")
    );
    for (arguments, parameter) in
        [("endpoint => 'crm'", "account"), ("event => 'nope'", "event"), ("after => '{1,2}'", "after")]
    {
        fx.db.error(&format!("CALL webhooks.backfill('orders', {arguments})")).assert_column(parameter);
    }
    fx.cluster
        .create_user("other", "IN ROLE webhooks_emitter")
        .error("CALL webhooks.backfill('orders')")
        .assert_sqlstate("42501");
}

#[test]
fn it_waits_for_a_locked_row_while_it_holds_no_other() {
    let fx = orders(3, "");
    let (writer, other) = (fx.cluster.connect(), fx.cluster.connect());
    writer.execute("BEGIN; UPDATE orders SET total = 20 WHERE id = 2");
    thread::scope(|scope| {
        scope.spawn(|| fx.db.execute("CALL webhooks.backfill('orders')"));
        writer.wait_until_blocking();
        other.execute("SELECT FROM orders WHERE id <> 2 FOR UPDATE NOWAIT");
        writer.execute("COMMIT");
    });
    assert_eq!(fx.db.events_after(3)[0].1["record"]["total"], 20);
}

#[test]
fn under_concurrent_updates_an_ordered_receiver_ends_with_the_tables_state() {
    let fx = orders(600, "");
    fx.endpoint_with("crm", "ordered => true");
    fx.db.call("define_event_type('orders.updated', versioned => true)");
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let (writer, mut random) = (fx.cluster.connect(), fastrand::Rng::with_seed(1));
            while !is_done.load(Relaxed) {
                writer.execute(&format!("UPDATE orders SET total = total + 1 WHERE id % 60 = {}", random.u8(..60)));
            }
        });
        fx.db.wait_until("SELECT count(*) > 0 FROM webhooks.events");
        let called = fx.db.try_rows("CALL webhooks.backfill('orders')");
        is_done.store(true, Relaxed);
        called.unwrap();
    });
    fx.db.wait_until_drained();
    let records = fx.receiver.requests().into_iter().map(|request| request.data()["record"].take());
    let received = BTreeMap::from_iter(
        records.map(|record| (record["id"].as_i64(), format!("{}|{}", record["id"], record["total"]))),
    );
    assert_eq!(Vec::from_iter(received.into_values()), fx.db.lines("SELECT id, total FROM orders ORDER BY id"));
    assert_eq!(fx.db.count("webhooks.events WHERE type = 'orders.snapshot' AND state_version IS NOT NULL"), 600);
}

#[test]
fn subscribers_come_whole_and_keys_may_be_of_any_type() {
    let fx = Fixture::new();
    fx.db.execute(
        "CREATE EXTENSION citext; CREATE TYPE tier AS ENUM ('free', 'paid'); CREATE DOMAIN plan AS tier;
         CREATE TABLE people (id citext, account plan, email text, first_name text, status text, registered_at date, PRIMARY KEY (account, id, registered_at));
         CREATE TABLE tags (id int, name text); CREATE TABLE links (subscriber_id citext, tag_id int);
         INSERT INTO people SELECT 'P' || n, 'paid', n, NULL, NULL, '2027-02-01' FROM generate_series(1, 40) n;
         INSERT INTO tags VALUES (1, 'vip'); INSERT INTO links SELECT lower(id), 1 FROM people;
         SELECT webhooks.watch_subscribers('people', tags => 'tags', subscriber_tags => 'links'); SET DateStyle = 'SQL, DMY'",
    );
    let events = fx.db.events_of("CALL webhooks.backfill('people')");
    assert_eq!((events.len(), fx.db.int("SELECT count(DISTINCT subject) FROM webhooks.events")), (40, 40));
    assert!(
        events
            .iter()
            .all(|(kind, data)| kind == "subscriber.snapshot" && data["subscriber"]["tags"][0]["name"] == "vip")
    );
}
