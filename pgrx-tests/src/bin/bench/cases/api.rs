//! `pg-webhooks serve` beside the SQL that it calls, and the reads behind a settings page.

use std::process::Command;
use std::time::Instant;

use webhooks_e2e::server::Server;
use webhooks_e2e::{Run, program};

use crate::figure::{Figure, commas};
use crate::lab::Lab;
use crate::load::{Clients, number_after, usual_payload};
use crate::report::{MEGABYTES, MILLISECONDS, PER_SECOND, Row, SECONDS, Target};
use crate::seed;
use crate::sender::{Ours, Sender};

const CLIENTS: usize = 32;
const ARRAY: usize = 100;
const REPEATS: usize = 21;

pub fn events(lab: &Lab) -> Vec<Row> {
    let seconds = lab.scaled(5);
    let [single, pgbench, arrays, bulk] = lab.rounds(3, || {
        let ours = Ours::with_endpoint(lab, "");
        let pgbench =
            Clients { count: CLIENTS, seconds, pace: None }.run(&ours, &ours.emit_statement(&usual_payload("1")));
        drop(ours);
        let count = lab.scaled(200_000);
        let bulk = count as f64 / Ours::with_endpoint(lab, "").emit_usual(count);
        [posted_rate(lab, 1, seconds), pgbench.rate, posted_rate(lab, ARRAY, seconds), bulk]
    });
    vec![
        Row::new(format!("One event a request, {CLIENTS} clients"), single, PER_SECOND).against(
            "pgbench",
            pgbench,
            Target::AtLeast(0.4),
        ),
        Row::new(format!("Events in arrays of {ARRAY}"), arrays, PER_SECOND).against(
            "bulk `emit`",
            bulk,
            Target::AtLeast(0.5),
        ),
    ]
}

pub fn serve(ours: &Ours, token_call: &str) -> (Server, String) {
    program::stage_release();
    let login = format!("console_{}", ours.name);
    ours.execute(&format!("CREATE ROLE {login} LOGIN IN ROLE webhooks_client"));
    let url = format!("{}&dbname={}", Server::url_of(&ours.lab.cluster, &login), ours.name);
    (Server::with_url(&url, &[]), ours.value(&format!("SELECT token FROM webhooks.{token_call}")))
}

