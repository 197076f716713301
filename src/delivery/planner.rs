//! Decides what to read, what to hold in memory, what to send and when to write.
//!
//! It has no Postgres, I/O or clock. Commits, rows, outcomes and the time go in; reads, requests,
//! writes and wake-ups come out. `P` is whatever a request needs beside its row, and `O` is its outcome.

mod alarms;
mod batches;
mod burst;
mod endpoint;
mod lanes;
mod line;
mod memory;
mod reads;
mod sends;
#[cfg(test)]
mod simulation;
mod slots;
mod sweeps;
mod token_bucket;
mod turns;
mod window;
mod writes;

pub use batches::Batching;
pub use endpoint::{Description, Wait};
pub use memory::Form;
pub use reads::{Lookup, Prepared, Read, Scan};
pub use sends::{Feedback, Request, Ticket};
pub use sweeps::Sweep;
pub use token_bucket::TokenBucket;
pub use window::Answer;
pub use writes::Role;

use crate::id::{EndpointKey, Id};
use alarms::Alarms;
use endpoint::Endpoint;
use line::{LINES, Line};
use memory::{Charge, Memory};
use rustc_hash::{FxHashMap, FxHashSet};
use slots::Slots;
use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::time::{Duration, Instant};
use sweeps::Sweeps;
use writes::Writes;

/// A time in the queue's rows, in microseconds. Unlike an `Instant`, it can jump ahead.
pub type Micros = i64;
pub const EARLIEST: Micros = Micros::MIN;

/// More endpoints than this, getting work at one moment, are a crowd and not newcomers.
const CROWD: usize = 32;
/// Newcomers that are not answered quickly may come this often, so that they do not use up the room kept for them.
const NEWCOMER_SPACING: Duration = Duration::from_millis(50);
/// What was learnt of an endpoint is kept for this long after its last work.
const REMEMBER: Duration = Duration::from_secs(60);

/// A row of the queue.
#[derive(Clone, Copy)]
pub struct Row {
    pub endpoint: EndpointKey,
    pub id: Id,
    pub event_id: Id,
    pub created_at: Micros,
    pub due_at: Micros,
    pub lane: Option<i64>,
    pub revision: i32,
    pub epoch: i32,
    pub size: i32,
    pub delays_used: i16,
    pub envelope: bool,
    /// Another transaction has locked or deleted it, and may or may not have ended.
    pub may_be_locked: bool,
    /// The size of its next batch, after the receiver rejected a larger one.
    pub halved_to: Option<NonZeroU16>,
    /// Where in the table it was when it was read.
    pub ctid: [u16; 3],
    /// Where its event was first stored.
    pub event_ctid: Option<[u16; 3]>,
}

/// A row that is in memory with its payload.
struct Job<P> {
    row: Row,
    charge: Charge,
    /// The most rows in its request.
    batch_size: u16,
    payload: P,
}

pub struct Planner<P, O> {
    endpoints: FxHashMap<EndpointKey, Box<Endpoint<P>>>,
    /// The rows between being read and being settled, and whether each occupies its lane.
    taken: FxHashMap<Id, bool>,
    undescribed: VecDeque<EndpointKey>,
    /// Endpoints that are not read, because their outcomes cannot be written.
    blocked: FxHashSet<EndpointKey>,
    memory: Memory,
    /// How many jobs wait to start, by the line that they were read in.
    ready: [usize; LINES.len()],
    slots: Slots,
    read_alarms: Alarms,
    send_alarms: Alarms,
    sweeps: Sweeps,
    writes: Writes<O>,
    newcomers: TokenBucket,
    /// The queue's time at one instant.
    clock: (Micros, Instant),
}

impl<P, O> Planner<P, O> {
    /// It starts with a sweep, and sends nothing until it is given a capacity.
    pub fn new(queue_time: Micros, now: Instant) -> Self {
        Self {
            endpoints: FxHashMap::default(),
            taken: FxHashMap::default(),
            undescribed: VecDeque::new(),
            blocked: FxHashSet::default(),
            memory: Memory::default(),
            ready: Default::default(),
            slots: Slots::new(now),
            read_alarms: Alarms::default(),
            send_alarms: Alarms::default(),
            sweeps: Sweeps::new(now),
            writes: Writes::new(now),
            newcomers: TokenBucket::new(NEWCOMER_SPACING * CROWD as u32, now),
            clock: (queue_time, now),
        }
    }

