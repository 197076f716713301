//! `pg-webhooks serve` under strain, and its ways to the database.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use nix::sys::signal::Signal;
use serde_json::json;
use webhooks_e2e::process::{free_port, send_signal};
use webhooks_e2e::server::Server;
use webhooks_e2e::wait::PATIENCE;
use webhooks_e2e::{Daemon, Fixture, Reply, Run, sandbox, wait_until};

use crate::api_routes::Api;

const EMIT: &str = "POST /v1/accounts/default/events";
const EVENT: &str = r#"{"type": "order.paid", "data": "private-payload"}"#;

/// Writes the bytes, and returns all that comes back until the server closes the connection.
fn exchange(server: &Server, request: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // The server may answer, and close, before it has read everything.
    let _ = stream.write_all(request.as_bytes());
    let mut answer = Vec::new();
    let end = stream.read_to_end(&mut answer);
    assert!(!end.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "the connection stayed open");
    String::from_utf8_lossy(&answer).into()
}

#[test]
fn a_crash_under_load_gives_503_for_a_while_and_loses_no_acknowledged_event() {
    let Api { fx, operator, server } = &Api::start(&["--log-level", "trace"]);
    let (is_done, accepted, refused) = (AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
    let began = std::time::Instant::now();
    let write = |writer: usize| {
        let mut ids = Vec::new();
        while !is_done.load(SeqCst) && began.elapsed() < PATIENCE * 2 {
            // A refused request is sent again under the same key.
            let response =
                operator.try_send(EMIT, &[("Idempotency-Key", &format!("{writer}-{}", ids.len()))], EVENT).unwrap();
            if response.status == 503 {
                refused.fetch_add(1, SeqCst);
                thread::sleep(std::time::Duration::from_millis(5));
            } else {
                ids.push(response.expect(201)["id"].as_str().unwrap().to_owned());
                accepted.fetch_add(1, SeqCst);
            }
        }
        ids
    };
    let mut ids: Vec<_> = thread::scope(|scope| {
        let writers = Vec::from_iter((0..4).map(|writer| scope.spawn(move || write(writer))));
        wait_until("events flow", || accepted.load(SeqCst) > 100);
        fx.cluster.crash();
        wait_until("requests are refused", || refused.load(SeqCst) > 4);
        server.client("").get("/healthz").expect_problem(503, "");
        fx.cluster.start();
        let before = accepted.load(SeqCst);
        wait_until("events flow again", || accepted.load(SeqCst) > before + 100);
        is_done.store(true, SeqCst);
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    ids.sort();
    assert_eq!(fx.db.lines("SELECT id FROM webhooks.events ORDER BY id"), ids);
    server.client("").get("/healthz").expect(200);
    let log = server.log();
    assert!(
        log.contains("again") && !log.contains("private-payload") && !log.contains(&operator.token[6..]),
        "{log:.2000}"
    );
}

#[test]
fn oversized_and_slow_requests_are_refused_and_hold_nobody_up() {
    let Api { fx, operator, server } = &Api::start(&["--client-timeout", "1", "--max-body-size", "1"]);
    let head = |token: &str, more: &str| {
        format!("{EMIT} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n{more}\r\n\r\n")
    };
    let chunk = format!("100001\r\n{}\r\n", " ".repeat(0x10_0001));
    let cases = [
        (head(&operator.token, "Content-Length: 99999999999"), "HTTP/1.1 413"),
        (head(&operator.token, "Transfer-Encoding: chunked") + &chunk, "HTTP/1.1 413"),
        (head("wrong", "Content-Length: 900000"), "HTTP/1.1 401"),
        (head(&operator.token, &format!("X-Long: {}", "a".repeat(200_000))), "HTTP/1.1 431"),
        (head(&operator.token, "Content-Length: 100") + "{", "HTTP/1.1 408"),
        (format!("{EMIT} HTTP/1.1\r\nHost:"), ""),
        (String::new(), ""),
    ];
    thread::scope(|scope| {
        for (request, expected) in &cases {
            scope.spawn(move || {
                let answer = exchange(server, request);
                assert!(answer.starts_with(expected), "{request:.200}\ngave {answer:.200}");
            });
        }
        operator.send(EMIT, EVENT).expect(201);
    });
    fx.cluster.set("webhooks.max_payload_size", "1kB");
    let large = json!({"type": "a.b", "data": "a".repeat(200_000)});
    wait_until("the setting counts", || server.client(&operator.token).send(EMIT, &large).status == 413);
}

#[test]
fn one_accounts_slow_uploads_leave_memory_for_the_others() {
    let api = Api::start(&["--max-body-size", "64", "--client-timeout", "600", "--pool-size", "1"]);
    let token = api.tenant("default", "emit").token;
    let head = format!(
        "{EMIT} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\nContent-Length: 60000000\r\nExpect: 100-continue\r\n\r\n"
    );
    let uploads = Vec::from_iter((0..6).map(|_| {
        let mut stream = TcpStream::connect(("127.0.0.1", api.server.port)).unwrap();
        stream.write_all(head.as_bytes()).unwrap();
        stream.set_nonblocking(true).unwrap();
        stream
    }));
    // The server asks for a body once it has set memory aside for it.
    let admitted = || uploads.iter().filter(|stream| stream.peek(&mut [0]).is_ok()).count();
    wait_until("an upload is admitted", || admitted() > 0);
    let large = json!({"type": "a.b", "data": "a".repeat(200_000)});
    api.operator.send("POST /v1/accounts/other/events", &large).expect(201);
    assert_eq!(admitted(), 1);
}

#[test]
fn a_query_that_waits_is_cancelled_and_its_connection_is_replaced() {
    let Api { fx, operator, .. } = &Api::start(&["--query-timeout", "1", "--pool-size", "1"]);
    let holder = fx.cluster.connect();
    holder.execute("BEGIN; SELECT webhooks.emit('a.b', '1', idempotency_key => 'taken')");
    operator.try_send(EMIT, &[("Idempotency-Key", "taken")], EVENT).unwrap().expect_problem(503, "");
    fx.db.wait_for("SELECT count(*) FROM pg_stat_activity WHERE usename = 'console' AND wait_event_type = 'Lock'", "0");
    holder.execute("ROLLBACK");
    operator.send(EMIT, EVENT).expect(201);
    assert_eq!(fx.db.count("webhooks.events"), 1);
}

#[test]
fn hanging_tests_delay_neither_events_nor_other_accounts_and_finish_before_the_program_stops() {
    let Api { fx, operator, server } = &Api::start(&["--pool-size", "1"]);
    let accounts = ["a", "b", "c", "d"];
    for account in accounts {
        fx.endpoint_with("hangs", &format!("account => '{account}', profile => 'standard'"));
    }
    fx.endpoint_with("quick", "account => 'other', profile => 'standard'");
    let gate = fx.receiver.hold_replies("/hangs", Reply::ok());
    thread::scope(|scope| {
        let tests = Vec::from_iter(accounts.repeat(2).into_iter().map(|account| {
            scope.spawn(move || operator.send(&format!("POST /v1/accounts/{account}/endpoints/hangs/test"), ""))
        }));
        fx.receiver.wait_for_path("/hangs", 6);
        operator.send("POST /v1/accounts/other/events", EVENT).expect(201);
        assert_eq!(operator.send("POST /v1/accounts/other/endpoints/quick/test", "").expect(200)["success"], true);

        send_signal(server.daemon.pid(), Signal::SIGTERM);
        wait_until("it stops listening", || TcpStream::connect(("127.0.0.1", server.port)).is_err());
        gate.open();
        tests.into_iter().for_each(|test| assert_eq!(test.join().unwrap().expect(200)["success"], true));
    });
}

#[test]
fn tokens_stay_apart_on_one_connection_through_pgbouncer() {
    let api = Api::start(&[]);
    let (fx, port) = (&api.fx, free_port());
    let users = fx.cluster.write_file("users.txt", "\"console\" \"\"\n");
    let config = format!(
        "[databases]\npostgres = host={}\n[pgbouncer]\npool_mode = transaction\nserver_reset_query_always = 1\ndefault_pool_size = 1\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {users}\n",
        fx.cluster.dir().display()
    );
    let config = fx.cluster.write_file("pgbouncer.ini", config);
    let _pgbouncer = Daemon::start(sandbox::unprivileged("pgbouncer").args(["--quiet", &config]), port);
    let pooled = Server::with_url(&format!("postgres://console@127.0.0.1:{port}/postgres"), &[]);
    thread::scope(|scope| {
        for account in ["a", "b", "c"] {
            let [reader, emitter] = ["read", "emit"].map(|access| pooled.client(&api.tenant(account, access).token));
            scope.spawn(move || {
                for _ in 0..20 {
                    assert_eq!(reader.get("/v1/token").expect(200)["account"], account);
                    reader.get("/v1/accounts").expect(403);
                    emitter.send(&format!("POST /v1/accounts/{account}/events"), EVENT).expect(201);
                }
            });
        }
    });
}

#[test]
fn it_warns_of_a_login_with_too_many_rights_and_never_shows_a_password() {
    let fx = Fixture::new();
    fx.cluster.create_user("broad", "IN ROLE webhooks_client, webhooks_monitor");
    fx.cluster.create_user("narrow", "");
    for (user, warning) in
        [("postgres", "SUPERUSER"), ("broad", "(webhooks_monitor)"), ("narrow", "GRANT webhooks_client")]
    {
        let server = Server::with_url(&Server::url_of(&fx.cluster, &format!("{user}:hunter2")), &[]);
        wait_until(warning, || server.log().contains(warning));
        assert!(!server.log().contains("hunter2"));
    }
    let mut misspelt = sandbox::command("pg-webhooks");
    let error = misspelt
        .args(["serve", "--database-url", "postgres://a:hunter2@db/app?sslmode=always"])
        .run_expecting_failure();
    assert!(error.contains("sslmode must be") && !error.contains("hunter2"), "{error}");
}

#[test]
fn an_event_that_loses_a_wait_or_a_race_is_to_be_sent_again() {
    for (setting, sqlstate) in [("lock_timeout=50", "55P03"), ("default_transaction_isolation=serializable", "40001")] {
        let Api { fx, operator, .. } = &Api::start(&[]);
        let url = format!("{}&options=-c%20{setting}", Server::url_of(&fx.cluster, "console"));
        let server = Server::with_url(&url, &[]);
        let client = server.client(&operator.token);
        let send = || client.try_send(EMIT, &[("Idempotency-Key", "once")], EVENT).unwrap();
        fx.db.execute("BEGIN; SELECT webhooks.emit('order.paid', '{}', idempotency_key => 'once')");
        let refusal = if sqlstate == "40001" { fx.db.race("COMMIT", send) } else { send() };
        assert_eq!(refusal.expect(503)["sqlstate"], sqlstate);
        fx.db.execute("COMMIT");
        send().expect(201);
    }
}
