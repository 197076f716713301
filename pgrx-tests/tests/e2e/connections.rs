//! Connections are kept, reused and shared fairly.

use std::time::Duration;

use webhooks_e2e::receiver::debian::Server;
use webhooks_e2e::wait::PATIENCE;
use webhooks_e2e::{Fixture, Gate, Receiver, Reply, Scheme, network, wait_until};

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
fn a_receiver_that_closes_after_every_answer_unannounced_gets_everything_once_and_at_once() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply("/crm", Reply::ok().then_close());
    fx.db.emit_many("order.paid", 200);
    fx.db.wait_for("SELECT state, count(*) FROM webhooks.deliveries GROUP BY 1", "success|200");
    assert_eq!(fx.receiver.request_count(), 200);
    assert_eq!(fx.db.count("webhooks.attempts WHERE NOT success AND error !~ 'reused connection'"), 0);
}

#[test]
fn a_request_that_a_reused_connection_swallows_is_recorded_and_uses_no_retry_delay() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "retry_delays => '{1 h, 2 h}', pause_after => 2");
    fx.receiver.reply_in_turn("/crm", [Reply::ok(), Reply::close()]);
    fx.next_request("crm");
    let (_, delivery) = fx.emit_and_wait("attempts = 2");
    assert_eq!((fx.receiver.request_count(), fx.db.retry_wait(&delivery)), (3, 3600.0));
    fx.db.wait_for("SELECT state, consecutive_failures FROM webhooks.endpoints", "active|1");
}

#[test]
fn a_resend_is_checked_and_signed_afresh() {
    let fx = Fixture::with_endpoint("crm");
    let swallow_one_during = |change: &str| {
        let gate = Gate::default();
        // A second answer, so that the receiver is not taken for one that keeps no connection.
        fx.receiver.reply_in_turn("/crm", [Reply::ok(), Reply::ok(), Reply::close().after(&gate), Reply::ok()]);
        (0..2).for_each(|_| drop(fx.next_request("crm")));
        let (count, event) = (fx.receiver.request_count(), fx.db.emit("order.paid", "{}"));
        fx.receiver.wait_for(count + 1);
        let result = fx.db.call(change);
        gate.open();
        (event, result)
    };
    let (event, rotated) = swallow_one_during("rotate_secret()");
    fx.db.wait_for_delivery(&event, "state = 'success' AND attempts = 2");
    assert!(Scheme::DEFAULT.verifies(&fx.last_request("crm"), &rotated));

    let (event, _) = swallow_one_during("delete_endpoint('crm')");
    fx.db.wait_for_delivery(&event, "state = 'failed' AND attempts = 1");
    fx.receiver.request_for(&event);
}

#[test]
fn a_408_that_crosses_a_request_is_not_waited_out() {
    let fx = Fixture::with_endpoint("crm");
    let farewell = Reply::status(408).header("Connection", "close").then_close();
    fx.receiver.reply_in_turn("/crm", [Reply::ok(), farewell, Reply::ok()]);
    fx.next_request("crm");
    fx.emit_and_wait("state = 'success' AND attempts = 2");
}

#[test]
fn hundreds_of_idle_connections_that_got_a_408_are_all_dropped() {
    let (fx, receiver) = (Fixture::new(), Receiver::plain_http());
    fx.db.execute(&format!(
        "SELECT webhooks.create_endpoint('{}', '{{order.*}}', internal => true) FROM generate_series(1, 400)",
        receiver.url("/many")
    ));
    fx.db.create_endpoint("crm", &receiver.url("/crm"), "events => '{user.*}'");
    let gate = receiver.hold_replies("/many", Reply::ok());
    fx.db.emit("order.paid", "{}");
    receiver.wait_for(400);
    gate.open();
    fx.db.wait_until_drained();

    receiver.blurt("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n");
    let event = fx.db.emit("user.created", "{}");
    fx.db.wait_for_delivery(&event, "attempts = 1 AND http_status = 200");
}

#[test]
fn receivers_that_close_each_connection_do_not_use_up_our_ports() {
    let setup = "cd /proc/sys/net/ipv4; echo 40000 40099 >ip_local_port_range; echo 0 >tcp_tw_reuse; cd -";
    network::alone(setup, || {
        let fx = Fixture::new();
        let servers = [("https", "ssl"), ("http", "")].map(|(scheme, ssl)| {
            let site =
                format!("server {{ listen 127.0.0.1:PORT {ssl}; keepalive_timeout 0; location / {{ return 204; }} }}");
            let nginx = Server::setup().nginx("", &site);
            fx.db.create_endpoint(scheme, &nginx.url("/").replace("https", scheme), "max_concurrency => 8");
            nginx
        });
        fx.db.emit_many("order.paid", 500);
        fx.db.wait_for("SELECT success, count(*) FROM webhooks.attempts GROUP BY 1", "t|1000");
        // The kernel's table has each socket's remote port in hexadecimal, and then its state.
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let waiting = servers.each_ref().map(|server| sockets.matches(&format!(":{:04X} 06 ", server.port)).count());
        assert!(waiting.iter().all(|&count| count < 25), "{waiting:?} ports wait out a closed connection");
    });
}

#[test]
fn a_burst_to_a_new_receiver_resumes_the_session_of_its_first_connection() {
    let fx = Fixture::with_endpoint("crm");
    fx.receiver.reply("/crm", Reply::ok().header("Connection", "close").then_close());
    fx.db.emit_many("order.paid", 3);
    wait_until("two connections have resumed", || fx.receiver.resumption_count() == 2);
}

#[test]
fn a_receiver_that_keeps_sending_tls_records_with_no_data_is_cut_off() {
    let fx = Fixture::new();
    let (generous, flooding) = (Receiver::with_tickets(100), Receiver::with_tickets(10_000));
    fx.db.create_endpoint("generous", &generous.url("/in"), "");
    fx.db.create_endpoint("flooding", &flooding.url("/in"), "");
    let (event, _) = fx.emit_and_wait("endpoint = 'generous' AND state = 'success'");
    fx.db.wait_for_delivery(&event, "endpoint = 'flooding' AND attempts = 1");
    let error = fx.db.value("SELECT error FROM webhooks.deliveries WHERE endpoint = 'flooding'");
    assert_eq!(error, "response: the receiver sent 256 kB of TLS records and no answer");
}

#[test]
fn connections_end_with_a_close_notify() {
    let fx = Fixture::with_endpoint("crm");
    fx.db.call("test_endpoint('crm')");
    wait_until("a test's connection ends cleanly", || fx.receiver.clean_close_count() == 1);
    fx.next_request("crm");
    fx.cluster.set("webhooks.allowed_origins", "https://localhost:*");
    wait_until("a retired connection ends cleanly", || fx.receiver.clean_close_count() == 2);
    fx.next_request("crm");
    fx.cluster.stop();
    wait_until("a worker's last connection ends cleanly", || fx.receiver.clean_close_count() == 3);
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
