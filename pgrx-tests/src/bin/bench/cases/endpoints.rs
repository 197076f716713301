//! Many endpoints at once.

use std::time::Duration;

use webhooks_e2e::{Receiver, Reply};

use super::throughput::{DRAIN_SIZE, usual_rate};
use crate::figure::commas;
use crate::lab::Lab;
use crate::load::usual_payload;
use crate::report::{MEGABYTES, PER_SECOND, Row, Target};
use crate::run::Run;
use crate::sender::Ours;

pub fn slow(lab: &Lab) -> Vec<Row> {
    const ENDPOINTS: usize = 200;
    const DELAY: Duration = Duration::from_millis(100);
    const IN_FLIGHT: f64 = 1024.0;
    let [rate, memory] = lab.rounds(1, || {
        let receiver = Receiver::start();
        receiver.stop_recording();
        receiver.reply("", Reply::ok().delay(DELAY));
        let ours = Ours::new(lab);
        ours.create_endpoints(ENDPOINTS, &receiver.url("/"), "id => 'slow' || n");
        // The first batch opens the connections, which this receiver is slow to accept.
        let [_, outcome] = [20, 300].map(|events| {
            ours.begin_batch();
            ours.emit_usual(lab.scaled(events));
            Run::start(&ours, &receiver).finish(lab.scaled(events) * ENDPOINTS)
        });
        eprintln!("  at most {} requests in flight", receiver.peak_in_flight());
        [outcome.rate, outcome.peak_megabytes]
    });
    let (what, ceiling) = ("200 endpoints that take 100 ms", IN_FLIGHT / DELAY.as_secs_f64());
    vec![
        Row::new(what, rate, PER_SECOND).against("1,024 in flight", ceiling, Target::AtLeast(0.8)),
        Row::new(format!("{what}: the worker's memory"), memory, MEGABYTES).under(256.0),
    ]
}

pub fn many(lab: &Lab) -> Vec<Row> {
    let (endpoints, count) = (lab.scaled(10_000), lab.scaled(DRAIN_SIZE));
    against_one_endpoint(lab, format!("{} endpoints on one host", commas(endpoints)), |ours| {
        ours.create_endpoints(endpoints, &lab.nginx.url("/"), "events => ARRAY['order.kind' || n]");
        ours.emit_series(count, &format!("'order.kind' || n % {endpoints} + 1, {}", usual_payload("n")));
        count
    })
}

pub fn fan_out(lab: &Lab) -> Vec<Row> {
    const ENDPOINTS: usize = 1000;
    let events = lab.scaled(DRAIN_SIZE / ENDPOINTS);
    against_one_endpoint(lab, "Each event fanned out to 1,000 endpoints".into(), |ours| {
        ours.create_endpoints(ENDPOINTS, &lab.nginx.url("/"), "id => 'copy' || n");
        ours.emit_usual(events);
        events * ENDPOINTS
    })
}

/// `queue` returns how many deliveries it made.
fn against_one_endpoint(lab: &Lab, what: String, queue: impl Fn(&Ours) -> usize) -> Vec<Row> {
    let [rate] = lab.rounds(3, || {
        let ours = Ours::new(lab);
        [ours.drain(queue(&ours)).rate]
    });
    vec![Row::new(what, rate, PER_SECOND).against("one endpoint", usual_rate(lab), Target::AtLeast(0.7))]
}