    pub fn set_clock(&mut self, queue_time: Micros, now: Instant) {
        self.clock = (queue_time, now);
    }

    /// These endpoints have rows that are due at or after these times.
    pub fn rows_committed(&mut self, floors: &[(EndpointKey, Micros)], now: Instant) {
        for &(key, floor) in floors {
            let endpoint = self.endpoint_or_new(key, now);
            endpoint.lower(floor);
            endpoint.recount_part_batch();
            if floors.len() <= CROWD {
                self.make_newcomer(key, now);
            }
            self.line_up(key, now);
        }
    }

    /// Its settings, its secret or its rows were changed by a transaction that began at `since`.
    pub fn endpoint_changed(&mut self, key: EndpointKey, since: Micros, now: Instant) {
        self.endpoint_or_new(key, now).lower(since);
        self.reconsider(key, now);
    }

    /// Any endpoint may have been changed.
    pub fn all_changed(&mut self, now: Instant) {
        for key in self.endpoints.keys().copied().collect::<Vec<_>>() {
            self.reconsider(key, now);
        }
    }

    /// Any endpoint may have rows, due at or after `since`, that we were not told of.
    pub fn rows_unlisted(&mut self, since: Micros) {
        self.sweeps.owe(since);
    }

    pub fn next_sweep(&mut self, now: Instant) -> Option<Sweep> {
        self.sweeps.step(now)
    }

    /// `heads` are where the queues start, up to the endpoint `reached`. With none, the sweep is complete.
    pub fn swept(&mut self, heads: &[(EndpointKey, Micros)], reached: Option<EndpointKey>, now: Instant) {
        self.rows_committed(heads, now);
        self.sweeps.advance(reached, now);
    }

    /// When the next sweep, read or write is due, unless something else happens first.
    pub fn next_wake(&self, may_read: bool, now: Instant) -> Option<Instant> {
        [self.sweeps.next(), self.next_read(now).filter(|_| may_read), self.writes.next()].into_iter().flatten().min()
    }

    /// Whether nothing is in hand, or waits for anything but its time.
    pub fn is_idle(&self) -> bool {
        self.taken.is_empty()
            && self.undescribed.is_empty()
            && self.memory.is_unwanted()
            && self.sweeps.next().is_none()
    }

    /// The endpoints that wait for something which the tables do not show.
    pub fn waits(&self, patience: Duration, now: Instant) -> Vec<(EndpointKey, Wait)> {
        self.endpoints.iter().filter_map(|(key, endpoint)| Some((*key, endpoint.wait(patience, now)?))).collect()
    }

    /// Forgets the endpoints that have long had no work, and frees the room that they took.
    pub fn tidy(&mut self, now: Instant) {
        self.endpoints.retain(|_, endpoint| !endpoint.is_empty() || now < endpoint.next_start + REMEMBER);
        self.endpoints.shrink_to_fit();
        self.undescribed.shrink_to_fit();
        self.memory.shrink();
        self.sweeps.owe_if_overdue(now);
    }

    fn queue_time(&self, now: Instant) -> Micros {
        self.clock.0 + now.saturating_duration_since(self.clock.1).as_micros() as Micros
    }

    fn endpoint(&mut self, key: EndpointKey) -> &mut Endpoint<P> {
        self.endpoints.get_mut(&key).expect("an endpoint with rows in hand is not forgotten")
    }

    fn endpoint_or_new(&mut self, key: EndpointKey, now: Instant) -> &mut Endpoint<P> {
        self.endpoints.entry(key).or_insert_with(|| {
            self.undescribed.push_back(key);
            Box::new(Endpoint::new(now))
        })
    }

    /// Its jobs may have the wrong secret or be cancelled, and whatever held it back may be gone.
    fn reconsider(&mut self, key: EndpointKey, now: Instant) {
        self.withdraw(key);
        let endpoint = self.endpoint(key);
        endpoint.is_held = false;
        endpoint.meet_lanes_again();
        endpoint.forget_part_batch();
        if !std::mem::replace(&mut endpoint.awaits_description, true) {
            self.undescribed.push_back(key);
        }
        self.line_up(key, now);
    }

