//! Several rows in one request. A batch is made as it starts, from the jobs that are ready.

use super::{Job, Micros, Row};
use crate::id::Id;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Only a single event makes a larger body.
pub const MAX_BYTES: usize = 1 << 20;
/// The most that an envelope and its comma add to an event's data.
pub const ENVELOPE_BYTES: usize = 512;
/// While a part batch waits, new commits have its rows counted again this often.
const RECOUNT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub struct Batching {
    pub size: u16,
    /// How long a part batch waits to be filled.
    pub wait: Duration,
}

pub struct Batches {
    pub batching: Batching,
    /// A part batch waits in the table, where it takes no memory: when it was counted, and when to read it again.
    pub gathering: Option<(Instant, Instant)>,
    /// The rows of batches that were rejected, with the size to try next.
    pub halved: FxHashMap<Id, u16>,
}

impl Batching {
    pub const NONE: Self = Self { size: 1, wait: Duration::ZERO };
}

impl Batches {
    pub fn new(batching: Batching) -> Self {
        Self { batching, gathering: None, halved: FxHashMap::default() }
    }

    pub fn note_commit(&mut self) {
        self.gathering = self.gathering.map(|(counted, until)| (counted, until.min(counted + RECOUNT)));
    }

    pub fn halve(&mut self, row: Id, rejected_size: u16) {
        self.halved.insert(row, rejected_size.div_ceil(2));
        self.gathering = None;
    }

    pub fn size_for(&self, row: &Id) -> u16 {
        self.halved.get(row).copied().unwrap_or(self.batching.size)
    }

    /// How many of these rows, which are all that are due, may be taken now.
    pub fn ripe_count(&mut self, rows: &[&Row], queue_time: Micros, now: Instant) -> usize {
        let Batching { size, wait } = self.batching;
        let (full, part) = rows.split_at(rows.len() - rows.len() % size as usize);
        let ripe_at = part.iter().map(|row| row.created_at + wait.as_micros() as Micros).min().unwrap_or(queue_time);
        let is_ripe = ripe_at <= queue_time
            || part.iter().any(|row| row.delays_used > 0 || self.halved.contains_key(&row.id))
            || part.iter().map(|row| bytes(row)).sum::<usize>() >= MAX_BYTES;
        if !is_ripe && full.is_empty() {
            self.gathering = Some((now, now + Duration::from_micros((ripe_at - queue_time) as u64).min(wait)));
        }
        if is_ripe { usize::MAX } else { full.len() }
    }
}

fn bytes(row: &Row) -> usize {
    row.size as usize + ENVELOPE_BYTES
}

/// Takes the jobs that go in one request with `first`.
pub fn take_companions<P>(first: &Job<P>, ready: &mut VecDeque<Job<P>>) -> Vec<Job<P>> {
    let mut total = bytes(&first.row);
    let fits = |job: &&Job<P>| {
        total += bytes(&job.row);
        (job.row.revision, job.batch_size) == (first.row.revision, first.batch_size) && total <= MAX_BYTES
    };
    let count = ready.iter().take(first.batch_size as usize - 1).take_while(fits).count();
    ready.drain(..count).collect()
}
