//! What happens to the server and its configuration, spread evenly over the events.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use webhooks_e2e::worker::Worker;
use webhooks_e2e::{Fixture, wait_within};

use super::receivers::{Arrived, Delivery, ENDPOINTS};
use super::{LONG, Run};

impl Run {
    pub fn disturb(&self) {
        let Fixture { db, cluster, receiver, .. } = &self.fx;
        let mut kinds: [&dyn Fn(); 7] = [
            &|| db.terminate_worker(),
            &|| self.crash(|| cluster.kill_backend(Worker::of(db).pid)),
            &|| self.crash(|| cluster.crash_and_recover()),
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
        self.allowed.fetch_max(due + half_a_step, SeqCst);
        wait_within(LONG, "more events", || (self.committed.load(SeqCst) >= due).then_some(()));
        // The worker must keep up, or the faults would only ever meet its first requests.
        let sent = || self.arrivals.lock().counts.get("steady").map_or(0, HashMap::len) as u64;
        wait_within(LONG, "more requests", || (sent() >= due - half_a_step || self.is_drained()).then_some(()));
    }

    /// First waits until all that has arrived is on record. So only the few requests after that may be repeated.
    fn crash(&self, fault: impl FnOnce()) {
        let earlier = std::mem::take(&mut self.arrivals.lock().recent);
        wait_within(LONG, "a record of each request", || self.is_recorded(&earlier).then_some(()));
        self.allowed.fetch_max(self.committed.load(SeqCst) + 4 * self.plan.largest_transaction, SeqCst);
        wait_within(LONG, "more requests", || (!self.arrivals.lock().recent.is_empty()).then_some(()));
        fault();
        let Arrived { recent, crashes, .. } = &mut *self.arrivals.lock();
        recent.keys().for_each(|delivery| *crashes.entry(*delivery).or_default() += 1);
    }

    fn is_recorded(&self, requests: &HashMap<Delivery, u64>) -> bool {
        let pending = self.fx.db.rows(
            "SELECT endpoint, payload::json ->> 'data', attempts
             FROM webhooks.deliveries d JOIN webhooks.events e ON e.id = d.event_id WHERE state = 'pending'",
        );
        let arrived = self.arrivals.lock();
        pending.iter().all(|row| {
            let delivery = (*ENDPOINTS.iter().find(|id| **id == row[0]).unwrap(), row[1].parse().unwrap());
            let accounted = row[2].parse::<u64>().unwrap() + arrived.crashes.get(&delivery).unwrap_or(&0);
            requests.get(&delivery).is_none_or(|count| *count <= accounted)
        })
    }
}
