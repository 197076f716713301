//! One endpoint's waiting jobs, and how many of them it has shown that it can take at once.

use super::{LINES, Line};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

const FIRST_WINDOW: u32 = 4;
/// After a setback the window grows by one for this many successes, not for each.
const SUCCESSES_PER_RECOVERY_STEP: u32 = 8;
/// Starts may catch up by this much, since timers fire late.
const RATE_SLACK: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_concurrency: u32,
    /// The time between starts that the rate limit asks for, or zero.
    pub spacing: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Feedback {
    Succeeded,
    Overloaded,
    TimedOut,
    Other,
}

pub struct Endpoint<J> {
    pub ready: VecDeque<J>,
    pub in_line: [bool; LINES.len()],
    pub awaits_rate: bool,
    pub next_start: Instant,
    limits: Limits,
    low_water: Option<usize>,
    in_flight: u32,
    window: u32,
    /// Successes since the window last changed, while it recovers from a setback.
    recovery: Option<u32>,
    last: Option<Feedback>,
}

impl<J> Endpoint<J> {
    pub fn new(limits: Limits, now: Instant) -> Self {
        Self {
            ready: VecDeque::new(),
            in_line: Default::default(),
            awaits_rate: false,
            next_start: now,
            limits,
            low_water: None,
            in_flight: 0,
            window: FIRST_WINDOW,
            recovery: None,
            last: None,
        }
    }

    pub fn add(&mut self, limits: Limits, jobs: Vec<J>, low_water: usize, now: Instant) {
        if limits.spacing < self.limits.spacing {
            (self.next_start, self.awaits_rate) = (self.next_start.min(now + limits.spacing), false);
        }
        self.limits = limits;
        self.window = self.window.min(limits.max_concurrency);
        self.ready.extend(jobs);
        self.low_water = Some(low_water);
    }

    pub fn turns_hungry(&mut self) -> bool {
        self.low_water.take_if(|mark| self.ready.len() <= *mark).is_some()
    }

    pub fn has_startable_job(&self) -> bool {
        !self.ready.is_empty() && self.in_flight < self.window
    }

    pub(super) fn line(&self) -> Line {
        match self.last {
            None if self.in_flight == 0 => Line::Untried,
            Some(last) if last != Feedback::TimedOut && self.in_flight < FIRST_WINDOW => Line::Answering,
            _ => Line::Ordinary,
        }
    }

    pub fn start(&mut self, now: Instant) -> Option<J> {
        if !self.has_startable_job() || self.next_start > now {
            return None;
        }
        self.in_flight += 1;
        if !self.limits.spacing.is_zero() {
            let was_pressing = now.duration_since(self.next_start) <= RATE_SLACK;
            self.next_start = if was_pressing { self.next_start } else { now } + self.limits.spacing;
        }
        self.ready.pop_front()
    }

    pub fn finish(&mut self, feedback: Feedback) {
        self.in_flight -= 1;
        self.last = Some(feedback);
        match (feedback, self.recovery) {
            (Feedback::Other, _) => {}
            (Feedback::TimedOut, _) => (self.window, self.recovery) = (1, Some(0)),
            (Feedback::Overloaded, _) => (self.window, self.recovery) = ((self.window / 2).max(1), Some(0)),
            (Feedback::Succeeded, Some(count)) if count + 1 < SUCCESSES_PER_RECOVERY_STEP => {
                self.recovery = Some(count + 1)
            }
            (Feedback::Succeeded, recovery) => {
                self.window = (self.window + 1).min(self.limits.max_concurrency);
                self.recovery = recovery.map(|_| 0);
            }
        }
    }

    pub fn is_idle(&self, now: Instant) -> bool {
        self.ready.is_empty()
            && self.in_flight == 0
            && !self.in_line.contains(&true)
            && !self.awaits_rate
            && self.next_start <= now
    }
}