    /// Lets one request of the endpoint use the room that is kept for newcomers.
    fn make_newcomer(&mut self, key: EndpointKey, now: Instant) {
        let Some(endpoint) = self.endpoints.get_mut(&key).filter(|endpoint| endpoint.could_be_newcomer(now)) else {
            return;
        };
        let has_room = endpoint.own_line(self.slots.is_crowded(), now) == Some(Line::Prompt)
            && self.memory.has_room_in(memory::pool(Line::Prompt, endpoint.next_size), endpoint.account);
        if !has_room && self.newcomers.available_from() <= now {
            endpoint.is_newcomer = true;
            self.newcomers.spend(NEWCOMER_SPACING, now);
        }
    }

    /// Drops the jobs that have not started. Their rows will be read again.
    fn withdraw(&mut self, key: EndpointKey) {
        for job in std::mem::take(&mut self.endpoint(key).ready) {
            self.drop_job(&job);
        }
    }

    fn drop_job(&mut self, job: &Job<P>) {
        self.ready[job.charge.line as usize] -= 1;
        self.free(&job.row, job.charge);
        self.release(&job.row, Some(job.row.due_at));
    }

    /// Returns the bytes that this adds.
    fn hold(&mut self, row: &Row, charge: Charge) -> usize {
        let endpoint = self.endpoint(row.endpoint);
        endpoint.bytes += charge.cost(row.size);
        let account = endpoint.account;
        self.memory.hold(row, charge, account)
    }

    fn free(&mut self, row: &Row, charge: Charge) {
        let endpoint = self.endpoint(row.endpoint);
        endpoint.bytes -= charge.cost(row.size);
        endpoint.is_out_of_memory = false;
        let account = endpoint.account;
        self.memory.free(row, charge, account);
    }

    /// The row leaves memory. `next_due` is given if it is still in the queue.
    fn release(&mut self, row: &Row, next_due: Option<Micros>) {
        let occupied_lane = self.taken.remove(&row.id).expect("it was taken");
        let endpoint = self.endpoint(row.endpoint);
        endpoint.taken -= 1;
        if let Some(lane) = row.lane {
            if occupied_lane {
                endpoint.lanes().vacate(lane);
            }
            endpoint.lanes().meet(lane, row.created_at);
        }
        if let Some(due) = next_due {
            endpoint.lower(due);
        }
        if row.lane.is_some() || next_due.is_some() {
            endpoint.recount_part_batch();
        }
    }

    /// Puts the endpoint in the lines for what it wants now, and sets alarms for what it will want later.
    /// It must follow every change to an endpoint.
    fn line_up(&mut self, key: EndpointKey, now: Instant) {
        let (queue_time, is_crowded) = (self.queue_time(now), self.slots.is_crowded());
        let Some(endpoint) = self.endpoints.get_mut(&key) else { return };
        let read_at = endpoint.next_read(queue_time, now).filter(|_| !self.blocked.contains(&key));
        let send_at = endpoint.next_send();
        let [reads_now, sends_now] = [read_at, send_at].map(|at| at.is_some_and(|at| at <= now));
        self.read_alarms.set(key, &mut endpoint.read_alarm, read_at.filter(|_| !reads_now));
        self.send_alarms.set(key, &mut endpoint.send_alarm, send_at.filter(|_| !sends_now));
        let is_kept_waiting = sends_now || (reads_now && endpoint.ready.is_empty() && endpoint.in_flight == 0);
        endpoint.waiting_since = is_kept_waiting.then(|| endpoint.waiting_since.unwrap_or(now));
        for line in endpoint.lines(is_crowded, now) {
            let pool = memory::pool(line, endpoint.next_size);
            if reads_now && endpoint.read_places.insert(pool) {
                self.memory.pools[pool].join(endpoint.account, key);
            }
            if sends_now && endpoint.send_places.insert(line as usize) {
                self.slots.lines[line as usize].join(endpoint.account, key);
            }
        }
    }
}
