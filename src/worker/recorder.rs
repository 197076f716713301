//! Writes outcomes to the tables, in batches.

use super::job::{Queued, Receipt};
use super::session::Session;
use super::tally::Tallies;
use crate::delivery::attempt::{Attempt, Outcome};
use crate::delivery::profile::Verdict;
use crate::id::{EndpointKey, Id};
use crate::postgres::datum::{SqlType, Time, ToSql};
use crate::postgres::inserter::Inserter;
use crate::postgres::spi::{Query, Tuples};
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::{Duration, Instant};

/// Each write costs a flush to disk, so under load outcomes gather for this long.
const GATHER: Duration = Duration::from_millis(20);
const MAX_BATCH: usize = 4096;
/// With this many outcomes unwritten, no more deliveries are read.
const MAX_UNWRITTEN: usize = 4 * MAX_BATCH;
/// With this many of an endpoint's outcomes behind someone's locks, no more of its deliveries are read.
const MAX_BLOCKED: usize = 64;

thread_local! {
    static HISTORY: Inserter = const { Inserter::new(c"history", &[c"created_at", c"finished_at", c"attempted_at", c"endpoint", c"revision", c"duration_ms", c"http_status", c"attempts", c"livemode", c"envelope", c"state", c"id", c"event_id", c"replay_of", c"error", c"excerpt"]) };
}

pub struct Recorder {
    unwritten: Vec<Entry>,
    /// Outcomes whose rows another transaction has locked. They wait without holding up the rest.
    blocked: Vec<Entry>,
    /// Deliveries that were not sent and go back as they are.
    deferred: Vec<Queued>,
    /// Skipping locked rows means locking the others first, so it is done only after a lock wait.
    beware_of_locks: bool,
    tallies: Tallies,
    last_write: Instant,
    written: usize,
}

pub struct Entry {
    pub receipt: Receipt,
    pub verdict: Verdict,
    /// `None` if the delivery ended with no request.
    pub attempt: Option<Attempt>,
    pub error: Option<String>,
}

impl Recorder {
    pub fn new(now: Instant) -> Self {
        Self {
            unwritten: Vec::new(),
            blocked: Vec::new(),
            deferred: Vec::new(),
            beware_of_locks: false,
            tallies: Tallies::new(now),
            last_write: now - GATHER,
            written: 0,
        }
    }

    pub fn add(&mut self, outcomes: Vec<(Receipt, Outcome)>) {
        for (receipt, outcome) in outcomes {
            let entry = match (outcome, &receipt.profile) {
                (Outcome::Attempted(mut attempt), Some(profile)) => {
                    let verdict = profile.retry.judge(&attempt, receipt.queued.attempts as usize);
                    Entry { receipt, verdict, error: attempt.error.take(), attempt: Some(attempt) }
                }
                (Outcome::Refused(reason), _) => {
                    Entry { receipt, verdict: Verdict::Failed, attempt: None, error: Some(reason) }
                }
                _ => {
                    self.deferred.push(receipt.queued);
                    continue;
                }
            };
            self.tallies.count(&entry);
            self.unwritten.push(entry);
        }
    }

