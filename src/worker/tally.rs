//! Each endpoint's running counts. They are written sparingly, since every write leaves a dead
//! version of the endpoint's one row, but at once when they can pause it or announce a death.

use super::allowance::Allowance;
use super::recorder::Entry;
use crate::delivery::profile::Verdict;
use crate::id::EndpointKey;
use crate::postgres::datum::Jsonb;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::time::{Duration, Instant};

/// On average a write is allowed this often, plus `PER_ENDPOINT` for each row that it touches.
const SPACING: Duration = Duration::from_secs(1);
const PER_ENDPOINT: Duration = Duration::from_millis(1);
/// Writes saved up in quiet times, which keep the counts of a quiet database exact.
const BURST: Duration = Duration::from_secs(30);

pub struct Tallies {
    counts: FxHashMap<EndpointKey, Tally>,
    urgent: Vec<EndpointKey>,
    allowance: Allowance,
}

#[derive(Default, Serialize)]
struct Tally {
    endpoint: EndpointKey,
    successes: i32,
    failures: i32,
    /// Failures since the last success in this tally.
    failure_streak: i32,
    total_ms: i64,
    max_ms: i64,
    last_error: Option<String>,
    gone: bool,
    dead: Vec<String>,
    dead_count: i32,
    #[serde(skip)]
    is_urgent: bool,
}

impl Tallies {
    pub fn new(now: Instant) -> Self {
        Self { counts: FxHashMap::default(), urgent: Vec::new(), allowance: Allowance::new(BURST, now) }
    }

    pub fn count(&mut self, entry: &Entry) {
        /// Enough to find one that is not itself a notice.
        const DEAD_EXAMPLES: usize = 10;
        let endpoint = entry.receipt.queued.endpoint;
        let tally = self.counts.entry(endpoint).or_insert_with(|| Tally { endpoint, ..Tally::default() });
        if entry.error.is_some() {
            tally.last_error.clone_from(&entry.error);
        }
        let (Some(attempt), Some(profile)) = (&entry.attempt, &entry.receipt.profile) else { return };
        let milliseconds = attempt.duration.as_millis() as i64;
        (tally.total_ms, tally.max_ms) = (tally.total_ms + milliseconds, tally.max_ms.max(milliseconds));
        if attempt.succeeded() {
            (tally.successes, tally.failure_streak) = (tally.successes + 1, 0);
            return;
        }
        (tally.failures, tally.failure_streak) = (tally.failures + 1, tally.failure_streak + 1);
        tally.gone |= attempt.status() == Some(410);
        let is_dead = entry.verdict == Verdict::Dead;
        tally.dead_count += i32::from(is_dead);
        if is_dead && tally.dead.len() < DEAD_EXAMPLES {
            tally.dead.push(entry.receipt.queued.id.to_string());
        }
        if (is_dead || profile.retry.pauses) && !std::mem::replace(&mut tally.is_urgent, true) {
            self.urgent.push(endpoint);
        }
    }

    pub fn next_write(&self) -> Option<Instant> {
        (!self.counts.is_empty()).then_some(self.allowance.available_from())
    }

    pub fn hurry(&mut self) {
        self.allowance = Allowance::new(BURST, Instant::now());
    }

    /// The endpoints whose tallies are to be written now.
    pub fn due(&mut self) -> Vec<EndpointKey> {
        let now = Instant::now();
        if now < self.allowance.available_from() || self.counts.is_empty() {
            return self.urgent.clone();
        }
        self.allowance.spend(SPACING + PER_ENDPOINT * self.counts.len() as u32, now);
        self.counts.keys().copied().collect()
    }

    pub fn write(&self, endpoints: &[EndpointKey]) {
        if !endpoints.is_empty() {
            let tallies: Vec<_> = endpoints.iter().map(|endpoint| &self.counts[endpoint]).collect();
            query!("tally").run(&[&Jsonb::of(&tallies)]);
        }
    }

    pub fn forget(&mut self, endpoints: &[EndpointKey]) {
        endpoints.iter().for_each(|endpoint| drop(self.counts.remove(endpoint)));
        self.urgent.clear();
    }
}
