//! The extension, under its default settings.

use std::cell::RefCell;
use std::ops::Deref;

use webhooks_e2e::quote;

use super::Sender;
use crate::figure::commas;
use crate::lab::{Database, Lab};
use crate::load::usual_payload;
use crate::run::{Outcome, Run};

pub struct Ours<'a> {
    db: Database<'a>,
    /// What `webhooks.deliveries` must show for each delivery in the end.
    pub expected: &'static str,
    /// Deliveries with a lower id belong to an earlier batch.
    batch_start: RefCell<String>,
}

impl<'a> Ours<'a> {
    pub fn new(lab: &'a Lab) -> Self {
        let ours = Self { db: lab.database(), expected: "state = 'success'", batch_start: RefCell::default() };
        ours.install();
        ours.begin_batch();
        ours
    }

    /// With the endpoint `crm` at nginx. `options` are further arguments of `create_endpoint`.
    pub fn with_endpoint(lab: &'a Lab, options: &str) -> Self {
        let ours = Self::new(lab);
        ours.create_endpoint("crm", &lab.nginx.url("/"), options);
        ours
    }

    /// `options` are further arguments, which can use the endpoint's number `n`, from 1.
    pub fn create_endpoints(&self, count: usize, url: &str, options: &str) {
        let url = quote(url);
        let sql = format!(
            "SELECT count(webhooks.create_endpoint({url} || n, internal => true, {options})) FROM generate_series(1, {count}) n"
        );
        self.seconds_for(&format!("create {} endpoints", commas(count)), &sql);
    }

    /// Holds sending. From now on only later deliveries are awaited and counted.
    pub fn begin_batch(&self) {
        self.execute("SELECT webhooks.hold_all()");
        self.batch_start.replace(self.value("SELECT webhooks_internal.first_id('dlv_', clock_timestamp())"));
    }

    /// Calls `emit` in one statement, and returns the seconds that it took. The arguments can use `n`, from 1.
    pub fn emit_series(&self, count: usize, arguments: &str) -> f64 {
        let sql = format!("SELECT count(webhooks.emit({arguments})) FROM generate_series(1, {count}) n");
        self.seconds_for(&format!("emit {}", commas(count)), &sql)
    }

    pub fn emit_usual(&self, count: usize) -> f64 {
        self.emit_series(count, &format!("'order.paid', {}", usual_payload("n")))
    }

    /// Releases a batch that goes to nginx, and waits until it is delivered and recorded.
    pub fn drain(&self, count: usize) -> Outcome {
        Run::start(self, &self.lab.nginx).finish(count)
    }

    pub fn emit_and_drain(&self, count: usize) -> Outcome {
        self.begin_batch();
        self.emit_usual(count);
        self.drain(count)
    }

    pub fn assert_pending(&self, count: usize) {
        assert_eq!(self.int("SELECT sum(pending) FROM webhooks.endpoint_stats"), count as i64, "pending deliveries");
    }
}

impl<'a> Deref for Ours<'a> {
    type Target = Database<'a>;

    fn deref(&self) -> &Database<'a> {
        &self.db
    }
}

impl Sender for Ours<'_> {
    fn name(&self) -> &'static str {
        "ours"
    }

    fn db(&self) -> &Database<'_> {
        &self.db
    }

    fn emit_statement(&self, payload: &str) -> String {
        format!("SELECT webhooks.emit('order.paid', {payload})")
    }

    fn release(&self) {
        self.execute("SELECT webhooks.release_all()");
    }

    fn pid(&self) -> Option<u32> {
        let sql =
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'webhooks worker' AND datname = current_database()";
        self.lines(sql).pop()?.parse().ok()
    }

    fn has_unrecorded(&self) -> bool {
        // Reading the index backwards meets a live row before the dead ones.
        let sql = format!(
            "SET LOCAL enable_sort = off;
             SELECT FROM webhooks_internal.queue WHERE id >= '{}' AND attempts = 0 ORDER BY id DESC LIMIT 1",
            self.batch_start.borrow()
        );
        !self.rows(&sql).is_empty()
    }

    fn verify(&self, count: usize) {
        let batch = format!("webhooks.deliveries WHERE id >= '{}'", self.batch_start.borrow());
        let found = self.count(&format!("{batch} AND attempts = 1 AND {}", self.expected));
        assert_eq!(found, count as i64, "deliveries with one attempt and {}", self.expected);
    }
}
