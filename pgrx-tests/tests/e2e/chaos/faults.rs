//! What happens to the server and its configuration, spread evenly over the events.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use webhooks_e2e::worker::Worker;
use webhooks_e2e::{Fixture, wait_within};

use super::{LONG, Run};

impl Run {
    pub fn disturb(&self) {
        let Fixture { db, cluster, receiver, .. } = &self.fx;
        let mut kinds: [&dyn Fn(); 7] = [
            &|| self.interrupt(|| db.terminate_worker()),
            &|| self.interrupt(|| cluster.kill_backend(Worker::of(db).pid)),
            &|| self.interrupt(|| cluster.crash_and_recover()),
            &|| drop(db.call("update_endpoint('steady', headers => jsonb_build_object('Edit', now()))")),
            &|| {
                db.execute(
                    "SELECT webhooks.disable_endpoint('toggled'); COMMIT; SELECT webhooks.enable_endpoint('toggled')",
                )
            },
            &|| drop(db.call("rotate_secret()")),
            &|| db.execute("SELECT webhooks.hold_all(); COMMIT; SELECT webhooks.release_all()"),
        ];
        let mut random = Rng::with_seed(self.seed);
        random.shuffle(&mut kinds);
        // Every kind comes once, and then chance decides.
        let mut unseen = kinds.iter();
        for fault in 1..=self.plan.faults {
            let events = self.plan.events * fault / self.plan.faults;
            self.wait_for_events(events);
            unseen.next().unwrap_or_else(|| &kinds[random.usize(..kinds.len())])();
            if fault % 20 == 0 {
                let (requests, peak) = (receiver.request_count(), self.peak.lock());
                println!("{fault} faults, {events} events, {requests} requests, peak {peak:?}");
            }
        }
    }

    fn wait_for_events(&self, due: u64) {
        let half_a_step = self.plan.events / self.plan.faults / 2;
        self.allowed.store(due + half_a_step, SeqCst);
        wait_within(LONG, "more events", || (self.committed.load(SeqCst) >= due).then_some(()));
        // The worker must keep up, or the faults would only ever meet its first requests.
        let sent = || self.arrivals.lock().get("steady").map_or(0, HashMap::len) as u64;
        wait_within(LONG, "more requests", || (sent() >= due - half_a_step || self.is_drained()).then_some(()));
    }

    /// Notes when the worker was cut off, since only deliveries pending then may be repeated.
    fn interrupt(&self, fault: impl FnOnce()) {
        let began = self.fx.db.value("SELECT now()");
        fault();
        self.fx.db.execute(&format!("INSERT INTO interruption VALUES (tstzrange('{began}', now()))"));
    }
}
