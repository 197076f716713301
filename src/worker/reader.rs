//! One read of the queue: due rows become jobs, or are ended without a request.

use super::backlog::Backlog;
use super::board;
use super::job::{Job, Queued, Receipt};
use super::targets::{Readiness, Targets};
use crate::delivery::attempt::{Outcome, refusal};
use crate::delivery::budget::Reservation;
use crate::delivery::envelope::{Body, Event};
use crate::delivery::id::Id;
use crate::delivery::scheduler::{EndpointKey, Limits};
use crate::postgres::datum::{Text, Time};
use crate::postgres::error::Result;
use crate::postgres::wal;
use crate::settings;
use rustc_hash::FxHashMap;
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

/// What the tables say of an endpoint, read after its rows so that it is no older than they are.
struct Standing {
    held: bool,
    stopped: bool,
    /// The error for a row that was queued before the endpoint last stopped.
    stop_reason: String,
    epoch: i32,
    limits: Limits,
    secret_updated_at: Option<Time>,
}

/// One endpoint's part of a read.
#[derive(Default)]
struct Reading {
    /// `None` if the queue was not scanned, because enough lanes were waiting already.
    scanned: Option<Vec<Queued>>,
    lane_heads: Vec<Queued>,
    picked: Vec<(Queued, Reservation)>,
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
        let now = scan(backlog, &mut readings);
        find_lane_heads(backlog, &mut readings, informed_at);
        let mut batch = Batch::default();
        let mut standings = standings(&endpoints);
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
            let prepared = &mut backlog.cursor(endpoint).targets;
            prepared.expect_secret(standing.secret_updated_at);
            let revisions = readings[&endpoint].picked.iter().map(|(row, _)| row.revision);
            missing.extend(
                revisions.filter(|revision| prepared.get(*revision).is_none()).map(|revision| (revision, endpoint)),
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
        match (backlog.cursor(row.endpoint).targets.get(row.revision), bodies.get(&row.event_id)) {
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

/// Reads each endpoint's rows onward from its cursor, and returns the time by which they are judged.
fn scan(backlog: &mut Backlog, readings: &mut FxHashMap<EndpointKey, Reading>) -> Time {
    let (mut endpoints, mut floors, mut depths) = (Vec::new(), Vec::new(), Vec::new());
    for (&endpoint, reading) in readings.iter_mut() {
        let cursor = backlog.cursor(endpoint);
        if let Some(floor) = cursor.next.filter(|_| cursor.lanes.stirred_count() < cursor.depth) {
            reading.scanned = Some(Vec::new());
            endpoints.push(endpoint);
            floors.push(floor);
            depths.push(cursor.depth as i32);
        }
    }
    if !endpoints.is_empty() {
        query!("scan").rows(&[&endpoints, &floors, &depths], |row| {
            let row = Queued::read(row);
            readings.entry(row.endpoint).or_default().scanned.get_or_insert_default().push(row);
        });
    }
    let now = board::now();
    for row in readings.values().flat_map(|reading| reading.scanned.iter().flatten()) {
        if let Some(lane) = row.lane.filter(|_| row.due_at <= now) {
            backlog.cursor(row.endpoint).lanes.meet(lane, row.created_at);
        }
    }
    now
}

fn find_lane_heads(backlog: &mut Backlog, readings: &mut FxHashMap<EndpointKey, Reading>, informed_at: Time) {
    let (mut endpoints, mut lanes, mut floors) = (Vec::new(), Vec::new(), Vec::new());
    for &endpoint in readings.keys() {
        let cursor = backlog.cursor(endpoint);
        for (lane, floor) in cursor.lanes.take_stirred(cursor.depth) {
            endpoints.push(endpoint);
            lanes.push(lane);
            // A row that committed late may not have been met yet, but the cursor is at or before it.
            floors.push(cursor.next.map_or(floor, |next| next.min(floor)));
        }
    }
    if !endpoints.is_empty() {
        for head in query!("lane_heads").rows(&[&endpoints, &lanes, &floors], Queued::read) {
            match head.lane.filter(|_| head.created_at > informed_at && head.due_at <= board::now()) {
                // It may follow a late commit that we have yet to hear of, so look again.
                Some(lane) => backlog.cursor(head.endpoint).lanes.meet(lane, head.created_at),
                None => readings.entry(head.endpoint).or_default().lane_heads.push(head),
            }
        }
    }
}

fn standings(endpoints: &Vec<EndpointKey>) -> FxHashMap<EndpointKey, Standing> {
    let rows = query!("standings").rows(&[endpoints], |row| {
        let endpoint = row.next();
        let standing = Standing {
            held: row.next::<bool>() || !settings::ENABLED.get(),
            stopped: row.next(),
            stop_reason: row.next(),
            epoch: row.next(),
            limits: Limits { max_concurrency: row.next::<i32>() as u32, spacing: Duration::from_secs_f64(row.next()) },
            secret_updated_at: row.next(),
        };
        (endpoint, standing)
    });
    rows.into_iter().collect()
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

impl Reading {
    fn pick(
        &mut self,
        endpoint: EndpointKey,
        standing: &Standing,
        now: Time,
        backlog: &mut Backlog,
        batch: &mut Batch,
    ) {
        backlog.cursor(endpoint).stopped = standing.stopped;
        let is_stale = |row: &Queued| standing.stopped || row.epoch < standing.epoch;
        let mut end = |row: &Queued, backlog: &mut Backlog| {
            backlog.take(row, false);
            batch.ended.push(row.refused(&standing.stop_reason));
        };
        let heads = std::mem::take(&mut self.lane_heads);
        let mut is_full = heads.len() >= backlog.cursor(endpoint).depth;
        for head in &heads {
            match head.lane {
                _ if backlog.is_taken(head) => {}
                _ if is_stale(head) => end(head, backlog),
                // A head that waits for its retry holds up the lane until the scan meets it.
                _ if head.due_at > now => backlog.lower(endpoint, head.due_at),
                Some(lane) if !self.admit(head, backlog) => backlog.cursor(endpoint).lanes.meet(lane, head.created_at),
                _ => {}
            }
        }
        if let Some(rows) = self.scanned.take() {
            let first_left = rows.iter().find(|row| {
                if backlog.is_taken(row) {
                    return false;
                }
                if is_stale(row) {
                    end(row, backlog);
                    return false;
                }
                row.due_at > now || (row.lane.is_none() && !self.admit(row, backlog))
            });
            let cursor = backlog.cursor(endpoint);
            // The scan returns all rows that tie with its last, so the next can start past it.
            let past_last = rows.last().filter(|_| rows.len() >= cursor.depth).map(|last| Time(last.due_at.0 + 1));
            is_full |= first_left.is_none() && past_last.is_some();
            cursor.next = first_left.map(|row| row.due_at).or(past_last);
        }
        if is_full {
            backlog.cursor(endpoint).note_full_read();
        }
    }

    fn admit(&mut self, row: &Queued, backlog: &mut Backlog) -> bool {
        let (cursor, size) = (backlog.cursor(row.endpoint), row.size as usize);
        if !cursor.memory.has_room(size) {
            cursor.needs_room = Some(size);
            return false;
        }
        self.picked.push((*row, cursor.memory.reserve(size)));
        backlog.take(row, true);
        true
    }
}
