//! Examples, schemas, derived types and the warning about typos.

use serde_json::{Value, json};
use webhooks_e2e::{Fixture, Scheme};

#[test]
fn an_example_is_kept_as_written_and_sent_as_a_test_that_nothing_sends_again() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.call(r#"define_event_type('Order.Paid', schema_version => '3', example => '{"b": 1.10, "a": 2}', schema => '{"type": "object"}')"#);
    fx.db.call("define_event_type('Order.Paid', 'Paid in full')");
    let shown = "SELECT example, schema, derived FROM webhooks.event_types";
    assert_eq!(fx.db.value(shown), r#"{"b": 1.10, "a": 2}|{"type": "object"}|f"#);

    assert!(fx.db.is_true("SELECT success FROM webhooks.test_endpoint('crm', type => ' order.paid ')"));
    let request = fx.last_request("crm");
    assert!(Scheme::DEFAULT.verifies(&request, &fx.secret) && request.text().contains(r#"{"b": 1.10, "a": 2}"#));
    let envelope = request.json();
    assert_eq!(
        json!([envelope["type"], envelope["schema_version"], envelope["livemode"]]),
        json!(["Order.Paid", "3", false])
    );
    assert_eq!(fx.db.value("SELECT webhooks.delivery_payload(id) FROM webhooks.deliveries"), request.text());
    fx.endpoint("later");
    fx.db.execute("UPDATE webhooks_internal.endpoint SET created_at = '2020-01-01'");
    assert_eq!(fx.db.int("SELECT webhooks.recover('later', '-infinity')"), 0);

    fx.db.assert_refuses("define_event_type('a.b', schema => '[]')", "schema", "object");
    fx.db.call("define_event_type('order.paid', example => 'null', schema => 'null')");
    assert_eq!(fx.db.value(shown), "NULL|NULL|f");
    fx.db.assert_refuses("test_endpoint('crm', type => 'order.paid')", "type", "no example");
}

fn shape(value: &Value) -> Value {
    value
        .as_object()
        .map_or(Value::Null, |object| object.iter().map(|(name, member)| (name.clone(), shape(member))).collect())
}

#[test]
fn the_types_of_watches_are_listed_and_the_subscriber_examples_look_like_real_events() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.execute("CREATE TABLE orders (id int PRIMARY KEY); SELECT webhooks.watch('orders', '{*}', operations => '{INSERT,DELETE}', types => '{\"DELETE\": \"orders.voided\"}')");
    fx.db.call("define_event_type('Orders.Created', 'Ours')");
    let listed = "SELECT type, description, derived FROM webhooks.event_types ORDER BY lower(type)";
    assert_eq!(fx.db.lines(listed), ["Orders.Created|Ours|t", "orders.voided|NULL|t"]);
    fx.db.call("unwatch('orders')");
    assert_eq!(fx.db.lines(listed), ["Orders.Created|Ours|f"]);

    fx.db.run_project_file("examples/subscribers.sql");
    assert_eq!(fx.db.count("webhooks.event_types WHERE derived AND description <> '' AND example IS NOT NULL"), 6);
    fx.db.execute("INSERT INTO subscribers (email) VALUES ('new@example.com')");
    let real =
        fx.db.value("SELECT payload::json -> 'data' FROM webhooks.events WHERE type = 'subscriber.created' LIMIT 1");
    let example = fx.db.value("SELECT example FROM webhooks.event_types WHERE type = 'subscriber.created'");
    let [real, example] = [real, example].map(|json| shape(&serde_json::from_str(&json).unwrap()));
    assert_eq!(real, example);
}

#[test]
fn subscribing_to_a_near_miss_of_a_listed_type_warns_once() {
    let fx = Fixture::new();
    fx.db.execute("SELECT webhooks.define_event_type('order.paid'); CREATE TABLE carts (id int PRIMARY KEY); SELECT webhooks.watch('carts', '{*}')");
    let hints = || fx.db.take_notices().into_iter().map(|notice| notice.hint).collect::<Vec<_>>();
    fx.endpoint_with("crm", "events => '{order.piad,ORDER.PAID,carts.updated,invoice.sent,order.*}'");
    assert_eq!(hints(), [r#"Did you mean "order.paid"?"#]);
    fx.db.call("update_endpoint('crm', events => '{order.piad,cart.created}')");
    assert_eq!(hints(), [r#"Did you mean "carts.created"?"#]);
}
