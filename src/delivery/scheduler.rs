//! Decides which delivery starts next. It is pure: the caller brings the clock.

mod endpoint;
mod recent;
#[cfg(test)]
mod tests;

pub use endpoint::{Feedback, Limits};

use crate::id::EndpointKey;
use endpoint::Endpoint;
use recent::RecentStarts;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Instant;

/// Endpoints wait in three lines, which take turns. The ordinary line may not use the last tenth
/// of the capacity, nor the untried the last twentieth, so endpoints that hang do not shut out one that answers.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    /// The first few requests of an endpoint whose last one did not time out.
    Answering,
    /// The first request of an endpoint that has not been tried.
    Untried,
    Ordinary,
}

const LINES: [Line; 3] = [Line::Answering, Line::Untried, Line::Ordinary];

pub struct Scheduler<J> {
    endpoints: FxHashMap<EndpointKey, Endpoint<J>>,
    lines: [VecDeque<EndpointKey>; LINES.len()],
    last_served: Line,
    rate_limited: BinaryHeap<Reverse<(Instant, EndpointKey)>>,
    recent: RecentStarts,
    in_flight: usize,
    /// Since when we are winding down, and how many requests from before then are still in flight.
    winding_down: Option<(Instant, usize)>,
    pub capacity: usize,
    /// Endpoints whose waiting jobs have run low since the caller last emptied this.
    pub hungry: Vec<EndpointKey>,
}

pub struct Started<J> {
    pub job: J,
    pub ticket: Ticket,
}

#[derive(Clone, Copy)]
pub struct Ticket {
    endpoint: EndpointKey,
    started: Instant,
}

impl<J> Scheduler<J> {
    pub fn new(capacity: usize, now: Instant) -> Self {
        Self {
            endpoints: FxHashMap::default(),
            lines: Default::default(),
            last_served: Line::Ordinary,
            rate_limited: BinaryHeap::new(),
            recent: RecentStarts::new(now),
            in_flight: 0,
            winding_down: None,
            capacity,
            hungry: Vec::new(),
        }
    }

    /// An endpoint is hungry when no more than `low_water` jobs wait. Returns whether it is so
    /// now; if not, it is reported once when it becomes so.
    pub fn add(&mut self, key: EndpointKey, limits: Limits, jobs: Vec<J>, low_water: usize, now: Instant) -> bool {
        let endpoint = self.endpoints.entry(key).or_insert_with(|| Endpoint::new(limits, now));
        endpoint.add(limits, jobs, low_water, now);
        let hungry = endpoint.turns_hungry();
        self.line_up(key, now);
        hungry
    }

    /// Takes back the jobs that have not started.
    pub fn withdraw(&mut self, key: EndpointKey) -> VecDeque<J> {
        self.endpoints.get_mut(&key).map(|endpoint| std::mem::take(&mut endpoint.ready)).unwrap_or_default()
    }

    pub fn start_next(&mut self, now: Instant) -> Option<Started<J>> {
        while let Some(&Reverse((_, key))) = self.rate_limited.peek().filter(|Reverse((at, _))| *at <= now) {
            self.rate_limited.pop();
            // A timer outlives its endpoint if the rate limit was lifted meanwhile.
            if let Some(endpoint) = self.endpoints.get_mut(&key) {
                endpoint.awaits_rate = false;
                self.line_up(key, now);
            }
        }
        while !self.recent.is_full(now) {
            let line = self.open_line()?;
            let key = self.lines[line as usize].pop_front()?;
            let endpoint = self.endpoint(key);
            endpoint.in_line[line as usize] = false;
            // Its standing may have changed while it waited.
            let job = (line == Line::Ordinary || endpoint.line() == line).then(|| endpoint.start(now)).flatten();
            if endpoint.turns_hungry() {
                self.hungry.push(key);
            }
            self.line_up(key, now);
            if let Some(job) = job {
                self.in_flight += 1;
                self.last_served = line;
                self.recent.add(now);
                return Some(Started { job, ticket: Ticket { endpoint: key, started: now } });
            }
        }
        None
    }

    pub fn finish(&mut self, ticket: Ticket, feedback: Feedback, now: Instant) {
        self.in_flight -= 1;
        self.recent.remove(ticket.started);
        if let Some((since, outstanding)) = &mut self.winding_down {
            *outstanding -= usize::from(ticket.started < *since);
        }
        self.endpoint(ticket.endpoint).finish(feedback);
        self.line_up(ticket.endpoint, now);
    }

    /// When time alone lets another job start, given that `start_next` has just returned none.
    pub fn next_opening(&self) -> Option<Instant> {
        let after_rate_limit = self.rate_limited.peek().map(|Reverse((at, _))| *at);
        let after_burst = self.open_line().map(|_| self.recent.next_opening());
        after_rate_limit.into_iter().chain(after_burst).min()
    }

    /// Brings the requests in flight to none. While a slow one is awaited anyway, endpoints that
    /// answer carry on.
    pub fn wind_down(&mut self, is_wanted: bool, now: Instant) {
        self.winding_down = is_wanted.then(|| self.winding_down.unwrap_or((now, self.in_flight)));
    }

    pub fn has_wound_down(&self) -> bool {
        self.winding_down.is_some() && self.in_flight == 0
    }

    /// This many requests wait for our own processor, so starting more would not help.
    pub fn count_as_recent(&mut self, held_up: usize) {
        self.recent.held_up = held_up;
    }

    /// Whether so many endpoints wait only for their turn that more jobs would just take memory.
    pub fn is_oversupplied(&self) -> bool {
        self.lines[Line::Answering as usize].len() + self.lines[Line::Untried as usize].len() >= 512
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub fn forget_idle(&mut self, now: Instant) {
        self.endpoints.retain(|_, endpoint| !endpoint.is_idle(now));
    }

    fn open_line(&self) -> Option<Line> {
        let limit = |line| match (self.winding_down, line) {
            (Some((_, 0)), _) | (Some(_), Line::Ordinary) => 0,
            (None, Line::Ordinary) => self.capacity - self.capacity / 10,
            (_, Line::Untried) => self.capacity - self.capacity / 20,
            (_, Line::Answering) => self.capacity,
        };
        let mut turns = LINES.into_iter().cycle().skip(self.last_served as usize + 1).take(LINES.len());
        turns.find(|line| self.in_flight < limit(*line) && !self.lines[*line as usize].is_empty())
    }

    fn line_up(&mut self, key: EndpointKey, now: Instant) {
        let endpoint = self.endpoint(key);
        if !endpoint.has_startable_job() {
            return;
        }
        let (line, next_start) = (endpoint.line(), endpoint.next_start);
        if next_start > now {
            if !std::mem::replace(&mut endpoint.awaits_rate, true) {
                self.rate_limited.push(Reverse((next_start, key)));
            }
        } else if !std::mem::replace(&mut endpoint.in_line[line as usize], true) {
            self.lines[line as usize].push_back(key);
        }
    }

    fn endpoint(&mut self, key: EndpointKey) -> &mut Endpoint<J> {
        self.endpoints.get_mut(&key).expect("only idle endpoints are forgotten")
    }
}
