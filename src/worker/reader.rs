//! Runs the queries of the planner's sweeps and reads, and prepares the rows that it picks.

mod bodies;
mod descriptions;
mod queue;

pub use queue::{locked_among, sweep};

use crate::board;
use crate::delivery::attempt::{Outcome, refusal};
use crate::delivery::planner::{self, Micros, Read, Row};
use crate::delivery::sender::{Payload, Report, Sender};
use crate::id::EndpointKey;
use crate::postgres::datum::Time;
use crate::postgres::wal;
use crate::targets::{Readiness, Targets};
use bodies::Bodies;
use descriptions::Descriptions;
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

/// Nothing tells us when a key file or a CA file is put right.
const RETRY_LOCKED: Duration = Duration::from_secs(15);
const MAX_CACHED_ENDPOINTS: usize = 12_000;

type Prepared = planner::Prepared<Payload, Report>;

#[derive(Default)]
pub struct Reader {
    pub targets: Targets,
    cached: FxHashMap<EndpointKey, CachedTargets>,
    bodies: Bodies,
    /// How many asynchronous commits had ended when we last flushed the WAL.
    flushed_commits: Option<u64>,
    retry_locked_at: Option<Instant>,
}

/// One endpoint's, by revision.
#[derive(Default)]
struct CachedTargets {
    revisions: Vec<(i32, Readiness)>,
    secret_updated_at: Option<Time>,
    was_used: bool,
}

impl Reader {
    /// Returns what became of each row that was picked, and the endpoints that are held.
    pub fn read(&mut self, read: &mut Read, sender: &Sender, informed_at: Micros) -> (Vec<Prepared>, Vec<EndpointKey>) {
        let rows = queue::scan(&read.scans);
        sender.plan(|planner, now| planner.scanned(read, rows, now));
        let heads = queue::lane_heads(&read.lookups);
        let during_read = informed_at..=board::unique_time().0;
        let descriptions = Descriptions::read(&read.endpoints);
        sender.plan(|planner, now| planner.pick(read, heads, &descriptions.for_planner, during_read, now));

        let to_send: Vec<_> =
            read.picked.iter().filter(|picked| !picked.is_stopped()).map(|picked| &picked.row).collect();
        // A row that an open transaction is cancelling could not be recorded, and every new worker would send it again.
        let locked = locked_among(to_send.iter().filter(|row| row.may_be_locked).map(|row| row.id).collect());
        self.load_targets(&to_send, &descriptions);
        let bodies = self.bodies.load(&to_send);
        if !bodies.is_empty() {
            self.flush_asynchronous_commits();
        }
        let ended = |outcome| Prepared::Outcome(Report::unsent(outcome));
        let prepared = read.picked.iter().map(|picked| {
            let row = &picked.row;
            let body = bodies.get(&row.event_id).and_then(Option::as_ref);
            match (self.cached.get(&row.endpoint).and_then(|cached| cached.get(row)), body) {
                _ if picked.is_stopped() => ended(Outcome::Refused(descriptions.stop_reason(row.endpoint).to_owned())),
                _ if locked.contains(&row.id) => ended(Outcome::Deferred),
                (Some(Readiness::Ready(target)), Some(body)) => {
                    Prepared::Job(Payload { target: target.clone(), body: body.clone() }, target.shape.form())
                }
                (Some(Readiness::Refused(reason)), _) => ended(Outcome::Refused(reason.clone())),
                (_, None) => ended(Outcome::Refused(refusal("The event was erased."))),
                (Some(Readiness::Locked(_)) | None, _) => {
                    self.retry_locked_at.get_or_insert_with(|| Instant::now() + RETRY_LOCKED);
                    Prepared::Held
                }
            }
        });
        (prepared.collect(), descriptions.held())
    }

    pub fn forget(&mut self, endpoint: EndpointKey) {
        self.cached.remove(&endpoint);
    }

    pub fn forget_all(&mut self) {
        self.targets.forget_profiles();
        self.cached.clear();
    }

    /// Forgets the targets that were not used since the last call.
    pub fn tidy(&mut self) {
        self.cached.retain(|_, cached| std::mem::take(&mut cached.was_used));
    }

    pub fn should_retry_locked(&mut self, now: Instant) -> bool {
        self.retry_locked_at.take_if(|at| *at <= now).is_some()
    }

    pub fn time_to_retry_locked(&self) -> Option<Duration> {
        self.retry_locked_at.map(|at| at - Instant::now())
    }

    fn load_targets(&mut self, rows: &[&Row], descriptions: &Descriptions) {
        let surplus: Vec<_> =
            self.cached.keys().copied().take(self.cached.len().saturating_sub(MAX_CACHED_ENDPOINTS)).collect();
        surplus.into_iter().for_each(|endpoint| self.forget(endpoint));
        let mut missing = FxHashMap::default();
        for rows in rows.chunk_by(|a, b| (a.endpoint, a.revision) == (b.endpoint, b.revision)) {
            let (row, secret_updated_at) = (rows[0], descriptions.secret_updated_at(rows[0].endpoint));
            let cached = self.cached.entry(row.endpoint).or_default();
            // A rotation is visible a moment before we hear of it.
            if std::mem::replace(&mut cached.secret_updated_at, secret_updated_at) != secret_updated_at {
                cached.revisions.clear();
            }
            cached.was_used = true;
            if cached.get(row).is_none() {
                missing.insert(row.revision, row.endpoint);
            }
        }
        if !missing.is_empty() {
            for (revision, readiness) in self.targets.load(missing.keys().copied().collect()) {
                let revisions = &mut self.cached.entry(missing[&revision]).or_default().revisions;
                revisions.reserve_exact(1);
                revisions.push((revision, readiness));
            }
        }
    }

    /// A commit with `synchronous_commit = off` is visible before it is on disk. If we sent its
    /// event and the server crashed, the receiver would know of something that never happened.
    fn flush_asynchronous_commits(&mut self) {
        let (ended, begun) = board::unflushed_commits();
        if self.flushed_commits != Some(begun) {
            wal::flush_all();
            self.flushed_commits = Some(ended);
        }
    }
}

impl CachedTargets {
    fn get(&self, row: &Row) -> Option<&Readiness> {
        self.revisions.iter().rev().find(|(revision, _)| *revision == row.revision).map(|(_, readiness)| readiness)
    }
}
