//! Limits the requests in flight that started in the last few milliseconds.
//!
//! Fast receivers keep the sender busy with a few dozen connections, and more only cost handshakes.
//! A request that waits on a slow receiver ages out of this count and makes room for another.

use std::time::{Duration, Instant};

const MILLISECONDS: usize = 4;
const LIMIT: usize = 64;

pub struct RecentStarts {
    origin: Instant,
    newest: u64,
    /// Older requests that are held up by us and not by their receivers.
    pub held_up: usize,
    counts: [usize; MILLISECONDS],
}

impl RecentStarts {
    pub fn new(now: Instant) -> Self {
        Self { origin: now, newest: 0, held_up: 0, counts: [0; MILLISECONDS] }
    }

    pub fn is_full(&mut self, now: Instant) -> bool {
        let tick = self.tick(now).max(self.newest);
        for expired in (self.newest + 1..=tick).take(MILLISECONDS) {
            self.counts[expired as usize % MILLISECONDS] = 0;
        }
        self.newest = tick;
        self.counts.iter().sum::<usize>() + self.held_up >= LIMIT
    }

    pub fn add(&mut self, started: Instant) {
        if let Some(count) = self.count_for(started) {
            *count += 1;
        }
    }

    pub fn remove(&mut self, started: Instant) {
        if let Some(count) = self.count_for(started) {
            *count -= 1;
        }
    }

    pub fn next_opening(&self) -> Instant {
        self.origin + Duration::from_millis(self.newest + 1)
    }

    fn count_for(&mut self, started: Instant) -> Option<&mut usize> {
        let tick = self.tick(started);
        (tick + MILLISECONDS as u64 > self.newest).then(|| &mut self.counts[tick as usize % MILLISECONDS])
    }

    fn tick(&self, at: Instant) -> u64 {
        at.duration_since(self.origin).as_millis() as u64
    }
}
