//! One read of the queue: due rows become jobs, or are ended without a request.

mod reading;
mod standing;

use super::backlog::Backlog;
use super::cursor::Cursor;
use super::job::{Job, Queued, Receipt};
use crate::board;
use crate::delivery::attempt::{Outcome, refusal};
use crate::delivery::budget::Reservation;
use crate::delivery::envelope::{Body, Event};
use crate::delivery::scheduler::Limits;
use crate::id::{EndpointKey, Id};
use crate::postgres::datum::{Text, Time};
use crate::postgres::error::Result;
use crate::postgres::wal;
use crate::targets::{Readiness, Targets};
use reading::Reading;
use rustc_hash::FxHashMap;
use standing::Standing;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Nothing tells us when a key file or a CA file is put right.
const RETRY_LOCKED: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Reader {
    pub targets: Targets,
    /// How many asynchronous commits had ended when we last flushed the WAL.
    flushed_commits: Option<u64>,
    retry_locked_at: Option<Instant>,
}

#[derive(Default)]
pub struct Batch {
    pub jobs: Vec<(EndpointKey, Limits, Vec<Job>)>,
    pub ended: Vec<(Receipt, Outcome)>,
    pub parked: Vec<EndpointKey>,
}

/// Where each endpoint's queue starts.
pub fn queue_heads() -> Vec<(EndpointKey, Time)> {
    query!("queue_heads").rows(&[], |row| (row.next(), row.next()))
}

impl Reader {
    /// The cursors reflect every commit that had returned by `informed_at`.
    pub fn read(&mut self, backlog: &mut Backlog, informed_at: Time) -> Result<Batch> {
        let endpoints = backlog.take_due();
        let mut readings: FxHashMap<_, _> = endpoints.iter().map(|endpoint| (*endpoint, Reading::default())).collect();
        let now = reading::scan(backlog, &mut readings);
        reading::find_lane_heads(backlog, &mut readings, informed_at);
        let mut batch = Batch::default();
        let mut standings = standing::read(&endpoints);
        standings.retain(|_, standing| standing.stopped || !standing.held);
        for endpoint in endpoints {
            match (standings.get(&endpoint), readings.get_mut(&endpoint)) {
                (Some(standing), Some(reading)) => reading.pick(endpoint, standing, now, backlog, &mut batch),
                _ => batch.park(endpoint, backlog),
            }
        }
        self.prepare_targets(backlog, &readings, &standings);
        let bodies = bodies(&readings);
        for (endpoint, standing) in standings {
            let picked = readings.remove(&endpoint).unwrap_or_default().picked;
            let jobs = picked
                .into_iter()
                .filter_map(|(row, memory)| self.make_job(row, memory, &bodies, backlog, &mut batch))
                .collect();
            batch.jobs.push((endpoint, standing.limits, jobs));
        }
        if !bodies.is_empty() {
            self.flush_asynchronous_commits();
        }
        Ok(batch)
    }

    pub fn should_retry_locked(&mut self, now: Instant) -> bool {
        self.retry_locked_at.take_if(|at| *at <= now).is_some()
    }

    pub fn time_to_retry_locked(&self) -> Option<Duration> {
        self.retry_locked_at.map(|at| at - Instant::now())
    }

    fn prepare_targets(
        &mut self,
        backlog: &mut Backlog,
        readings: &FxHashMap<EndpointKey, Reading>,
        standings: &FxHashMap<EndpointKey, Standing>,
    ) {
        let mut missing = FxHashMap::default();
        for (&endpoint, standing) in standings {
            let Cursor { targets, secret_updated_at, .. } = backlog.cursor(endpoint);
            if std::mem::replace(secret_updated_at, standing.secret_updated_at) != standing.secret_updated_at {
                targets.clear();
            }
            let revisions = readings[&endpoint].picked.iter().map(|(row, _)| row.revision);
            missing.extend(
                revisions.filter(|revision| !targets.contains_key(revision)).map(|revision| (revision, endpoint)),
            );
        }
        if !missing.is_empty() {
            for (revision, readiness) in self.targets.load(missing.keys().copied().collect()) {
                backlog.cursor(missing[&revision]).targets.insert(revision, readiness);
            }
        }
    }

    fn make_job(
        &mut self,
        row: Queued,
        memory: Reservation,
        bodies: &FxHashMap<Id, Arc<Body>>,
        backlog: &mut Backlog,
        batch: &mut Batch,
    ) -> Option<Job> {
        match (backlog.cursor(row.endpoint).targets.get(&row.revision), bodies.get(&row.event_id)) {
            (Some(Readiness::Ready(target)), Some(body)) => {
                return Some(Job { queued: row, target: target.clone(), body: body.clone(), _memory: memory });
            }
            (Some(Readiness::Refused(reason)), _) => batch.ended.push(row.refused(reason)),
            (_, None) => batch.ended.push(row.refused(&refusal("The event was erased."))),
            (Some(Readiness::Locked(_)) | None, _) => {
                batch.park(row.endpoint, backlog);
                backlog.put_back(&row);
                self.retry_locked_at.get_or_insert_with(|| Instant::now() + RETRY_LOCKED);
            }
        }
        None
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

impl Batch {
    fn park(&mut self, endpoint: EndpointKey, backlog: &mut Backlog) {
        if !std::mem::replace(&mut backlog.cursor(endpoint).parked, true) {
            self.parked.push(endpoint);
        }
    }
}

/// An event that goes to many endpoints is read and held once.
fn bodies(readings: &FxHashMap<EndpointKey, Reading>) -> FxHashMap<Id, Arc<Body>> {
    let ids: Vec<_> = readings.values().flat_map(|reading| &reading.picked).map(|(row, _)| row.event_id).collect();
    if ids.is_empty() {
        return FxHashMap::default();
    }
    let rows = query!("events").rows(&[&ids], |row| {
        let (id, kind, schema_version): (Id, Text, Text) = (row.next(), row.next(), row.next());
        let (Time(created_unix_micros), state_version, data): (_, _, Text) = (row.next(), row.next(), row.next());
        let event = Event {
            id: &id,
            kind: &kind,
            schema_version: &schema_version,
            created_unix_micros,
            state_version,
            data: &data,
        };
        (id, Arc::new(Body::new(&event)))
    });
    rows.into_iter().collect()
}
