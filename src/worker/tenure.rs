//! When a worker gives up its process, so that many databases can share a few.

use std::time::{Duration, Instant};

/// A worker leaves when it has had nothing to do for this long, and expects nothing for as long again.
const IDLE_LIMIT: Duration = Duration::from_secs(10);
/// A busy worker winds down when other databases have waited this long.
const TURN: Duration = Duration::from_secs(2);

pub struct Tenure {
    last_busy: Instant,
    others_waiting_since: Option<Instant>,
}

impl Tenure {
    pub fn new(now: Instant) -> Self {
        Self { last_busy: now, others_waiting_since: None }
    }

    pub fn note(&mut self, is_busy: bool, are_others_waiting: bool, now: Instant) {
        if is_busy {
            self.last_busy = now;
        }
        self.others_waiting_since = are_others_waiting.then(|| self.others_waiting_since.unwrap_or(now));
    }

    pub fn is_turn_over(&self, now: Instant) -> bool {
        self.others_waiting_since.is_some_and(|since| now - since > TURN)
    }

    /// For a worker that has nothing to do now.
    pub fn is_over(&self, time_to_next_read: Option<Duration>, now: Instant) -> bool {
        let has_lingered = now - self.last_busy > IDLE_LIMIT && time_to_next_read.is_none_or(|wait| wait > IDLE_LIMIT);
        has_lingered || self.others_waiting_since.is_some()
    }
}
