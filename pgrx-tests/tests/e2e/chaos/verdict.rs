//! What arrived, held against the ledger and the history.

use std::collections::HashSet;

use super::Run;
use super::receivers::ENDPOINTS;

impl Run {
    pub fn assert_nothing_lost_or_invented(&self) {
        let db = &self.fx.db;
        let numbers = |sql: &str| db.lines(sql).iter().map(|n| n.parse().unwrap()).collect::<HashSet<u64>>();
        let committed = numbers("TABLE ledger");
        assert_eq!(db.count("webhooks.events WHERE type = 'order.paid'"), committed.len() as i64);
        for id in ENDPOINTS {
            let arrived: HashSet<_> = self.arrivals.lock().counts[id].keys().copied().collect();
            assert_eq!(arrived.difference(&committed).next(), None, "{id} got an uncommitted event");
            let deliveries =
                format!("webhooks.deliveries d JOIN webhooks.events e ON e.id = d.event_id WHERE endpoint = '{id}'");
            if id != "toggled" {
                assert_eq!(committed.difference(&arrived).next(), None, "{id} missed an event");
                assert_eq!(db.count(&deliveries), committed.len() as i64);
            }
        }
        let unexplained = "SELECT to_json(d) FROM webhooks.deliveries d WHERE (
            (state = 'success' AND http_status = 200) OR (state = 'failed' AND http_status = 400)
            OR (state = 'dead' AND attempts = 4) OR (endpoint = 'toggled' AND error LIKE 'stopped:%')) IS NOT TRUE LIMIT 3";
        assert_eq!(db.lines(unexplained), [""; 0]);
        assert!(!self.fx.cluster.log().contains("worker failed"));
    }

    /// An orderly stop repeats nothing, and a crash only the requests of its last moments, once.
    pub fn assert_every_repeat_has_a_cause(&self) {
        let (db, arrived) = (&self.fx.db, self.arrivals.lock());
        let mut repeats = 0;
        for id in ENDPOINTS {
            // An attempt in flight at a disable is recorded after its delivery has finished.
            let deliveries = db.rows(&format!(
                "SELECT payload::json ->> 'data', attempts, (error LIKE 'stopped:%' IS TRUE)::int
                 FROM webhooks.deliveries d JOIN webhooks.events e ON e.id = d.event_id WHERE endpoint = '{id}'"
            ));
            for row in deliveries {
                let [number, attempts, stopped] = [0, 1, 2].map(|column| row[column].parse::<u64>().unwrap());
                let excused = stopped + arrived.crashes.get(&(id, number)).unwrap_or(&0);
                let count = arrived.counts[id].get(&number).copied().unwrap_or_default();
                assert!((attempts..=attempts + excused).contains(&count), "{id} got {row:?} {count} times");
                repeats += count - attempts;
            }
        }
        println!(
            "{} events, {repeats} repeats of {} allowed",
            db.count("ledger"),
            arrived.crashes.values().sum::<u64>()
        );
    }
}
