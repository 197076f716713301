//! The deliveries that are on their way back through the worker after an excused attempt.
//! Each excuse holds once between two attempts that count, so no receiver can make us loop.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// A delivery that has not come back by then was cancelled, or waits behind a great backlog.
const MAX_AGE: Duration = Duration::from_secs(60 * 60);
const MAX_DELIVERIES: usize = 64 * 1024;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Used {
    pub connection: bool,
    pub token: bool,
}

#[derive(Default)]
pub struct Excuses(Mutex<HashMap<Box<str>, (Used, Instant)>>);

impl Excuses {
    pub fn used_by(&self, delivery: &str) -> Used {
        self.0.lock().get(delivery).map(|(used, _)| *used).unwrap_or_default()
    }

    /// Takes the excuses used before an attempt and with it, and says whether it is excused.
    pub fn settle(&self, delivery: &str, before: Used, now: Used) -> bool {
        if now == Used::default() {
            return false;
        }
        let mut deliveries = self.0.lock();
        let is_excused = now != before && deliveries.len() < MAX_DELIVERIES;
        if is_excused {
            deliveries.insert(delivery.into(), (now, Instant::now()));
        } else {
            deliveries.remove(delivery);
        }
        is_excused
    }

    pub fn forget_expired(&self) {
        let now = Instant::now();
        self.0.lock().retain(|_, (_, since)| now - *since < MAX_AGE);
    }
}
