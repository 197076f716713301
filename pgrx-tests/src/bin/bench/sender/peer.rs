//! Graphile Worker, which `peer.mjs` runs.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::json;
use webhooks_e2e::{certificates, sandbox};

use super::Sender;
use crate::figure::commas;
use crate::lab::{Database, Lab};
use crate::load::usual_payload;

pub const PEER: &str = "Graphile Worker";

pub struct Tuning {
    pub concurrency: usize,
    /// How long it ignores notifications after a fetch that did not fill its local queue, or 0.
    pub refetch_delay_ms: usize,
    /// Whether clients write its private table and leave it to poll. `add_job` notifies, which makes commits take turns.
    pub bypasses_add_job: bool,
}

pub struct Peer<'a> {
    node: Child,
    /// What its history must show for each job in the end.
    pub expected: &'static str,
    bypasses_add_job: bool,
    db: Database<'a>,
}

impl<'a> Peer<'a> {
    /// Returns once Node has loaded everything and made its tables, so that neither is timed.
    pub fn new(lab: &'a Lab, url: &str, tuning: &Tuning) -> Self {
        let db = lab.database();
        let settings = json!({
            "host": lab.cluster.dir(),
            "database": db.name,
            "url": url,
            "ca": certificates::ca_pem(),
            "concurrency": tuning.concurrency,
            "refetchDelayMs": tuning.refetch_delay_ms,
        });
        let mut node = Command::new("node")
            // A larger young generation saves it many collections.
            .arg("--max-semi-space-size=64")
            .arg(sandbox::project_file("pgrx-tests/src/bin/bench/sender/peer.mjs"))
            .arg(settings.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("node");
        let first_line = BufReader::new(node.stdout.as_mut().expect("a pipe")).lines().next();
        let peer =
            Self { node, expected: "http_status BETWEEN 200 AND 299", bypasses_add_job: tuning.bypasses_add_job, db };
        assert!(matches!(first_line, Some(Ok(line)) if line == "ready"), "the peer did not start; it needs Node 22");
        // Left alone, `add_job` plans its statements anew at each call.
        peer.db.execute(
            "ALTER FUNCTION graphile_worker.add_job
               SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off;
             INSERT INTO graphile_worker._private_tasks (identifier) VALUES ('deliver')",
        );
        peer
    }

    pub fn emit_usual(&self, count: usize) {
        self.add_jobs(count, &usual_payload("n"));
    }

    /// Each job goes to the URL that an expression of `n`, from 1, gives.
    pub fn emit_to(&self, count: usize, url: &str) {
        self.add_jobs(count, &format!("({}::jsonb || jsonb_build_object('url', {url}))", usual_payload("n")));
    }

    /// Queues jobs that have one attempt each in one statement, and gives the planner fresh statistics for them.
    fn add_jobs(&self, count: usize, payload: &str) {
        let sql = format!(
            "SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
               SELECT ('deliver', {payload}::json, NULL, NULL, 1, NULL, NULL, NULL)::graphile_worker.job_spec
               FROM generate_series(1, {count}) n));
             ANALYZE graphile_worker._private_jobs"
        );
        self.db.seconds_for(&format!("add {} jobs", commas(count)), &sql);
    }
}

impl Sender for Peer<'_> {
    fn name(&self) -> &'static str {
        "peer"
    }

    fn db(&self) -> &Database<'_> {
        &self.db
    }

    fn emit_statement(&self, payload: &str) -> String {
        if self.bypasses_add_job {
            format!("INSERT INTO graphile_worker._private_jobs (task_id, payload) VALUES (1, {payload}::json)")
        } else {
            format!("SELECT id FROM graphile_worker.add_job('deliver', {payload}::json)")
        }
    }

    fn release(&self) {
        self.node.stdin.as_ref().expect("a pipe").write_all(b"go\n").expect("a running peer");
    }

    fn pid(&self) -> Option<u32> {
        Some(self.node.id())
    }

    fn has_unrecorded(&self) -> bool {
        let sql = "SET LOCAL enable_sort = off;
            SELECT FROM graphile_worker._private_jobs WHERE last_error IS NULL ORDER BY id DESC LIMIT 1";
        !self.db.rows(sql).is_empty()
    }

    fn verify(&self, count: usize) {
        self.db.wait_for(&format!("SELECT count(*) FROM history WHERE {}", self.expected), &count.to_string());
    }
}

impl Drop for Peer<'_> {
    fn drop(&mut self) {
        // It ends when its input does, which `wait` closes.
        let _ = self.node.wait();
    }
}
