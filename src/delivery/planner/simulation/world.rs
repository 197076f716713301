//! Virtual time, the application's transactions, and the board that tells the worker of them.

use super::receivers::Endpoint;
use super::tables::{Name, Queue, id, name};
use super::worker::{Bodies, Payload};
use crate::delivery::planner::{Answer, Feedback, Micros, Planner, Request, Row};
use crate::id::EndpointKey;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub const TIMEOUT: Duration = Duration::from_secs(15);

/// A fault in how the planner is driven, which the checks must notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    FloorsAreCommitTimes,
    OverflowIsIgnored,
    ChangesAreOnlyRows,
    LaneLookupsSkipAhead,
    LastAttemptIsForgotten,
    SizesAreUnderstated,
}

pub enum Event {
    Commit(Vec<Row>),
    /// To the worker with this number.
    Answer(u32, Box<Request<Payload>>, Feedback),
    Do(Box<dyn FnOnce(&mut World)>),
}

#[derive(Default)]
pub struct Board {
    pub floors: BTreeMap<EndpointKey, Micros>,
    pub changes: Vec<(EndpointKey, Micros)>,
    pub unlisted_since: Option<Micros>,
    pub has_changes: bool,
}

pub struct World {
    pub random: StdRng,
    pub bug: Option<Bug>,
    pub now: Instant,
    origin: Instant,
    /// How far the queue's time is ahead of the time since `origin`.
    pub clock_offset: Micros,
    last_unique_time: Micros,
    events: BTreeMap<(Instant, u64), Event>,
    event_count: u64,
    pub endpoints: Vec<Endpoint>,
    pub queue: Queue,
    pub committed_at: FxHashMap<Name, Micros>,
    /// Transactions that will commit at the worst moment: during one of the worker's queries.
    pub open: Vec<Vec<Row>>,
    pub board: Board,
    pub board_capacity: usize,
    /// An outcome is `None` if the row was ended with no request.
    pub planner: Planner<Payload, Option<Answer>>,
    pub worker: u32,
    pub capacity: usize,
    pub bodies: Bodies,
    pub unwritten: FxHashSet<Name>,
    pub sender_free_at: Instant,
    pub next_tidying: Instant,
    pub failing_reads: f64,
}

impl World {
    pub fn new(seed: u64, capacity: usize, endpoints: Vec<Endpoint>) -> Self {
        let now = Instant::now() + TIMEOUT;
        let mut planner = Planner::new(0, now);
        planner.set_capacity(capacity);
        Self {
            random: StdRng::seed_from_u64(seed),
            bug: None,
            now,
            origin: now,
            clock_offset: 0,
            last_unique_time: 0,
            events: BTreeMap::new(),
            event_count: 0,
            endpoints,
            queue: Queue::default(),
            committed_at: FxHashMap::default(),
            open: Vec::new(),
            board: Board::default(),
            board_capacity: 4096,
            planner,
            worker: 0,
            capacity,
            bodies: Bodies::default(),
            unwritten: FxHashSet::default(),
            sender_free_at: now,
            next_tidying: now,
            failing_reads: 0.0,
        }
    }

    pub fn queue_time(&self) -> Micros {
        ((self.now - self.origin).as_micros() as Micros + self.clock_offset).max(self.last_unique_time)
    }

    pub fn unique_time(&mut self) -> Micros {
        self.last_unique_time = self.queue_time().max(self.last_unique_time + 1);
        self.last_unique_time
    }

    pub fn after(&mut self, wait: Duration, event: Event) {
        self.event_count += 1;
        self.events.insert((self.now + wait, self.event_count), event);
    }

    pub fn later(&mut self, wait: Duration, action: impl FnOnce(&mut World) + 'static) {
        self.after(wait, Event::Do(Box::new(action)));
    }

    /// One event's rows, which are not yet committed.
    pub fn emit(&mut self, endpoints: impl IntoIterator<Item = usize>, size: i32, subject: i64) -> Vec<Row> {
        let at = self.unique_time();
        let row = |(key, endpoint): (usize, &Endpoint)| Row {
            endpoint: key as EndpointKey,
            id: id(format_args!("{key}:{at}")),
            event_id: id(format_args!("{at}")),
            created_at: at,
            due_at: at,
            lane: endpoint.is_ordered.then_some(subject),
            revision: size,
            epoch: endpoint.epoch,
            size: if self.bug == Some(Bug::SizesAreUnderstated) { size / 64 } else { size },
            delays_used: 0,
            envelope: true,
            may_be_locked: false,
            halved_to: None,
            ctid: [0; 3],
            event_ctid: None,
        };
        endpoints.into_iter().map(|key| (key, &self.endpoints[key])).map(row).collect()
    }

    pub fn commit(&mut self, rows: Vec<Row>) {
        let at = self.unique_time();
        for row in rows {
            self.committed_at.insert(name(&row), at);
            self.queue.insert(row);
            let floor = if self.bug == Some(Bug::FloorsAreCommitTimes) { at } else { row.due_at };
            if self.board.floors.len() < self.board_capacity || self.board.floors.contains_key(&row.endpoint) {
                self.board.floors.entry(row.endpoint).and_modify(|low| *low = floor.min(*low)).or_insert(floor);
            } else if self.bug != Some(Bug::OverflowIsIgnored) {
                self.board.unlisted_since = Some(self.board.unlisted_since.map_or(floor, |low| low.min(floor)));
            }
        }
    }

    /// Commits an open transaction, and at once another about the same subject, which must not overtake it.
    pub fn commit_open(&mut self) {
        let Some(rows) = self.open.pop() else { return };
        let last = rows.last().map(|row| (row.endpoint as usize, row.lane.unwrap_or_default()));
        self.commit(rows);
        if let Some((endpoint, subject)) = last {
            let rows = self.emit([endpoint], 100, subject);
            self.commit(rows);
        }
    }

    /// Commits a transaction that changes the endpoint or its rows.
    pub fn change(&mut self, key: usize, change: impl FnOnce(&mut Self)) {
        let since = self.unique_time();
        change(self);
        if self.bug != Some(Bug::ChangesAreOnlyRows) {
            self.endpoints[key].version += 1;
        }
        self.board.changes.push((key as EndpointKey, since));
        self.board.has_changes = true;
    }

    /// Lets time pass while the worker is busy, as in a query. The senders and the application carry on.
    pub fn pass(&mut self, duration: Duration) {
        let until = self.now + duration;
        while self.now < until {
            self.step(until);
        }
    }

    /// Goes on to the next thing that happens, but not beyond `until`.
    pub fn step(&mut self, until: Instant) {
        self.send();
        let start = if self.sender_free_at > self.now { Some(self.sender_free_at) } else { self.planner.next_start() };
        let start = start.filter(|_| !self.board.has_changes);
        let event = self.events.first_key_value().map(|((at, _), _)| *at);
        self.now = start.into_iter().chain(event).fold(until, Instant::min).max(self.now);
        while let Some(entry) = self.events.first_entry().filter(|entry| entry.key().0 <= self.now) {
            match entry.remove() {
                Event::Commit(rows) => self.commit(rows),
                Event::Answer(worker, request, feedback) if worker == self.worker => self.answer(*request, feedback),
                Event::Answer(..) => {}
                Event::Do(action) => action(self),
            }
        }
    }
}
