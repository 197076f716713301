//! Queues scheduled events when their time comes, in small steps between the worker's other duties.

use super::session::Session;
use crate::outbox::schedule::{self, Place};
use crate::postgres::datum::Time;
use std::time::{Duration, Instant, SystemTime};

const AFTER_LOCK: Duration = Duration::from_millis(200);

pub struct Schedule {
    /// No waiting event is before this, but those that `locked` leads to. `None` when there is none.
    next: Option<Place>,
    /// The first event that another transaction had locked, and when to try it again.
    locked: Option<(Place, Instant)>,
    rests_until: Instant,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        Self { next: Some(Place::from(Time(0))), locked: None, rests_until: now }
    }

    /// A commit has scheduled an event at or after this time.
    pub fn lower(&mut self, time: Time) {
        self.go_back(Place::from(time.max(Time(0))));
    }

    pub fn time_to_next_step(&self) -> Option<Duration> {
        let now = Instant::now();
        let due = self.next.map(|next| Time::from(SystemTime::now()).until(next.send_at));
        let wait = due.into_iter().chain(self.locked.map(|(_, at)| at - now)).min()?;
        Some(wait.max(self.rests_until - now))
    }

    pub fn keep_up(&mut self, session: &mut Session) {
        let started = Instant::now();
        if self.time_to_next_step() != Some(Duration::ZERO) {
            return;
        }
        if let Some((place, _)) = self.locked.take_if(|(_, at)| *at <= started) {
            self.go_back(place);
        }
        let Some(step) = self.next.and_then(|next| session.transaction(|| Ok(schedule::release(next)))) else { return };
        let first_locked = step.first_locked.into_iter().chain(self.locked.map(|(place, _)| place)).min();
        self.locked = first_locked.map(|place| (place, Instant::now() + AFTER_LOCK));
        self.next = step.next;
        self.rests_until = Instant::now() + started.elapsed() / 2;
    }

    fn go_back(&mut self, place: Place) {
        self.next = Some(self.next.map_or(place, |next| next.min(place)));
    }
}