/// Events a second, with sending held.
fn posted_rate(lab: &Lab, events_a_request: usize, seconds: usize) -> f64 {
    let ours = Ours::with_endpoint(lab, "");
    let (server, token) = serve(&ours, "create_token(access => 'emit')");
    let event = format!(r#"{{"type":"order.paid","data":{}}}"#, ours.value(&format!("SELECT {}", usual_payload("1"))));
    let body = if events_a_request == 1 { event } else { format!("[{}]", vec![event; events_a_request].join(",")) };
    let script = format!("wrk.method = 'POST'\nwrk.body = '{body}'\nwrk.headers.Authorization = 'Bearer {token}'\n");
    let output = Command::new("wrk")
        .args([
            "-t1",
            &format!("-c{CLIENTS}"),
            &format!("-d{seconds}"),
            "-s",
            &lab.cluster.write_file("post.lua", script),
        ])
        .arg(server.url("/v1/accounts/default/events"))
        .run();
    assert!(!output.contains("Non-2xx") && !output.contains("Socket errors"), "{output}");
    let rate = number_after("Requests/sec:", &output) * events_a_request as f64;
    let stored = ours.count("webhooks.events") as f64;
    assert!(stored >= rate * seconds as f64 * 0.9, "only {stored} events are stored");
    eprintln!("  {events_a_request} a request: {rate:.0} events/s");
    rate
}

/// What tokens and `activity` cost those who use neither.
pub fn overhead(lab: &Lab) -> Vec<Row> {
    let (count, endpoints) = (lab.scaled(100_000), lab.scaled(2_000));
    let measure = |is_used: bool| {
        let ours = Ours::new(lab);
        ours.create_endpoints(endpoints, &lab.nginx.url("/"), "events => ARRAY['order.' || n]");
        if !is_used {
            ours.execute("CREATE OR REPLACE FUNCTION webhooks_internal.add_activity(counts webhooks_internal.new_counts[]) RETURNS void LANGUAGE sql AS ''");
        }
        let start = ours.value("SELECT pg_current_wal_insert_lsn()");
        // Only an omitted account is looked up.
        let account = if is_used { "" } else { ", 'default'" };
        let seconds =
            ours.emit_series(count, &format!("'order.' || n % {endpoints} + 1, {}{account}", usual_payload("n")));
        let rate = ours.drain(count).rate;
        [seconds, rate, ours.float(&format!("SELECT (pg_current_wal_insert_lsn() - '{start}') / 1e6"))]
    };
    let [emit, drain, wal, bare_emit, bare_drain, bare_wal] =
        lab.rounds(3, || [measure(true), measure(false)].concat().try_into().expect("six figures"));
    vec![
        Row::new("Bulk `emit` with the account left out", emit, SECONDS).against(
            "given",
            bare_emit,
            Target::AtMost(1.1),
        ),
        Row::new(format!("A drain to {} endpoints", commas(endpoints)), drain, PER_SECOND).against(
            "no `activity`",
            bare_drain,
            Target::AtLeast(0.9),
        ),
        Row::new("The WAL of both", wal, MEGABYTES).against("no `activity`", bare_wal, Target::AtMost(1.1)),
    ]
}

/// `$time` is one from the middle of the history.
const READS: [(&str, &str); 9] = [
    ("`search` by account", "accounts/default/deliveries"),
    ("`search` by endpoint", "accounts/default/deliveries?endpoint=crm7"),
    ("`search` by state", "accounts/default/deliveries?state=unsuccessful"),
    ("`search` by subject", "accounts/default/deliveries?subject=order:7"),
    ("`search` by time", "accounts/default/deliveries?until=$time"),
    ("`search` by a type that no event has", "accounts/default/deliveries?type=order.lost"),
    ("`activity` of a day", "accounts/default/activity"),
    ("`activity` of a month", "accounts/default/activity?since=2020-01-01T00:00:00Z&bucket=P1D"),
    ("A page of `accounts`", "accounts?after=account5"),
];

/// One account has 50 endpoints and the whole history, and every other one has two endpoints.
pub fn reads(lab: &Lab) -> Vec<Row> {
    const BUSY: usize = 50;
    let (events, others) = (lab.scaled(10_000_000 / BUSY), 100_000);
    let ours = Ours::new(lab);
    ours.create_endpoints(BUSY, &lab.nginx.url("/"), "id => 'crm' || n");
    seed::large_history(&ours, events);
    ours.execute(&format!(
        "UPDATE webhooks_internal.event SET subject = 'order:' || abs(hashtext(id)) % 20;
         INSERT INTO webhooks_internal.activity
         SELECT date_trunc('hour', now()) - n * interval '1 hour', 100, 1, 500, 20, key, true FROM generate_series(3, 720) n, webhooks_internal.endpoint;
         INSERT INTO webhooks_internal.activity
         SELECT date_trunc('minute', now()) - n * interval '1 minute', 2, 0, 9, 5, key, false FROM generate_series(0, 120) n, webhooks_internal.endpoint;
         SET session_replication_role = replica;
         INSERT INTO webhooks_internal.endpoint SELECT (json_populate_record(e, json_build_object('key', 1000 + n, 'id', n, 'account', 'account' || n / 2))).*
         FROM webhooks_internal.endpoint e, generate_series(1, {others}) n WHERE e.key = 1;
         INSERT INTO webhooks_internal.secret SELECT (json_populate_record(s, json_build_object('account', 'account' || n))).*
         FROM webhooks_internal.secret s, generate_series(1, {others} / 2) n;
         RESET session_replication_role; ANALYZE webhooks_internal.event, webhooks_internal.endpoint, webhooks_internal.secret, webhooks_internal.activity"
    ));
    let (server, token) = serve(&ours, "create_operator_token('read')");
    let client = server.client(&token);
    let time = ours.value("SELECT to_char((min(created_at) + (max(created_at) - min(created_at)) / 2) AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.USZ') FROM webhooks.events");
    let size = format!("{} deliveries and {} endpoints", commas(events * BUSY), commas(others));
    let row = |(name, path): (&str, &str)| {
        let milliseconds = (0..REPEATS).map(|_| {
            let began = Instant::now();
            let response = client.get(&format!("/v1/{}", path.replace("$time", &time)));
            let elapsed = began.elapsed().as_secs_f64() * 1e3;
            let rows = response.expect(200)["data"].as_array().map_or(0, Vec::len);
            assert!(
                rows == 50 || path.contains("order.lost") || (path.contains("activity") && rows >= 24),
                "{path} gave {rows} rows"
            );
            elapsed
        });
        Row::new(format!("{name} with {size}"), Figure::from_iter(milliseconds).median(), MILLISECONDS).under(50.0)
    };
    READS.map(row).into()
}
