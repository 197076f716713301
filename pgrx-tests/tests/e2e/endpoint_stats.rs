//! `endpoint_stats`: the backlog, what it waits on, and recent results.

use webhooks_e2e::process::free_port;
use webhooks_e2e::{Certificate, Cluster, Fixture, Host, PATIENT, Receiver, Reply};

fn stats(columns: &str) -> String {
    format!("SELECT {columns} FROM webhooks.endpoint_stats")
}

#[test]
fn it_counts_the_backlog_and_results_and_says_what_holds_them_up() {
    let fx = Fixture::with_endpoint("crm");
    let monitor = fx.cluster.create_user("monitor", "IN ROLE webhooks_monitor");
    let summary = stats("pending, waiting_on, recent_successes, recent_failures, consecutive_failures, last_error");
    assert_eq!(monitor.value(&summary), "0|NULL|0|0|0|NULL");

    fx.emit_and_wait("state = 'success'");
    fx.receiver.reply("/crm", Reply::status(503));
    let (event, _) = fx.emit_and_wait("attempts = 1");
    fx.emit_and_wait("attempts = 1");
    monitor.wait_for(&summary, "2|retry|1|2|2|response: HTTP 503 Service Unavailable");
    let emitted_at = fx.db.value(&format!("SELECT created_at FROM webhooks.events WHERE id = '{event}'"));
    assert_eq!(monitor.value(&stats("oldest_pending_at")), emitted_at);

    for (hold, release) in [("hold('crm')", "release('crm')"), ("hold_all()", "release_all()")] {
        fx.db.call(hold);
        assert_eq!(monitor.value(&stats("waiting_on")), "hold");
        fx.db.call(release);
    }
    fx.cluster.set("webhooks.key_file", &fx.cluster.dir().join("absent.key").display().to_string());
    monitor.wait_for(&stats("waiting_on"), "key");
    fx.cluster.set("webhooks.key_file", "");

    fx.receiver.reply("/crm", Reply::ok());
    fx.db.call("retry_now(endpoint => 'crm')");
    let totals = "pending, oldest_pending_at, waiting_on, total_successes, total_failures, consecutive_failures";
    monitor.wait_for(&stats(totals), "0|NULL|NULL|3|2|0");
    assert!(
        monitor.is_true(&stats("last_success_at > last_error_at AND recent_max_duration_ms >= recent_avg_duration_ms"))
    );
}

#[test]
fn an_ordered_endpoint_waits_on_order_only_when_a_subject_has_a_line() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "ordered => true");
    fx.receiver.reply("/crm", Reply::hang());
    for (subject, waiting_on) in [("a", "NULL"), ("b", "NULL"), ("a", "order")] {
        fx.db.call(&format!("emit('order.paid', '{{}}', subject => '{subject}')"));
        assert_eq!(fx.db.value(&stats("waiting_on")), waiting_on);
    }
}

#[test]
fn a_rate_limit_is_not_blamed_for_a_receiver_that_does_not_answer() {
    let fx = Fixture::new();
    fx.db.call(&format!("define_profile('patient', {PATIENT})"));
    fx.endpoint_with("crm", "profile => 'patient', rate_limit => 1000");
    fx.receiver.reply("/crm", Reply::hang());
    fx.db.emit_many("order.paid", 10);
    fx.db.wait_for(&stats("pending, waiting_on"), "10|NULL");
}

#[test]
fn deliveries_that_wait_for_our_proxy_or_certificate_authorities_say_so() {
    let (fx, host) = (Fixture::new(), Host::unique());
    let _receiver = Receiver::public(&host);
    fx.db.create_public_endpoint("crm", &host.url("/"));
    let proxy = ("webhooks.proxy", format!("127.0.0.1:{}", free_port()), String::new());
    let ca_file = ("webhooks.ca_file", "/absent.pem".to_owned(), fx.db.value("SHOW webhooks.ca_file"));
    for (setting, broken, repaired) in [proxy, ca_file] {
        fx.cluster.set(setting, &broken);
        fx.db.emit("order.paid", "{}");
        fx.db.wait_for(&stats("waiting_on"), "network");
        fx.cluster.set(setting, &repaired);
        fx.db.wait_until_drained();
    }
}

#[test]
fn deliveries_wait_on_a_worker_that_is_missing_or_failing() {
    let fx = Fixture::on(Cluster::builder().trusting_receivers().without_preload().start());
    fx.endpoint("crm");
    fx.db.emit("order.paid", "{}");
    assert_eq!(fx.db.value(&stats("waiting_on")), "worker");

    fx.db.execute("ALTER TABLE webhooks_internal.history ADD CONSTRAINT broken CHECK (false)");
    fx.cluster.configure("shared_preload_libraries", "webhooks");
    fx.cluster.restart();
    fx.db.wait_for_failing_check("worker");
    assert_eq!(fx.db.value(&stats("waiting_on")), "worker");
}

#[test]
fn the_last_error_names_the_phase_that_failed() {
    let fx = Fixture::new();
    fx.db.call("define_profile('impatient', timeout => '2 s')");
    let (expired, plain) = (Receiver::with_certificate(Certificate::Expired), Receiver::plain_http());
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    plain.reply("/hang", Reply::hang());
    fx.receiver.reply("/close", Reply::close());
    fx.receiver.reply("/garbage", Reply::raw("SSH-2.0-OpenSSH\r\n\r\n"));
    fx.receiver.reply("/missing", Reply::status(404));
    let impatient = "profile => 'impatient'";
    let cases = [
        (format!("https://localhost:{}/", free_port()), "", "connect: connection refused%"),
        (expired.url("/"), "", "TLS: the certificate has expired"),
        (format!("https://localhost:{}/", mute.local_addr().unwrap().port()), impatient, "TLS: timed out after 2s"),
        (plain.url("/hang"), impatient, "response: timed out after 2s"),
        (fx.receiver.url("/close"), "", "response: the connection was closed%"),
        (fx.receiver.url("/garbage"), "", "response: %"),
        (fx.receiver.url("/missing"), "", "response: HTTP 404 Not Found"),
    ];
    for (url, options, _) in &cases {
        fx.db.create_endpoint(url, url, options);
    }
    let unknown = Host::unique().url("/");
    fx.db.create_public_endpoint(&unknown, &unknown);
    fx.db.emit("order.paid", "{}");

    for (url, _, pattern) in cases.into_iter().chain([(unknown, "", "DNS: %")]) {
        let error = stats(&format!("CASE WHEN last_error LIKE '{pattern}' THEN 'named' ELSE last_error END"));
        fx.db.wait_for(&format!("{error} WHERE endpoint = '{url}'"), "named");
    }
}
