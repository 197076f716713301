//! Limits a line's requests in flight that started in the last few milliseconds.
//!
//! Fast receivers keep the sender busy with a few dozen connections, and more only cost handshakes.
//! A request that waits on a slow receiver ages out of the count, and the limit rises by as many as usually do.

use std::time::{Duration, Instant};

const YOUNG_MILLISECONDS: u64 = 4;
/// The average is over about this long, so that a fast receiver's hiccup hardly moves it.
const AVERAGE_MILLISECONDS: u64 = 64;

pub struct Burst {
    limit: usize,
    origin: Instant,
    newest: u64,
    counts: [usize; YOUNG_MILLISECONDS as usize],
    /// How many have aged out, with older ones counting ever less.
    aged: f32,
}

impl Burst {
    pub fn new(limit: usize, now: Instant) -> Self {
        Self { limit, origin: now, newest: 0, counts: Default::default(), aged: 0.0 }
    }

    pub fn advance(&mut self, now: Instant) {
        let tick = self.tick(now);
        if tick > self.newest {
            for expired in (self.newest + 1..=tick).take(self.counts.len()) {
                self.aged += std::mem::take(self.count(expired)) as f32;
            }
            self.aged *= (-((tick - self.newest) as f32) / AVERAGE_MILLISECONDS as f32).exp();
            self.newest = tick;
        }
    }

    /// `handshakes` wait for our own processor, so more requests would only wait behind them.
    pub fn has_room(&self, handshakes: usize) -> bool {
        let usually_slow = self.aged * YOUNG_MILLISECONDS as f32 / AVERAGE_MILLISECONDS as f32;
        let young = self.counts.iter().sum::<usize>();
        handshakes < self.limit && young + handshakes < self.limit + usually_slow as usize
    }

    pub fn add(&mut self) {
        *self.count(self.newest) += 1;
    }

    pub fn remove(&mut self, started: Instant) {
        let tick = self.tick(started);
        if tick + YOUNG_MILLISECONDS > self.newest {
            *self.count(tick) -= 1;
        }
    }

    pub fn next_advance(&self) -> Instant {
        self.origin + Duration::from_millis(self.newest + 1)
    }

    fn count(&mut self, tick: u64) -> &mut usize {
        &mut self.counts[(tick % YOUNG_MILLISECONDS) as usize]
    }

    fn tick(&self, at: Instant) -> u64 {
        at.duration_since(self.origin).as_millis() as u64
    }
}
