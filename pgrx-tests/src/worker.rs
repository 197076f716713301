//! A database's worker process, as the server and the operating system show it.

use std::fs;

use crate::wait::PATIENCE;
use crate::{Db, Run, sandbox, wait_for};

/// A `FROM` clause for the worker of the session's database.
pub const WORKER: &str = "pg_stat_activity WHERE backend_type = 'webhooks worker' AND datname = current_database()";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Worker {
    pub pid: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Resident and private, so without the shared buffers.
    pub memory_kb: u64,
    pub threads: u64,
    pub descriptors: u64,
}

impl Worker {
    pub fn find(db: &Db) -> Option<Self> {
        let rows = db.try_rows(&format!("SELECT pid FROM {WORKER}")).ok()?;
        Some(Self { pid: rows.first()?[0].parse().ok()? })
    }

    #[track_caller]
    pub fn of(db: &Db) -> Self {
        wait_for("a worker", || Self::find(db))
    }

    /// `None` once the process has ended.
    pub fn usage(self) -> Option<Usage> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid)).ok()?.count() as u64;
        Some(Usage { memory_kb: self.status("RssAnon:")?, threads: self.status("Threads:")?, descriptors })
    }

    /// The most that it has ever had resident, with the shared buffers that it has touched.
    #[track_caller]
    pub fn peak_memory_kb(self) -> u64 {
        self.status("VmHWM:").expect("a running worker")
    }

    /// What its limit on `data` counts.
    #[track_caller]
    pub fn data_kb(self) -> u64 {
        self.status("VmData:").expect("a running process")
    }

    /// Sets a soft limit, under its `prlimit` name.
    pub fn limit(self, resource: &str, soft: u64) {
        sandbox::unprivileged("prlimit").args([format!("--pid={}", self.pid), format!("--{resource}={soft}:")]).run();
    }

    fn status(self, field: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).ok()?;
        status.split_once(field)?.1.split_whitespace().next()?.parse().ok()
    }
}

impl Db {
    /// Returns once the database's worker, if it has one, has gone.
    #[track_caller]
    pub fn terminate_worker(&self) {
        self.execute(&format!("SELECT pg_terminate_backend(pid, {}) FROM {WORKER}", PATIENCE.as_millis()));
    }

    /// Waits until a worker has looked at the queue since now, to show that it sends nothing.
    /// A delivery of a stopped endpoint is the sentinel, since ending one needs no request.
    #[track_caller]
    pub fn wait_for_a_read(&self, other_session: &Db) {
        let id = self.value(
            "SELECT id FROM webhooks.create_endpoint('http://localhost:1', account => 'sentinel', internal => true)",
        );
        other_session.execute("BEGIN");
        let event = other_session.value("SELECT webhooks.emit('sentinel.read', '{}', account => 'sentinel')");
        self.execute(&format!("SELECT webhooks.delete_endpoint('{id}', account => 'sentinel')"));
        other_session.execute("COMMIT");
        self.wait_for_delivery(&event, "state = 'failed'");
    }
}
