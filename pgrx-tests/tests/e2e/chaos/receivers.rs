//! Three endpoints that answer badly now and then, and count what they get.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use webhooks_e2e::{Fixture, Reply};

/// `toggled` is disabled and enabled again. The others are always active.
pub const ENDPOINTS: [&str; 3] = ["steady", "ordered", "toggled"];

pub type Arrivals = Arc<Mutex<Arrived>>;

/// An endpoint and an event's number.
pub type Delivery = (&'static str, u64);

#[derive(Default)]
pub struct Arrived {
    /// How often each endpoint got each number.
    pub counts: HashMap<&'static str, HashMap<u64, u64>>,
    /// The same for the deliveries that have arrived since this was last emptied.
    pub recent: HashMap<Delivery, u64>,
    /// How many crashes came while each delivery may have been in flight or unrecorded.
    pub crashes: HashMap<Delivery, u64>,
}

pub fn add_flaky_endpoints(fx: &Fixture, seed: u64) -> Arrivals {
    fx.receiver.stop_recording();
    fx.db.call("define_profile('eager', retry_delays => '{0,20 ms,100 ms}', timeout => '1 minute')");
    let arrivals = Arrivals::default();
    for id in ENDPOINTS {
        fx.endpoint_with(id, &format!("profile => 'eager', events => '{{order.*}}', ordered => {}", id == "ordered"));
        let arrivals = arrivals.clone();
        fx.receiver.reply_with(&format!("/{id}"), move |request| {
            let number = request.data().as_u64().expect("a number");
            let mut arrived = arrivals.lock();
            let turn = *arrived.counts.entry(id).or_default().entry(number).and_modify(|n| *n += 1).or_insert(1);
            arrived.recent.insert((id, number), turn);
            flaky_reply(Rng::with_seed(seed ^ (number << 8) ^ turn))
        });
    }
    arrivals
}

/// No connection is closed unanswered, since the free resend after that would count as a repeat.
fn flaky_reply(mut random: Rng) -> Reply {
    match random.u64(..100) {
        0 => Reply::status(400),
        1 => Reply::status(429),
        2 => Reply::status(503).header("Connection", "close").then_close(),
        3..10 => Reply::status(503),
        10..13 => Reply::ok().delay(Duration::from_millis(random.u64(..20))),
        _ => Reply::ok(),
    }
}
