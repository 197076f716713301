//! `emit` with an `idempotency_key`.

use std::thread;

use webhooks_e2e::Fixture;

fn emit_sql(key: &str) -> String {
    format!("SELECT webhooks.emit('order.paid', '{{}}', subject => 'order:1', idempotency_key => '{key}')")
}

#[test]
fn a_repeated_key_returns_the_first_event_for_as_long_as_it_is_kept() {
    let fx = Fixture::with_endpoint("crm");
    let first = fx.db.value(&emit_sql("k"));
    assert_eq!(fx.db.call("emit('Order.Paid', '[1]', idempotency_key => 'k')"), first);
    assert!(fx.db.take_notices().is_empty());
    assert_eq!(fx.db.call("emit('other.type', '[1]', idempotency_key => 'k')"), first);
    assert!(format!("{:?}", fx.db.take_notices()).contains("used for another type"));
    assert_ne!(fx.db.call("emit('order.paid', '{}', 'acme', idempotency_key => 'k')"), first);
    fx.db.wait_until_drained();
    assert_eq!(fx.db.value(&emit_sql("k")), first);
    assert_eq!(fx.db.count("webhooks.deliveries"), 1);

    fx.db.call("purge(older_than => '0')");
    assert_ne!(fx.db.value(&emit_sql("k")), first);
    fx.db.error(&emit_sql("")).assert_column("idempotency_key");
}

#[test]
fn a_second_caller_waits_for_the_first_and_takes_over_if_it_rolls_back() {
    let fx = Fixture::with_endpoint("crm");
    let first = fx.cluster.connect();
    for (ending, is_same) in [("COMMIT", true), ("ROLLBACK", false)] {
        let event = first.value(&format!("BEGIN; {}", emit_sql(ending)));
        let second = first.race(ending, || fx.db.value(&emit_sql(ending)));
        assert_eq!(second == event, is_same);
        fx.db.wait_for_delivery(&second, "state = 'success'");
    }

    first.execute(&format!("BEGIN; {}", emit_sql("snapshot")));
    let repeatable = format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {}", emit_sql("snapshot"));
    first.race("COMMIT", || fx.cluster.connect().error(&repeatable)).assert_sqlstate("40001");
    assert_eq!(fx.db.count("webhooks.deliveries"), 3);
}

#[test]
fn many_callers_with_the_same_keys_make_one_event_for_each() {
    let fx = Fixture::with_endpoint("crm");
    let emit_all = || {
        let db = fx.cluster.connect();
        (0..50).map(|key| db.value(&emit_sql(&key.to_string()))).collect::<Vec<_>>()
    };
    let answers = thread::scope(|scope| [(); 6].map(|()| scope.spawn(emit_all)).map(|caller| caller.join().unwrap()));

    assert!(answers.iter().all(|ids| *ids == answers[0]));
    fx.db.wait_until_drained();
    assert_eq!((fx.db.count("webhooks.events"), fx.receiver.request_count()), (50, 50));
}
