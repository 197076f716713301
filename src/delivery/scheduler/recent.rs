//! Limits the requests in flight that started in the last few milliseconds.
//!
//! Fast receivers keep the processors busy with a few dozen threads, and more only slow them.
//! A request that waits on a slow receiver ages out of this count and makes room for another.

use std::time::{Duration, Instant};

const MILLISECONDS: usize = 4;
const PER_CORE: usize = 32;

pub struct RecentStarts {
    limit: usize,
    origin: Instant,
    newest: u64,
    counts: [usize; MILLISECONDS],
}

impl RecentStarts {
    pub fn new(cores: usize, now: Instant) -> Self {
        Self { limit: PER_CORE * cores.max(2), origin: now, newest: 0, counts: [0; MILLISECONDS] }
    }

    pub fn is_full(&mut self, now: Instant) -> bool {
        let tick = self.tick(now).max(self.newest);
        for expired in (self.newest + 1..=tick).take(MILLISECONDS) {
            self.counts[expired as usize % MILLISECONDS] = 0;
        }
        self.newest = tick;
        self.counts.iter().sum::<usize>() >= self.limit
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
