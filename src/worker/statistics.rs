//! Each endpoint's running counts. They are written sparingly, since every write leaves a dead
//! version of the endpoint's one row, but at once when they can pause it or announce a death.

use super::recorder::Entry;
use crate::delivery::planner::{Role, TokenBucket};
use crate::delivery::profile::Verdict;
use crate::id::EndpointKey;
use crate::postgres::datum::Jsonb;
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// On average a pass over the endpoints is allowed this often, plus `PER_ENDPOINT` for each row that it touches.
const SPACING: Duration = Duration::from_secs(1);
const PER_ENDPOINT: Duration = Duration::from_millis(1);
/// Writes saved up in quiet times, which keep the counts of a quiet database exact.
const BURST: Duration = Duration::from_secs(30);
/// A pass goes in steps, so that no delivery waits long for it.
const ENDPOINTS_PER_STEP: usize = 128;
const STEP_SPACING: Duration = Duration::from_millis(50);
const CUT_OFF: &str = "response: the worker had to stop before the answer came";

pub struct Statistics {
    counts: BTreeMap<EndpointKey, Counts>,
    urgent: Vec<EndpointKey>,
    writes: TokenBucket,
    /// Where the pass goes on, and when.
    next_step: (EndpointKey, Instant),
    is_hurried: bool,
}

#[derive(Default, Serialize)]
struct Counts {
    endpoint: EndpointKey,
    successes: i32,
    failures: i32,
    /// Failed requests since the last success among these.
    failure_streak: i32,
    total_ms: i64,
    max_ms: i64,
    last_error: Option<Box<str>>,
    gone: bool,
    dead: Vec<String>,
    dead_count: i32,
    #[serde(skip)]
    is_urgent: bool,
}

impl Statistics {
    pub fn new(now: Instant) -> Self {
        let (writes, next_step) = (TokenBucket::new(BURST, now), (EndpointKey::MIN, now));
        Self { counts: BTreeMap::new(), urgent: Vec::new(), writes, next_step, is_hurried: false }
    }

    pub fn count(&mut self, entry: &Entry, can_pause: bool) {
        /// Enough to find one that is not itself a notice.
        const DEAD_EXAMPLES: usize = 10;
        if entry.is_excused() {
            return;
        }
        let counts = self.of(entry.row.endpoint);
        if let Some(error) = &entry.error {
            counts.last_error = Some(error.as_str().into());
        }
        let Some(attempt) = &entry.attempt else { return };
        let milliseconds = attempt.duration.as_millis() as i64;
        (counts.total_ms, counts.max_ms) = (counts.total_ms + milliseconds, counts.max_ms.max(milliseconds));
        if attempt.succeeded() {
            (counts.successes, counts.failure_streak) = (counts.successes + 1, 0);
            return;
        }
        (counts.failures, counts.failure_streak) =
            (counts.failures + 1, counts.failure_streak + i32::from(entry.role == Role::First));
        counts.gone |= attempt.status() == Some(410);
        let is_dead = entry.verdict == Verdict::Dead;
        counts.dead_count += i32::from(is_dead);
        if is_dead && counts.dead.len() < DEAD_EXAMPLES {
            counts.dead.push(entry.row.id.to_string());
        }
        if (is_dead || can_pause) && !std::mem::replace(&mut counts.is_urgent, true) {
            self.urgent.push(entry.row.endpoint);
        }
    }

    pub fn next_write(&self) -> Option<Instant> {
        (!self.counts.is_empty()).then_some(self.next_step.1)
    }

    /// The time of the error that the endpoints `cut_off` get also tells the next worker when their rate limits allow more.
    pub fn hurry(&mut self, cut_off: &[EndpointKey]) {
        cut_off.iter().for_each(|endpoint| self.of(*endpoint).last_error = Some(CUT_OFF.into()));
        self.is_hurried = true;
    }

    /// The endpoints whose counts are to be written now.
    pub fn due(&mut self, now: Instant) -> Vec<EndpointKey> {
        let mut due = self.urgent.clone();
        let (from, at) = self.next_step;
        if !self.counts.is_empty() && (at <= now || self.is_hurried) {
            let mut rest = self.counts.range(from..).filter(|(_, counts)| !counts.is_urgent).map(|(key, _)| *key);
            due.extend(rest.by_ref().take(ENDPOINTS_PER_STEP));
            let next = rest.next();
            let pass = if next.is_none() { SPACING } else { Duration::ZERO };
            self.writes.spend(pass + PER_ENDPOINT * due.len() as u32, now);
            self.next_step = match next {
                Some(next) => (next, now + STEP_SPACING),
                None => (EndpointKey::MIN, self.writes.available_from()),
            };
        }
        due
    }

    pub fn write(&self, endpoints: &[EndpointKey]) {
        if !endpoints.is_empty() {
            let counts: Vec<_> = endpoints.iter().map(|endpoint| &self.counts[endpoint]).collect();
            query!("add_counts", until_updated: "0.1.0/add_counts").run(&[&Jsonb::of(&counts)]);
        }
    }

    pub fn forget(&mut self, endpoints: &[EndpointKey]) {
        endpoints.iter().for_each(|endpoint| drop(self.counts.remove(endpoint)));
        self.urgent.clear();
    }

    fn of(&mut self, endpoint: EndpointKey) -> &mut Counts {
        self.counts.entry(endpoint).or_insert_with(|| Counts { endpoint, ..Counts::default() })
    }
}
