//! Reading the extension's views, and waiting on them.

use super::{Db, quote};
use crate::wait::{PATIENCE, poll, wait_for};

impl Db {
    /// The qualified name of every public view.
    #[track_caller]
    pub fn views(&self) -> Vec<String> {
        let views = self.lines("SELECT 'webhooks.' || viewname FROM pg_views WHERE schemaname = 'webhooks'");
        assert!(!views.is_empty(), "the extension is not installed");
        views
    }

    /// All that the views show to this session, as one text.
    #[track_caller]
    pub fn read_all_views(&self) -> String {
        self.views().iter().flat_map(|view| self.lines(&format!("TABLE {view}"))).collect()
    }

    /// Waits until a delivery meets a condition on `webhooks.deliveries`, and returns its id.
    /// `id` is the delivery's own or its event's.
    #[track_caller]
    pub fn wait_for_delivery(&self, id: &str, condition: &str) -> String {
        let id = quote(id);
        let from = format!("webhooks.deliveries d WHERE (id = {id} OR event_id = {id})");
        let query = format!("SELECT id FROM {from} AND ({condition})");
        match poll(PATIENCE, || self.lines(&query).pop().ok_or(())) {
            Ok(delivery) => delivery,
            Err(()) => panic!(
                "no delivery of {id} reached {condition}: {:#?}",
                self.lines(&format!("SELECT to_json(d) FROM {from}"))
            ),
        }
    }

    /// Waits until no delivery is pending.
    #[track_caller]
    pub fn wait_until_drained(&self) {
        let pending = "SELECT count(*) FROM webhooks.deliveries WHERE state = 'pending'";
        self.wait_for(pending, "0");
    }

    /// The seconds from the end of the latest attempt to the next, for the deliveries that meet a condition.
    #[track_caller]
    pub fn retry_waits(&self, condition: &str) -> Vec<f64> {
        let seconds = self.lines(&format!(
            "SELECT extract(epoch FROM d.next_retry_at - a.attempted_at) - a.duration_ms / 1000.0
             FROM (SELECT * FROM webhooks.deliveries WHERE {condition}) d
             JOIN webhooks.attempts a ON a.delivery_id = d.id AND a.attempt = d.attempts"
        ));
        seconds.iter().map(|seconds| seconds.parse().expect("a waiting retry")).collect()
    }

    /// The same for one delivery, to the nearest second.
    #[track_caller]
    pub fn retry_wait(&self, delivery: &str) -> f64 {
        self.retry_waits(&format!("id = {}", quote(delivery)))[0].round()
    }

    /// The names of the `health` checks that fail.
    #[track_caller]
    pub fn failing_checks(&self) -> Vec<String> {
        self.lines("SELECT name FROM webhooks.health WHERE NOT ok ORDER BY name")
    }

    /// Waits until a `health` check fails, and returns its detail and hint.
    #[track_caller]
    pub fn wait_for_failing_check(&self, name: &str) -> String {
        let query = format!("SELECT detail || ' ' || hint FROM webhooks.health WHERE name = '{name}' AND NOT ok");
        wait_for(&format!("the check {name} fails"), || self.lines(&query).pop())
    }
}
