//! Which endpoint to read next, and which deliveries are in memory.

use super::cursor::{Cursor, Place};
use super::job::{Job, Queued};
use crate::board;
use crate::delivery::budget::Budget;
use crate::delivery::scheduler::Limits;
use crate::delivery::sender::Sender;
use crate::id::{EndpointKey, Id};
use crate::postgres::datum::Time;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

const ROWS_PER_READ: usize = 4096;

#[derive(Default)]
pub struct Backlog {
    cursors: FxHashMap<EndpointKey, Cursor>,
    /// Endpoints to read now, first come first served, and those to read at a later time.
    due: VecDeque<EndpointKey>,
    later: BTreeSet<(Time, EndpointKey)>,
    /// The deliveries that are in memory, from being read to being recorded, and whether each has a lane.
    taken: FxHashMap<Id, bool>,
    /// Those taken by the read that is under way.
    unconfirmed: Vec<Queued>,
    /// Endpoints that are not read, because their outcomes cannot be written.
    blocked: FxHashSet<EndpointKey>,
    budget: Budget,
}

impl Backlog {
    pub fn cursor(&mut self, endpoint: EndpointKey) -> &mut Cursor {
        self.cursors.entry(endpoint).or_insert_with(|| Cursor::new(self.budget.share()))
    }

    pub fn note(&mut self, endpoint: EndpointKey, floor: Time, sender: &Sender<Job>) {
        if floor == Time::DAWN {
            self.reset(endpoint, sender);
        }
        self.lower(endpoint, floor);
    }

    pub fn lower(&mut self, endpoint: EndpointKey, floor: Time) {
        let cursor = self.cursor(endpoint);
        cursor.next = Some(cursor.next.map_or(floor, |next| next.min(floor)));
        self.line_up(endpoint);
    }

    /// A sweep must follow, to find the rows again.
    pub fn reset_all(&mut self, sender: &Sender<Job>) {
        for endpoint in self.cursors.keys().copied().collect::<Vec<_>>() {
            self.reset(endpoint, sender);
        }
    }

    /// Drops the jobs that have not started, since they may have the wrong secret or be cancelled.
    fn reset(&mut self, endpoint: EndpointKey, sender: &Sender<Job>) {
        for job in sender.schedule(|scheduler| scheduler.withdraw(endpoint)) {
            self.put_back(&job.queued);
        }
        self.cursor(endpoint).reset();
        self.line_up(endpoint);
    }

    pub fn feed(&mut self, hungry: Vec<EndpointKey>) {
        for endpoint in hungry {
            self.cursor(endpoint).hungry = true;
            self.line_up(endpoint);
        }
    }

    pub fn set_blocked(&mut self, endpoints: FxHashSet<EndpointKey>) {
        for endpoint in std::mem::replace(&mut self.blocked, endpoints) {
            self.line_up(endpoint);
        }
    }

    pub fn has_due_endpoint(&mut self) -> bool {
        let now = board::now();
        while let Some(&(_, endpoint)) = self.later.first().filter(|(at, _)| *at <= now) {
            self.later.pop_first();
            self.cursor(endpoint).place = None;
            self.line_up(endpoint);
        }
        !self.due.is_empty()
    }

    /// The endpoints for one read. Each must be passed to `line_up` afterwards.
    pub fn take_due(&mut self) -> Vec<EndpointKey> {
        let (mut endpoints, mut rows) = (Vec::new(), 0);
        while rows < ROWS_PER_READ
            && let Some(endpoint) = self.due.pop_front()
        {
            let cursor = self.cursor(endpoint);
            cursor.begin_read();
            rows += cursor.depth;
            endpoints.push(endpoint);
        }
        endpoints
    }

    pub fn line_up(&mut self, endpoint: EndpointKey) {
        let now = board::now();
        let is_blocked = self.blocked.contains(&endpoint);
        let cursor = self.cursor(endpoint);
        let wanted = cursor.wanted_place(now).filter(|_| !is_blocked);
        let previous = cursor.place;
        if previous == wanted || previous == Some(Place::Due) {
            return;
        }
        cursor.place = wanted;
        if let Some(Place::Later(at)) = previous {
            self.later.remove(&(at, endpoint));
        }
        match wanted {
            Some(Place::Due) => self.due.push_back(endpoint),
            Some(Place::Later(at)) => drop(self.later.insert((at, endpoint))),
            None => {}
        }
    }

    pub fn is_taken(&self, row: &Queued) -> bool {
        self.taken.contains_key(&row.id)
    }

    /// `in_lane` is false for a row that is ended out of its turn.
    pub fn take(&mut self, row: &Queued, in_lane: bool) {
        let lane = row.lane.filter(|_| in_lane);
        if let Some(lane) = lane {
            self.cursor(row.endpoint).lanes.occupy(lane, row.created_at);
        }
        self.taken.insert(row.id, lane.is_some());
        self.unconfirmed.push(*row);
    }

    pub fn put_back(&mut self, row: &Queued) {
        self.release(row, Some(row.due_at));
    }

    /// The row leaves memory. `next_due` is given if it is still in the queue.
    pub fn release(&mut self, row: &Queued, next_due: Option<Time>) {
        let occupied_lane = self.taken.remove(&row.id).unwrap_or_default();
        if let Some(lane) = row.lane {
            let lanes = &mut self.cursor(row.endpoint).lanes;
            if occupied_lane {
                lanes.vacate(lane, row.created_at)
            } else {
                lanes.meet(lane, row.created_at)
            }
            self.line_up(row.endpoint);
        }
        if let Some(due) = next_due {
            self.lower(row.endpoint, due);
        }
    }

    pub fn abandon_read(&mut self) {
        for row in std::mem::take(&mut self.unconfirmed) {
            self.put_back(&row);
        }
    }

    pub fn hand_over(&mut self, jobs: Vec<(EndpointKey, Limits, Vec<Job>)>, sender: &Sender<Job>) {
        self.unconfirmed.clear();
        let now = Instant::now();
        let endpoints: Vec<_> = jobs.iter().map(|(endpoint, ..)| *endpoint).collect();
        sender.schedule(|scheduler| {
            for (endpoint, limits, jobs) in jobs.into_iter().filter(|(.., jobs)| !jobs.is_empty()) {
                let cursor = self.cursor(endpoint);
                cursor.hungry = scheduler.add(endpoint, limits, jobs, cursor.depth / 2, now);
            }
        });
        endpoints.into_iter().for_each(|endpoint| self.line_up(endpoint));
    }

    pub fn is_idle(&self) -> bool {
        self.taken.is_empty() && self.due.is_empty()
    }

    pub fn time_to_next_read(&self) -> Option<Duration> {
        if self.due.is_empty() {
            self.later.first().map(|(at, _)| board::now().until(*at))
        } else {
            Some(Duration::ZERO)
        }
    }

    pub fn forget_idle(&mut self) {
        self.cursors.retain(|_, cursor| !(cursor.hungry && cursor.place.is_none() && !cursor.lanes.is_any_busy()));
    }
}
