//! Events that come from a source. It is another database of the lab's server, so it shares the cores and the WAL.

use std::cell::RefCell;

use webhooks_e2e::relay::{self, Relay};
use webhooks_e2e::{Receiver, program};

use super::latency::{p50_and_p99, sending_to};
use super::throughput::{DRAIN_SIZE, peer_rate};
use crate::figure::commas;
use crate::lab::{Database, Lab};
use crate::load::{Clients, usual_payload};
use crate::report::{MEGABYTES, MILLISECONDS, PER_SECOND, Row, Target};
use crate::run::{Outcome, Run};
use crate::sender::{Ours, PEER, Sender};

pub fn drain(lab: &Lab) -> Vec<Row> {
    let count = lab.scaled(DRAIN_SIZE);
    let [relayed, local, peer] = lab.rounds(3, || {
        let relayed = Relayed::to_nginx(lab).emit_and_drain(count).rate;
        let local = Ours::with_endpoint(lab, "").emit_and_drain(count).rate;
        let [peer] = lab.unless_no_peer(|| [peer_rate(lab, count)]);
        [relayed, local, peer]
    });
    let rate = Row::new(format!("Drain {} events from a source", commas(count)), relayed, PER_SECOND);
    vec![rate.against("our local drain", local, Target::AtLeast(0.4)), rate.against(PEER, peer, Target::AtLeast(1.0))]
}

pub fn latency(lab: &Lab) -> Vec<Row> {
    let [p50, p99] = lab.rounds(3, || {
        let receiver = Receiver::start();
        p50_and_p99(&Relayed::to(sending_to(lab, &receiver)), &receiver, 1000)
    });
    let what = "From a source's `emit` to the receiver at 1,000 a second";
    vec![
        Row::new(format!("{what}, p50"), p50, MILLISECONDS),
        Row::new(format!("{what}, p99"), p99, MILLISECONDS).under(50.0),
    ]
}

pub fn emit(lab: &Lab) -> Vec<Row> {
    let row = |count| {
        let clients = Clients { count, seconds: lab.scaled(3), pace: None };
        let [ours, plain] =
            lab.rounds(3, || [Relayed::to_nginx(lab).emit_rate(&clients), clients.plain_insert_rate(&lab.database())]);
        let what = format!("A source's `emit`, one a transaction, {count} client{}", if count == 1 { "" } else { "s" });
        Row::new(what, ours, PER_SECOND).against("plain insert", plain, Target::AtLeast(0.8))
    };
    [1, 8].map(row).into()
}

pub fn pinned_snapshot(lab: &Lab) -> Vec<Row> {
    let (before, count) = (lab.scaled(1_000_000), lab.scaled(DRAIN_SIZE));
    let [pinned, usual] = lab.rounds(1, || {
        let usual = Relayed::to_nginx(lab).emit_and_drain(count).rate;
        let relayed = Relayed::to_nginx(lab);
        let idler = relayed.source.another_session();
        idler.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        relayed.emit_and_drain(before);
        [relayed.emit_and_drain(count).rate, usual]
    });
    let what = format!("Drain beside a pinned snapshot on the source, after {} events", commas(before));
    vec![Row::new(what, pinned, PER_SECOND).against("unpinned", usual, Target::AtLeast(0.7))]
}

pub fn outage(lab: &Lab) -> Vec<Row> {
    let count = lab.scaled(1_000_000);
    let clients = Clients { count: 8, seconds: lab.scaled(3), pace: None };
    let [during, usual, memory, memory_with_tenth] = lab.rounds(1, || {
        let relayed = Relayed::to_nginx(lab);
        let usual = relayed.emit_rate(&clients);
        relayed.allow_connections_to_hub(false);
        relayed.start_relay();
        relayed.emit_many(count);
        let during = relayed.emit_rate(&clients);
        let backlog = relayed.source.count("webhooks_outbox.event") as usize;
        let memory = Run::start(&relayed, &lab.nginx).finish(backlog).peak_megabytes;
        [during, usual, memory, relayed.emit_and_drain(count / 10).peak_megabytes]
    });
    let what = format!("The hub is down for {} events", commas(count));
    vec![
        Row::new(format!("{what}: `emit` by 8 clients"), during, PER_SECOND).against(
            "before",
            usual,
            Target::AtLeast(0.8),
        ),
        Row::new(format!("{what}: the relay's memory"), memory, MEGABYTES).against(
            format!("with {}", commas(count / 10)),
            memory_with_tenth,
            Target::AtMost(1.5),
        ),
    ]
}

/// The process that it reports on is the relay.
struct Relayed<'a> {
    relay: RefCell<Option<Relay>>,
    source: Database<'a>,
    hub: Ours<'a>,
}

impl<'a> Relayed<'a> {
    fn to_nginx(lab: &'a Lab) -> Self {
        Self::to(Ours::with_endpoint(lab, ""))
    }

    fn to(hub: Ours<'a>) -> Self {
        program::stage_release();
        let source = hub.lab.database();
        relay::install_outbox(&hub.lab.cluster, &source.name);
        relay::admit(&hub, "app");
        Self { relay: RefCell::default(), source, hub }
    }

    fn start_relay(&self) {
        let [source, hub] = [&self.source.name, &self.hub.name].map(|name| relay::url(&self.hub.lab.cluster, name));
        self.relay.borrow_mut().get_or_insert_with(|| Relay::spawn(&mut Relay::command("app", &source, &hub)));
    }

    fn allow_connections_to_hub(&self, is_allowed: bool) {
        self.source.execute(&format!("ALTER DATABASE {} ALLOW_CONNECTIONS {is_allowed}", self.hub.name));
    }

    fn emit_rate(&self, clients: &Clients) -> f64 {
        let rate = clients.run(&self.source, &self.emit_statement(&usual_payload("1"))).rate;
        eprintln!("  a source's emit, {} at once: {rate:.0}/s", clients.count);
        rate
    }

    fn emit_many(&self, count: usize) {
        let sql = format!(
            "SELECT count(webhooks.emit('order.paid', {})) FROM generate_series(1, {count}) n",
            usual_payload("n")
        );
        self.source.seconds_for(&format!("emit {} in the source", commas(count)), &sql);
    }

    fn emit_and_drain(&self, count: usize) -> Outcome {
        if let Some(relay) = self.relay.take() {
            relay.stop();
        }
        self.hub.begin_batch();
        self.emit_many(count);
        Run::start(self, &self.hub.lab.nginx).finish(count)
    }
}

impl Sender for Relayed<'_> {
    fn name(&self) -> &'static str {
        "relay"
    }

    fn db(&self) -> &Database<'_> {
        &self.source
    }

    fn emit_statement(&self, payload: &str) -> String {
        self.hub.emit_statement(payload)
    }

    fn release(&self) {
        self.allow_connections_to_hub(true);
        self.hub.release();
        self.start_relay();
    }

    fn pid(&self) -> Option<u32> {
        self.relay.borrow().as_ref().map(Relay::pid)
    }

    fn has_unrecorded(&self) -> bool {
        self.hub.has_unrecorded()
    }

    fn verify(&self, count: usize) {
        self.hub.verify(count);
    }
}
