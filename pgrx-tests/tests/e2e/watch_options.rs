//! What a watch can add to its events, and events that are made at commit.

use serde_json::json;
use webhooks_e2e::Fixture;

fn orders(arguments: &str) -> Fixture {
    let fx = Fixture::new();
    fx.db.execute(&format!(
        "CREATE TABLE orders (id bigint PRIMARY KEY, region text, status text); CREATE TABLE lines (order_id bigint, sku text);
         CREATE FUNCTION whole(old record, new record) RETURNS json LANGUAGE plpgsql AS $$ BEGIN
           RETURN json_build_object('status', new.status, 'lines', ARRAY(SELECT sku FROM lines WHERE order_id = new.id));
         END $$;
         SELECT webhooks.watch('orders', {arguments})"
    ));
    fx
}

#[test]
fn at_commit_a_row_gives_one_event_for_its_net_change() {
    let fx = orders("payload => 'whole', at_commit => true");
    let placed = "INSERT INTO orders VALUES (1, 'eu', 'new'); INSERT INTO lines VALUES (1, 'tea'); UPDATE orders SET status = 'open'";
    assert_eq!(fx.db.events_of(placed), [("orders.created".into(), json!({"status": "open", "lines": ["tea"]}))]);
    for (sql, expected) in [
        ("UPDATE orders SET status = 'a'; UPDATE orders SET status = 'open'", ""),
        ("INSERT INTO orders VALUES (2); DELETE FROM orders WHERE id = 2", ""),
        ("DELETE FROM orders; INSERT INTO orders VALUES (1, 'eu', 'again')", "orders.updated"),
        ("UPDATE orders SET status = 'b'; DELETE FROM orders", "orders.deleted"),
    ] {
        assert_eq!(fx.db.types_of(sql), expected, "{sql}");
    }
}

#[test]
fn flushing_makes_the_events_now_and_once() {
    let fx = orders("'{*}', at_commit => true");
    assert_eq!(fx.db.types_of("BEGIN; INSERT INTO orders VALUES (1)"), "");
    assert_eq!(fx.db.types_of("SELECT webhooks.flush_watches()"), "orders.created");
    assert_eq!(fx.db.types_of("UPDATE orders SET status = 'x'; COMMIT"), "orders.updated");
}

#[test]
fn columns_become_labels_and_strings_and_operations_get_types_of_their_own() {
    let fx =
        orders(r#"'{id}', label_columns => '{Region}', as_text => '{id}', types => '{" insert": "order.placed"}'"#);
    fx.endpoint_with("eu", r#"filter => '{"region": ["eu"]}', events => '{order.placed, orders.deleted}'"#);
    fx.db.execute(
        "ALTER TABLE orders RENAME region TO zone;
         INSERT INTO orders VALUES (9007199254740993, 'EU'), (2, 'us'), (3, NULL), (4, repeat('x', 100000)); DELETE FROM orders",
    );
    fx.db.wait_until_drained();
    let mut sent = Vec::from_iter(
        fx.receiver.requests().iter().map(|request| (request.event_type(), request.data()["record"].clone())),
    );
    sent.sort_by(|one, other| one.0.cmp(&other.0));
    assert_eq!(
        sent,
        [("order.placed".into(), json!({"id": "9007199254740993"})), ("orders.deleted".into(), json!(null))]
    );
    fx.db.error("ALTER TABLE orders DROP zone").assert_sqlstate("2BP01");
}

#[test]
fn only_a_watch_with_context_carries_the_annotation_of_the_moment_of_the_change() {
    let fx = orders("'{id}'");
    fx.db.execute(
        "SELECT webhooks.watch('orders', '{id}', event => 'now', context => true);
         SELECT webhooks.watch('orders', '{id}', event => 'later', context => true, at_commit => true)",
    );
    fx.db.execute(
        r#"BEGIN; SELECT webhooks.annotate('{"user": 7}'); SAVEPOINT a; SELECT webhooks.annotate('{"user": 8}'); ROLLBACK TO a;
           INSERT INTO orders VALUES (1); SELECT webhooks.annotate('{"user": 9}'); COMMIT; INSERT INTO orders VALUES (2)"#,
    );
    assert_eq!(
        fx.db.lines("SELECT subject, payload::json #> '{data,context}' FROM webhooks.events ORDER BY 1"),
        [
            r#"later:1|{"user": 7}"#,
            "later:2|null",
            r#"now:1|{"user": 7}"#,
            "now:2|null",
            "orders:1|NULL",
            "orders:2|NULL"
        ]
    );
    fx.db.assert_refuses("annotate(to_jsonb(repeat('x', 9000)))", "context", "8192").assert_sqlstate("54000");
}

#[test]
fn options_that_do_not_fit_are_refused() {
    let fx = orders("'{id}'");
    for (arguments, parameter, rule) in [
        ("'orders', payload => 'whole', context => true", "context", "payload function"),
        ("'orders', payload => 'whole', as_text => '{id}'", "as_text", "payload function"),
        ("'orders', '{id}', label_columns => '{nope}'", "label_columns", "does not exist"),
        (r#"'orders', '{id}', types => '{"UPSERT": "a.b"}'"#, "types", "INSERT, UPDATE or DELETE"),
        (r#"'orders', '{id}', types => '{"INSERT": "webhook.x"}'"#, "types", "webhook."),
        (r#"'orders', '{id}', operations => '{DELETE}', types => '{"INSERT": "a.b"}'"#, "types", "does not send"),
        ("'lines', '{*}', at_commit => true", "at_commit", "primary key"),
    ] {
        fx.db.assert_refuses(&format!("watch({arguments})"), parameter, rule);
    }
}