    pub fn is_overloaded(&self) -> bool {
        self.unwritten.len() >= MAX_UNWRITTEN
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Those whose backlog an open transaction is changing, as an uncommitted cancel does.
    pub fn blocked_endpoints(&self) -> FxHashSet<EndpointKey> {
        let mut counts = FxHashMap::<_, usize>::default();
        self.blocked.iter().for_each(|entry| *counts.entry(entry.receipt.queued.endpoint).or_default() += 1);
        counts.into_iter().filter(|(_, count)| *count >= MAX_BLOCKED).map(|(endpoint, _)| endpoint).collect()
    }

    /// `uncollected` outcomes are still with the sender.
    pub fn next_write(&self, uncollected: usize, are_awaited: bool) -> Option<Instant> {
        match self.unwritten.len() + uncollected {
            0 if self.blocked.is_empty() => self.tallies.next_write(),
            0 => Some(self.last_write + GATHER * 5),
            count if are_awaited || count >= MAX_BATCH => Some(self.last_write),
            _ => Some(self.last_write + GATHER),
        }
    }

    /// The worker is leaving, so nothing may be put off.
    pub fn hurry(&mut self) {
        self.tallies.hurry();
        self.beware_of_locks = true;
    }

    /// How many outcomes were written since the last call.
    pub fn take_count(&mut self) -> usize {
        std::mem::take(&mut self.written)
    }

    /// Returns the deliveries that are settled, each with its due time if it is still queued.
    pub fn write(&mut self, session: &mut Session) -> Vec<(Queued, Option<Time>)> {
        let mut settled: Vec<_> = self.deferred.drain(..).map(|row| (row, Some(row.due_at))).collect();
        self.last_write = Instant::now();
        let mut batch: Vec<_> = self.unwritten.drain(..self.unwritten.len().min(MAX_BATCH)).collect();
        let fresh = batch.len();
        batch.append(&mut self.blocked);
        let tallies = self.tallies.due();
        if batch.is_empty() && tallies.is_empty() {
            return settled;
        }
        let locked = session.transaction(|| {
            let locked = if self.beware_of_locks { lock_what_is_free(&batch) } else { FxHashSet::default() };
            write_entries(batch.iter().filter(|entry| !locked.contains(&entry.id())).collect());
            self.tallies.write(&tallies);
            Ok(locked)
        });
        self.beware_of_locks = locked.as_ref().is_none_or(|locked| !locked.is_empty());
        let Some(locked) = locked else {
            self.blocked = batch.split_off(fresh);
            self.unwritten.splice(..0, batch);
            return settled;
        };
        self.tallies.forget(&tallies);
        self.blocked.extend(batch.extract_if(.., |entry| locked.contains(&entry.id())));
        self.written += batch.len();
        settled.extend(batch.iter().map(|entry| (entry.receipt.queued, entry.next_due())));
        settled
    }
}

impl Entry {
    fn id(&self) -> Id {
        self.receipt.queued.id
    }

    /// A delay counts from the end of the attempt that failed.
    fn next_due(&self) -> Option<Time> {
        let (Verdict::RetryAfter(delay), Some(attempt)) = (self.verdict, &self.attempt) else { return None };
        Some(Time::from(attempt.started).after(attempt.duration + delay))
    }

    fn final_state(&self) -> Option<&'static str> {
        match self.verdict {
            Verdict::Success => Some("success"),
            Verdict::Failed => Some("failed"),
            Verdict::Dead => Some("dead"),
            Verdict::RetryAfter(_) => None,
        }
    }
}

/// Returns the rows that someone else has locked.
fn lock_what_is_free(entries: &[Entry]) -> FxHashSet<Id> {
    let ids: Vec<_> = entries.iter().map(Entry::id).collect();
    query!("lock_queue_rows").rows(&[&ids], |row| row.next()).into_iter().collect()
}

fn write_entries(mut entries: Vec<&Entry>) {
    // In order, rows are appended to the indexes' last pages without a search from the root.
    entries.sort_unstable_by_key(|entry| &entry.receipt.queued.id);
    let (ended, retried): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.final_state().is_some());
    let mut late = apply(query!("finish"), ended, |rows| HISTORY.with(|history| history.insert_all(rows)));
    late.extend(apply(query!("reschedule"), retried, |_| ()));
    // Someone else ended these while they were in flight, and has written their final state.
    late.retain(|entry| entry.attempt.is_some());
    apply(query!("late_attempts"), late, |_| ());
}

/// Runs a statement over the entries, and returns those whose ids it did not return.
fn apply<'a>(statement: &Query, mut entries: Vec<&'a Entry>, use_rows: fn(Tuples)) -> Vec<&'a Entry> {
    fn column<'a, T: SqlType + ToSql>(entries: &[&'a Entry], field: impl Fn(&'a Entry) -> T) -> Vec<T> {
        entries.iter().map(|entry| field(entry)).collect()
    }
    if entries.is_empty() {
        return entries;
    }
    statement.result(
        &[
            &column(&entries, Entry::id),
            &column(&entries, Entry::final_state),
            &column(&entries, Entry::next_due),
            &column(&entries, |entry| entry.attempt.as_ref().map(|attempt| Time::from(attempt.started))),
            &column(&entries, |entry| entry.attempt.as_ref().map(|attempt| attempt.duration.as_millis() as i32)),
            &column(&entries, |entry| entry.attempt.as_ref()?.status().map(|status| status as i16)),
            &column(&entries, |entry| entry.error.as_deref()),
            &column(&entries, |entry| entry.attempt.as_ref()?.excerpt.as_deref()),
        ],
        |rows| {
            use_rows(rows);
            if rows.len() == entries.len() {
                return Vec::new();
            }
            let applied: FxHashSet<Id> = rows.map(|row| row.named(c"id")).into_iter().collect();
            entries.retain(|entry| !applied.contains(&entry.id()));
            entries
        },
    )
}
