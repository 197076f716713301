//! More databases have work than there are worker processes.

use std::thread::sleep;
use std::time::{Duration, Instant};

use webhooks_e2e::{Receiver, Reply};

use super::latency::{p50_and_p99, sending_to};
use crate::lab::Lab;
use crate::report::{MILLISECONDS, Row, Target};
use crate::sender::{Ours, Sender};

const OTHERS: usize = 12;

/// Each has an endpoint `crm` with these options, and ten events for it.
fn backlogs<'a>(lab: &'a Lab, receiver: &Receiver, options: &str) -> Vec<Ours<'a>> {
    let with_backlog = |_| {
        let ours = Ours::new(lab);
        ours.create_endpoint("crm", &receiver.url("/"), options);
        ours.emit_many("order.paid", 10);
        ours
    };
    (0..OTHERS).map(with_backlog).collect()
}

pub fn beside_hanging(lab: &Lab) -> Vec<Row> {
    let [p99, free_slots] = lab.rounds(1, || {
        let (healthy, hanging) = (Receiver::start(), Receiver::start());
        hanging.reply("", Reply::hang());
        let (ours, others) = (sending_to(lab, &healthy), backlogs(lab, &hanging, ""));
        others.iter().for_each(Sender::release);
        let [_, p99] = p50_and_p99(&ours, &healthy, 200);
        let taken = ours.count("pg_stat_activity WHERE backend_type ~ '^(webhooks|logical replication)'");
        [p99, (ours.int("SHOW max_worker_processes") - taken) as f64]
    });
    let what = format!("Beside {OTHERS} databases whose endpoints hang");
    vec![
        Row::new(format!("{what}: p99"), p99, MILLISECONDS).under(3000.0),
        Row::new(format!("{what}: slots left for queries"), free_slots, "").against(
            "one query's",
            2.0,
            Target::AtLeast(1.0),
        ),
    ]
}

pub fn limits(lab: &Lab) -> Vec<Row> {
    const RATE: f64 = 0.1;
    // New events keep every database asking for a worker.
    let keep_busy = |databases: &[Ours], event: &str| {
        let started = Instant::now();
        databases.iter().for_each(Sender::release);
        while started.elapsed() < Duration::from_secs(lab.scaled(4) as u64) {
            databases.iter().for_each(|ours| drop(ours.emit(event, "{}")));
            sleep(Duration::from_millis(250));
        }
        started.elapsed().as_secs_f64()
    };
    let receiver = Receiver::start();
    let seconds = keep_busy(&backlogs(lab, &receiver, &format!("rate_limit => {RATE}")), "order.paid");
    let allowed = OTHERS as f64 * (seconds * RATE + 1.0).floor();
    let throttled =
        Row::new(format!("Requests from {OTHERS} databases with a rate limit"), receiver.request_count() as f64, "");

    let receiver = Receiver::start();
    let gate = receiver.hold_replies("", Reply::ok());
    let databases = backlogs(lab, &receiver, "events => '{order.paid}'");
    let application = databases[0].another_session();
    databases[0].release();
    receiver.wait_for(4);
    application.execute("BEGIN; SELECT webhooks.cancel(endpoint => 'crm')");
    gate.open();
    keep_busy(&databases, "other");
    application.execute("ROLLBACK");
    databases.iter().for_each(|ours| ours.wait_until_drained());
    let cancelled = Row::new("Requests beside an uncommitted `cancel`", receiver.request_count() as f64, "");
    vec![
        throttled.against("allowed", allowed, Target::AtMost(1.0)),
        cancelled.against("deliveries", 10.0 * OTHERS as f64, Target::AtMost(1.0)),
    ]
}
