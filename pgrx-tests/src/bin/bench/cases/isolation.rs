//! A healthy endpoint beside others that misbehave, and beside a database in a bad way.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use webhooks_e2e::worker::Worker;
use webhooks_e2e::{Receiver, wait_until};

use super::latency::{p50_and_p99, sending_to};
use super::throughput::{DRAIN_SIZE, usual_rate};
use crate::figure::commas;
use crate::lab::Lab;
use crate::load::{USUAL_BYTES, payload};
use crate::nginx::{CLOSING, Nginx, SILENT};
use crate::report::{MEGABYTES, MILLISECONDS, PER_SECOND, Row, Target};
use crate::run::Counter;
use crate::seed;
use crate::sender::{Ours, Sender};

struct Crowd {
    endpoints: usize,
    path: &'static str,
    options: &'static str,
    events: usize,
    bytes: usize,
}

pub fn silent(lab: &Lab) -> Vec<Row> {
    let beside_silent = |(endpoints, bytes)| {
        let crowd = Crowd { endpoints: lab.scaled(endpoints), path: SILENT, options: "", events: 10, bytes };
        beside(lab, &crowd, &format!("that never answer, with {} B payloads", commas(bytes)))
    };
    [(10_000, 1_000_000), (10_000, USUAL_BYTES), (2000, USUAL_BYTES)].into_iter().flat_map(beside_silent).collect()
}

pub fn throttled(lab: &Lab) -> Vec<Row> {
    let crowd = Crowd { endpoints: lab.scaled(2000), path: "/", options: ", rate_limit => 1", events: 30, bytes: 4000 };
    beside(lab, &crowd, "that may each get one request a second")
}

pub fn closing(lab: &Lab) -> Vec<Row> {
    let crowd = Crowd { endpoints: 100, path: CLOSING, options: "", events: lab.scaled(1000), bytes: USUAL_BYTES };
    beside(lab, &crowd, "that close each connection")
}

fn beside(lab: &Lab, crowd: &Crowd, what: &str) -> Vec<Row> {
    let [p99, rate, memory] = lab.rounds(1, || {
        let (healthy, theirs) = (Receiver::start(), Nginx::start());
        let ours = sending_to(lab, &healthy);
        let options = format!("events => '{{crowd.news}}'{}", crowd.options);
        ours.create_endpoint("crowd", &theirs.url(crowd.path), &options);
        ours.copy_endpoint("crowd", crowd.endpoints - 1);
        ours.emit_series(crowd.events, &format!("'crowd.news', {}", payload("n", crowd.bytes)));
        ours.begin_batch();
        ours.release();
        wait_until("the crowd is being sent to", || theirs.arrivals() >= 50);
        let [_, p99] = p50_and_p99(&ours, &healthy, 200);
        ours.call(&format!("update_endpoint('crm', url => '{}')", lab.nginx.url("/")));
        let outcome = ours.emit_and_drain(lab.scaled(DRAIN_SIZE));
        eprintln!("  the crowd has had {} requests", theirs.arrivals());
        [p99, outcome.rate, outcome.peak_megabytes]
    });
    let what = format!("Beside {} endpoints {what}", commas(crowd.endpoints));
    vec![
        Row::new(format!("{what}: p99"), p99, MILLISECONDS).under(50.0),
        Row::new(format!("{what}: drain"), rate, PER_SECOND).against("alone", usual_rate(lab), Target::AtLeast(0.5)),
        Row::new(format!("{what}: the worker's memory"), memory, MEGABYTES).under(128.0),
    ]
}

pub fn dead_rows(lab: &Lab) -> Vec<Row> {
    let (count, healthy) = (lab.scaled(2_000_000), Receiver::start());
    let ours = sending_to(lab, &healthy);
    // Retention makes a pass as often as the shortest time that anything is kept for.
    ours.call("define_profile('brief', keep_test => '1 s')");
    ours.create_endpoint("brief", &healthy.url("/"), "profile => 'brief', events => '{other}'");
    let reader = ours.another_session();
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    seed::dead_rows(&ours, "crm", count);
    let commit_prepared =
        ["BEGIN; SELECT webhooks.emit('other', '{}'); ROLLBACK; BEGIN; PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"];
    let disturbances: [(_, &[_]); 2] = [
        ("an `update_endpoint`", &["SELECT webhooks.update_endpoint('crm', description => now()::text)"]),
        ("a `COMMIT PREPARED`", &commit_prepared),
    ];
    let measure = |(name, statements): (&str, &[&str])| {
        let [_, p99] = lab.rounds(1, || {
            let (receiver, session, (stop, stopped)) =
                (Receiver::start(), ours.another_session(), mpsc::channel::<()>());
            ours.call(&format!("update_endpoint('crm', url => '{}')", receiver.url("/")));
            ours.begin_batch();
            thread::scope(|scope| {
                scope.spawn(move || {
                    while stopped.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                        statements.iter().for_each(|statement| session.execute(statement));
                    }
                });
                let _stop = stop;
                p50_and_p99(&ours, &receiver, 200)
            })
        });
        let what =
            format!("Under a snapshot that pins {} dead rows, with retention and {name} a second: p99", commas(count));
        Row::new(what, p99, MILLISECONDS).under(50.0)
    };
    disturbances.map(measure).into()
}

pub fn all_busy(lab: &Lab) -> Vec<Row> {
    const EVENTS: usize = 3;
    let endpoints = lab.scaled(100_000);
    let [rate, memory] = lab.rounds(1, || {
        let ours = Ours::with_endpoint(lab, "");
        ours.copy_endpoint("crm", endpoints - 1);
        ours.emit_usual(EVENTS);
        Worker::of(&ours).limit("data", 256 << 20);
        let outcome = ours.drain(endpoints * EVENTS);
        [outcome.rate, outcome.peak_megabytes]
    });
    let what = format!("{} endpoints that all have work", commas(endpoints));
    vec![
        Row::new(format!("{what}: drain"), rate, PER_SECOND),
        Row::new(format!("{what}: the worker's memory"), memory, MEGABYTES).under(128.0),
    ]
}
