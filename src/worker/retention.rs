//! Runs retention in small steps between the worker's other duties.

use super::session::Session;
use std::time::{Duration, Instant};

const ROWS_PER_STEP: i32 = 500;
const RECORDED_PER_STEP: usize = ROWS_PER_STEP as usize * 9 / 10;
/// The first deliveries go before the first pass.
const FIRST_PASS: Duration = Duration::from_millis(100);
const PASS_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
const VISIT_INTERVAL: Duration = Duration::from_secs(60 * 60);

pub struct Retention {
    pub next_step: Instant,
    /// Where the pass stands, in a form that only the SQL function reads. `None` between passes.
    progress: Option<String>,
    /// The shortest time that anything is kept for. Known once a pass has finished.
    shortest_keep: Option<Duration>,
    recorded_since_step: usize,
}

impl Retention {
    pub fn new(now: Instant) -> Self {
        Self { next_step: now + FIRST_PASS, progress: None, shortest_keep: None, recorded_since_step: 0 }
    }

    /// The times to keep may have changed.
    pub fn restart(&mut self) {
        *self = Self::new(Instant::now());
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

    /// Besides its timed steps, a pass takes enough to remove a little more than was `recorded`.
    pub fn keep_up(&mut self, session: &mut Session, recorded: usize) {
        self.recorded_since_step = if self.progress.is_some() { self.recorded_since_step + recorded } else { 0 };
        if self.next_step <= Instant::now() {
            self.step(session);
        }
        while self.progress.is_some() && self.recorded_since_step >= RECORDED_PER_STEP {
            self.step(session);
        }
    }

    fn step(&mut self, session: &mut Session) {
        let started = Instant::now();
        self.recorded_since_step = self.recorded_since_step.saturating_sub(RECORDED_PER_STEP);
        let step = || {
            Ok(query!("retention_step")
                .rows(&[&self.progress, &ROWS_PER_STEP], |row| (row.next(), row.next::<Option<f64>>()))
                .pop())
        };
        let Some((progress, shortest_keep)) = session.transaction(step).flatten() else {
            (self.next_step, self.recorded_since_step) = (Instant::now() + SHORTEST_INTERVAL, 0);
            return;
        };
        self.progress = progress;
        self.shortest_keep = shortest_keep.map(Duration::from_secs_f64).or(self.shortest_keep);
        let rest = match self.shortest_keep {
            Some(keep) if self.progress.is_none() => keep.clamp(SHORTEST_INTERVAL, PASS_INTERVAL),
            _ => started.elapsed() * 3,
        };
        self.next_step = Instant::now() + rest;
    }
}
