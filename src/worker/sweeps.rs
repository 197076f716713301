//! When to look at every endpoint's queue, and not only where commits have told us to.

use crate::board::Scope;
use std::time::{Duration, Instant};

/// With no call for one, a sweep is only the safety net.
const INTERVAL: Duration = Duration::from_secs(600);
const LEAST_REST: Duration = Duration::from_millis(20);

pub struct Sweeps {
    owed: Scope,
    not_before: Instant,
    last: Instant,
}

impl Sweeps {
    pub fn new(now: Instant) -> Self {
        Self { owed: Scope::Everything, not_before: now, last: now }
    }

    pub fn owe(&mut self, scope: Scope) {
        self.owed = self.owed.max(scope);
    }

    /// The worker has forgotten all that it knew, so only finding the rows is left, and that cannot wait.
    pub fn owe_at_once(&mut self) {
        (self.owed, self.not_before) = (Scope::Overflow, Instant::now());
    }

    pub fn next(&self) -> Option<Instant> {
        (self.owed != Scope::Listed).then_some(self.not_before)
    }

    pub fn due(&self, now: Instant) -> Option<Scope> {
        self.next().filter(|at| *at <= now).map(|_| self.owed)
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        now - self.last > INTERVAL
    }

    /// However often sweeps are asked for, they leave most of our time for sending.
    pub fn done(&mut self, started: Instant) {
        self.last = Instant::now();
        self.not_before = self.last + ((self.last - started) * 10).max(LEAST_REST);
        self.owed = Scope::Listed;
    }
}
