//! Runs retention in small steps between the worker's other duties.

use super::session::Session;
use crate::postgres::background;
use std::time::{Duration, Instant};

const ROWS_PER_STEP: i32 = 500;
const RECORDED_PER_STEP: usize = ROWS_PER_STEP as usize * 9 / 10;
/// A burst of up to this many deliveries goes before retention, which catches up afterwards.
const MAX_OWED: usize = 250_000;
const BUSY_LASTS: Duration = Duration::from_millis(100);
/// The first deliveries go before the first pass.
const FIRST_PASS: Duration = Duration::from_millis(100);
const PASS_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
const VISIT_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// Each pass crosses the dead rows that an old snapshot keeps, in one step during which nothing is read.
/// After a step this long, the next pass waits so many times longer that few deliveries meet one.
const STALL: Duration = Duration::from_millis(25);
const REST_PER_STALL: u32 = 300;

pub struct Retention {
    pub next_step: Instant,
    earliest_pass: Instant,
    /// Where the pass stands, in a form that only the SQL function reads. `None` between passes.
    progress: Option<String>,
    /// The shortest time that anything is kept for. Known once a pass has finished.
    shortest_keep: Option<Duration>,
    /// How many more deliveries this pass has seen recorded than its steps make up for.
    owed: usize,
    /// Until then, sending is at full speed and steps are rarer.
    busy_until: Instant,
}

impl Retention {
    pub fn new(now: Instant) -> Self {
        Self {
            earliest_pass: now,
            next_step: now + FIRST_PASS,
            progress: None,
            shortest_keep: None,
            owed: 0,
            busy_until: now,
        }
    }

    /// The times to keep may have changed.
    pub fn restart(&mut self) {
        let fresh = Self::new(Instant::now());
        let next_step = fresh.next_step.max(self.earliest_pass);
        *self = Self { next_step, earliest_pass: self.earliest_pass, ..fresh };
    }

    pub fn has_finished_a_pass(&self) -> bool {
        self.shortest_keep.is_some() && self.progress.is_none()
    }

    pub fn time_to_next_visit(&self) -> Duration {
        let shortest_keep = self.shortest_keep.filter(|_| self.progress.is_none());
        shortest_keep.map_or(Duration::ZERO, |keep| keep.clamp(SHORTEST_INTERVAL, VISIT_INTERVAL))
    }

    /// Leaves an unfinished pass for the next worker.
    pub fn hand_over(&self, session: &mut Session) {
        if let Some(progress) = &self.progress {
            session.transaction(|| {
                query!("retention_hand_over").run(&[progress]);
                Ok(())
            });
        }
    }

    /// Besides its timed steps, a pass that has fallen behind takes enough to remove a little more than was `recorded`.
    pub fn keep_up(&mut self, session: &mut Session, recorded: usize, is_leaving_soon: bool) {
        self.owed = if self.progress.is_some() { self.owed + recorded } else { 0 };
        if recorded > RECORDED_PER_STEP {
            self.busy_until = Instant::now() + BUSY_LASTS;
        }
        if self.next_step <= Instant::now() {
            self.step(session);
        }
        // The next worker would not know what this one owes, so one that must leave adds nothing to it.
        let limit = if is_leaving_soon { self.owed.saturating_sub(recorded).max(RECORDED_PER_STEP) } else { MAX_OWED };
        while self.progress.is_some() && self.owed > limit {
            self.step(session);
        }
    }

    fn step(&mut self, session: &mut Session) {
        let (started, used) = (Instant::now(), background::processor_time());
        self.owed = self.owed.saturating_sub(RECORDED_PER_STEP);
        let step = || {
            Ok(query!("retention_step")
                .rows(&[&self.progress, &ROWS_PER_STEP], |row| (row.next(), row.next::<Option<f64>>()))
                .pop())
        };
        let Some((progress, shortest_keep)) = session.transaction(step).flatten() else {
            (self.next_step, self.owed) = (Instant::now() + SHORTEST_INTERVAL, 0);
            return;
        };
        self.progress = progress;
        self.shortest_keep = shortest_keep.map(Duration::from_secs_f64).or(self.shortest_keep);
        let cost = background::processor_time() - used;
        if cost > STALL {
            self.earliest_pass = self.earliest_pass.max(started + (cost * REST_PER_STALL).min(VISIT_INTERVAL));
        }
        let rest = match self.shortest_keep {
            Some(keep) if self.progress.is_none() => {
                keep.clamp(SHORTEST_INTERVAL, PASS_INTERVAL).max(self.earliest_pass - Instant::now())
            }
            _ if started < self.busy_until => started.elapsed() * 15,
            _ => started.elapsed() * 3,
        };
        self.next_step = Instant::now() + rest;
    }
}
