//! Where the worker stands in one endpoint's queue, and when it should read on.

use super::lanes::Lanes;
use crate::delivery::budget::Share;
use crate::postgres::datum::Time;
use crate::targets::Readiness;
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

const MIN_DEPTH: usize = 16;
const MAX_DEPTH: usize = 4096;
/// One read aims to keep an endpoint busy for this long.
const READ_LASTS: Duration = Duration::from_millis(50);
const WAIT_FOR_MEMORY: Duration = Duration::from_millis(10);

pub struct Cursor {
    /// No row that we have yet to meet is due before this. `None` when there is no such row.
    pub next: Option<Time>,
    pub lanes: Lanes,
    pub memory: Share,
    /// By revision, as prepared with the secret of this time.
    pub targets: FxHashMap<i32, Readiness>,
    pub secret_updated_at: Option<Time>,
    /// How many rows to read at once.
    pub depth: usize,
    /// Held, or without its key: there is nothing to do until something changes.
    pub parked: bool,
    /// Disabled, paused or deleted: its rows are ended without waiting for their time.
    pub stopped: bool,
    /// The size of a payload that memory had no room for.
    pub needs_room: Option<usize>,
    /// The sender is running out of its jobs.
    pub hungry: bool,
    pub place: Option<Place>,
    last_full_read: Option<Instant>,
}

/// Its place among the endpoints that wait to be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Due,
    Later(Time),
}

impl Cursor {
    pub fn new(memory: Share) -> Self {
        Self {
            next: None,
            lanes: Lanes::default(),
            memory,
            targets: FxHashMap::default(),
            secret_updated_at: None,
            depth: MIN_DEPTH,
            parked: false,
            stopped: false,
            needs_room: None,
            hungry: true,
            place: None,
            last_full_read: None,
        }
    }

    /// The endpoint has changed, so whatever kept it from being read may be gone.
    pub fn reset(&mut self) {
        self.targets.clear();
        (self.parked, self.needs_room, self.hungry) = (false, None, true);
    }

    pub fn begin_read(&mut self) {
        (self.place, self.needs_room) = (None, None);
        if self.last_full_read.is_none_or(|read| read.elapsed() > READ_LASTS * 4) {
            self.depth = MIN_DEPTH.max(self.depth / 2);
        }
    }

    /// A read came back full. If the one before did too and is already used up, read more next time.
    pub fn note_full_read(&mut self) {
        let now = Instant::now();
        if self.last_full_read.replace(now).is_some_and(|read| now - read < READ_LASTS) {
            self.depth = MAX_DEPTH.min(self.depth * 2);
        }
    }

    pub fn wanted_place(&self, now: Time) -> Option<Place> {
        if !self.hungry || self.parked {
            return None;
        }
        let at = if self.lanes.stirred_count() > 0 { now } else { self.next? };
        Some(if self.needs_room.is_some_and(|size| !self.memory.has_room(size)) {
            Place::Later(now.after(WAIT_FOR_MEMORY))
        } else if at <= now || self.stopped {
            Place::Due
        } else {
            Place::Later(at)
        })
    }
}
