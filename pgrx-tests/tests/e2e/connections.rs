//! Connections are kept, reused and shared fairly.

use std::time::Duration;

use webhooks_e2e::wait::PATIENCE;
use webhooks_e2e::{Fixture, Receiver, Reply};

#[test]
fn a_receiver_that_closes_idle_connections_costs_no_attempt() {
    let fx = Fixture::with_endpoint("crm");
    for _ in 0..5 {
        fx.emit_and_wait("state = 'success' AND attempts = 1");
        fx.receiver.close_connections();
    }
    assert_eq!(fx.receiver.request_count(), 5);
}

#[test]
fn a_receiver_that_closes_after_every_answer_costs_no_attempt() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply("/crm", Reply::ok().then_close());
    fx.db.emit_many("order.paid", 200);
    fx.db.wait_for("SELECT success, count(*) FROM webhooks.attempts GROUP BY 1", "t|200");
    assert_eq!(fx.receiver.request_count(), 200);
}

#[test]
fn what_a_receiver_says_to_an_idle_connection_is_no_response() {
    let (fx, receiver) = (Fixture::new(), Receiver::plain_http());
    fx.db.create_endpoint("crm", &receiver.url("/crm"), "");
    let timeout = "HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n";
    fx.emit_and_wait("state = 'success'");
    receiver.blurt(timeout);
    receiver.reply("/crm", Reply::raw(format!("HTTP/1.1 204 No Content\r\n\r\n{timeout}")));
    fx.emit_and_wait("attempts = 1");
    fx.emit_and_wait("attempts = 1");
    assert_eq!(fx.db.lines("SELECT http_status FROM webhooks.attempts ORDER BY attempted_at"), ["200", "204", "204"]);
}

#[test]
fn ten_thousand_deliveries_at_concurrency_32_take_about_32_connections() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "max_concurrency => 32");
    fx.receiver.reply("/crm", Reply::ok().delay(Duration::from_millis(5)));
    fx.db.emit_many("order.paid", 10_000);
    fx.db.wait_within(PATIENCE * 4, "SELECT pending FROM webhooks.endpoint_stats", "0");

    // However few were in flight so far, these take every connection that the endpoint may have.
    fx.receiver.reply("/crm", Reply::hang());
    fx.db.emit_many("order.paid", 32);
    assert_eq!((fx.receiver.wait_for(10_032).len(), fx.receiver.peak_in_flight()), (10_032, 32));
    let connections = fx.receiver.connection_count();
    assert!(connections <= 40, "{connections} connections");
}

#[test]
fn one_endpoints_backlog_does_not_keep_another_waiting() {
    let fx = Fixture::with_settings(&[("webhooks.max_concurrency", "8")]);
    fx.endpoint_with("bulk", "events => '{report.row}'");
    fx.endpoint_with("crm", "events => '{order.paid}'");
    fx.receiver.reply("/bulk", Reply::ok().delay(Duration::from_millis(250)));
    // At 32 a second, even a thousand of these outlast the harness's patience.
    fx.db.emit_many("report.row", 5000);
    fx.receiver.wait_for(50);

    fx.emit_and_wait("state = 'success'");
    let overtaken = 5000 - fx.receiver.requests_to("/bulk").len();
    assert!(overtaken > 4000, "{overtaken}");
}
