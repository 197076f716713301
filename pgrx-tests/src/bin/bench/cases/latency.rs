//! The time from the statement that emits to the request's arrival.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use webhooks_e2e::{Receiver, Request, wait_until};

use crate::figure::Figure;
use crate::lab::Lab;
use crate::load::{Clients, usual_payload};
use crate::report::{MILLISECONDS, Row, Target};
use crate::run::Run;
use crate::sender::{Ours, PEER, Peer, Sender, Tuning};

const NOW_IN_MICROSECONDS: &str = "(extract(epoch FROM clock_timestamp()) * 1e6)::bigint";
const FOR_LATENCY: Tuning = Tuning { concurrency: 8, refetch_delay_ms: 0, bypasses_add_job: false };

pub fn steady(lab: &Lab) -> Vec<Row> {
    let [our_p50, our_p99, peer_p50, peer_p99] = lab.rounds(3, || {
        let receiver = Receiver::start();
        let [our_p50, our_p99] = p50_and_p99(&sending_to(lab, &receiver), &receiver, 1000);
        let [peer_p50, peer_p99] = lab.unless_no_peer(|| {
            let receiver = Receiver::start();
            p50_and_p99(&Peer::new(lab, &receiver.url("/"), &FOR_LATENCY), &receiver, 1000)
        });
        [our_p50, our_p99, peer_p50, peer_p99]
    });
    let row = |(name, ours, peer)| {
        let what = format!("From `emit` to the receiver at 1,000 a second, {name}");
        Row::new(what, ours, MILLISECONDS).against(PEER, peer, Target::AtMost(0.5))
    };
    [("p50", our_p50, peer_p50), ("p99", our_p99, peer_p99)].map(row).into()
}

pub fn first_event(lab: &Lab) -> Vec<Row> {
    let receiver = Receiver::start();
    // Each database gives one sample, and their workers all idle at the same time.
    let databases: Vec<_> = (0..lab.options.rounds.unwrap_or(5)).map(|_| sending_to(lab, &receiver)).collect();
    let emit_and_wait = |ours: &Ours| {
        let before = receiver.request_count();
        ours.execute(&ours.emit_statement(&usual_payload(NOW_IN_MICROSECONDS)));
        milliseconds_on_the_way(&receiver.wait_for(before + 1)[before])
    };
    for ours in &databases {
        ours.release();
        emit_and_wait(ours);
    }
    eprintln!("  waiting for the workers to leave");
    wait_until("every worker has left", || databases.iter().all(|ours| ours.pid().is_none()));
    let delays = Figure::from_iter(databases.iter().map(emit_and_wait));
    for ours in &databases {
        ours.wait_until_drained();
        ours.verify(2);
    }
    vec![Row::new("The first event after the worker has left", delays, MILLISECONDS).under(50.0)]
}

pub fn sending_to<'a>(lab: &'a Lab, receiver: &Receiver) -> Ours<'a> {
    let ours = Ours::new(lab);
    ours.create_endpoint("crm", &receiver.url("/"), "events => '{order.paid}'");
    ours
}

pub fn p50_and_p99(sender: &dyn Sender, receiver: &Receiver, pace: usize) -> [f64; 2] {
    /// Connections open, and Node compiles its code.
    const WARM_UP_SECONDS: usize = 1;
    let clients = Clients { count: 8, seconds: sender.db().lab.scaled(4) + WARM_UP_SECONDS, pace: Some(pace) };
    let run = Run::start(sender, receiver);
    let committed = clients.run(sender.db(), &sender.emit_statement(&usual_payload(NOW_IN_MICROSECONDS)));
    run.finish(committed.transactions);
    let requests = receiver.requests();
    let warm = requests.iter().skip(requests.len() * WARM_UP_SECONDS / clients.seconds);
    let delays = Figure::from_iter(warm.map(milliseconds_on_the_way));
    let [p50, p99] = [0.5, 0.99].map(|share| delays.quantile(share));
    eprintln!("  {}: p50 {p50:.2} ms, p99 {p99:.2} ms at {:.0}/s", sender.name(), committed.rate);
    [p50, p99]
}

fn milliseconds_on_the_way(request: &Request) -> f64 {
    // The two clocks are compared once, since being preempted between the readings would add to a delay.
    // Of the two differences below, the negative one saturates to zero.
    static SAME_MOMENT: LazyLock<(Instant, SystemTime)> = LazyLock::new(|| (Instant::now(), SystemTime::now()));
    let emitted = UNIX_EPOCH + Duration::from_micros(request.data()["n"].as_u64().expect("the time of emit"));
    let (instant, wall_time) = *SAME_MOMENT;
    let arrived = wall_time + (request.arrived - instant) - (instant - request.arrived);
    arrived.duration_since(emitted).expect("a steady clock").as_secs_f64() * 1e3
}
