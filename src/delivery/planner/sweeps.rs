//! When to look at every endpoint's queue, and not only where commits have told us to.

use super::{EARLIEST, Micros};
use crate::id::EndpointKey;
use std::time::{Duration, Instant};

/// With no call for one, a sweep is only the safety net.
const INTERVAL: Duration = Duration::from_secs(600);
const LEAST_REST: Duration = Duration::from_millis(20);

/// One step: find the first row due at or after `since`, for some of the endpoints that follow `after`.
#[derive(Clone, Copy)]
pub struct Sweep {
    pub after: EndpointKey,
    pub since: Micros,
}

pub struct Sweeps {
    running: Option<Sweep>,
    owed: Option<Micros>,
    /// When the running sweep began, or the next may.
    at: Instant,
    last_complete: Instant,
}

impl Sweeps {
    pub fn new(now: Instant) -> Self {
        Self { running: None, owed: Some(EARLIEST), at: now, last_complete: now }
    }

    pub fn owe(&mut self, since: Micros) {
        self.owed = Some(self.owed.map_or(since, |owed| owed.min(since)));
    }

    pub fn owe_if_overdue(&mut self, now: Instant) {
        if now - self.last_complete > INTERVAL {
            self.owe(EARLIEST);
        }
    }

    /// No row that we have not been told of is due before this.
    pub fn earliest_unlisted(&self) -> Option<Micros> {
        self.running.map(|sweep| sweep.since).into_iter().chain(self.owed).min()
    }

    pub fn next(&self) -> Option<Instant> {
        self.earliest_unlisted().map(|_| self.at)
    }

    pub fn step(&mut self, now: Instant) -> Option<Sweep> {
        if self.running.is_none()
            && let Some(since) = self.owed.take_if(|_| self.at <= now)
        {
            (self.running, self.at) = (Some(Sweep { after: EndpointKey::MIN, since }), now);
            if since == EARLIEST {
                self.last_complete = now;
            }
        }
        self.running
    }

    /// However often sweeps are asked for, they leave most of our time for sending.
    pub fn advance(&mut self, reached: Option<EndpointKey>, now: Instant) {
        self.running = self.running.zip(reached).map(|(sweep, after)| Sweep { after, ..sweep });
        if self.running.is_none() {
            self.at = now + ((now - self.at) * 2).max(LEAST_REST);
        }
    }
}
