//! What an outcome does to the queue, the history and the attempts.

use super::Entry;
use crate::delivery::planner::Role;
use crate::delivery::profile::Verdict;
use crate::id::Id;
use crate::postgres::datum::{Ctid, SqlType, Time, ToSql};
use crate::postgres::inserter::Inserter;
use crate::postgres::spi::{Parameters, Query};
use rustc_hash::{FxHashMap, FxHashSet};

thread_local! {
    static HISTORY: Inserter = const { Inserter::new(c"history", &[c"created_at", c"finished_at", c"attempted_at", c"endpoint", c"revision", c"duration_ms", c"http_status", c"attempts", c"livemode", c"envelope", c"state", c"id", c"event_id", c"replay_of", c"error", c"excerpt"]) };
}

/// What a queue row held when it was deleted.
struct Removed {
    at: Time,
    attempts: i16,
    replay_of: Option<Id>,
}

pub fn write(mut entries: Vec<&Entry>) {
    // In order, rows are appended to the indexes' last pages without a search from the root.
    entries.sort_by_key(|entry| &entry.row.id);
    let halved = entries.extract_if(.., |entry| entry.role == Role::Halved).map(|entry| &entry.row);
    let (ids, sizes): (Vec<_>, Vec<_>) =
        halved.filter_map(|row| Some((row.id, i32::from(row.halved_to?.get())))).unzip();
    if !ids.is_empty() {
        query!("halve").run(&[&ids, &sizes]);
    }
    let (ended, retried): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.final_state().is_some());
    let mut late = finish(ended);
    late.extend(apply(query!("reschedule", until_updated: "0.1.0/reschedule"), retried));
    // Someone else ended these while they were in flight, and has written their final state.
    late.retain(|entry| entry.attempt.is_some());
    apply(query!("late_attempts"), late);
}

/// Moves the rows to the history, and returns the entries whose rows are gone. A row is looked for where it was read,
/// and only then in the index.
fn finish(entries: Vec<&Entry>) -> Vec<&Entry> {
    let mut missed = move_to_history(entries, |entry| Some(Ctid(entry.row.ctid)));
    if missed.is_empty() {
        return missed;
    }
    let ids = column(&missed, Entry::id);
    let places =
        FxHashMap::<Id, Ctid>::from_iter(query!("find_queue_rows").rows(&[&ids], |row| (row.next(), row.next())));
    // Rows in different partitions can share a place, and a statement takes only one of them.
    loop {
        let count = missed.len();
        missed = move_to_history(missed, |entry| places.get(&entry.id()).copied());
        if missed.len() == count {
            return missed;
        }
    }
}

/// Returns the entries whose rows are not in their places.
fn move_to_history(entries: Vec<&Entry>, place: impl Fn(&Entry) -> Option<Ctid>) -> Vec<&Entry> {
    let mut wanted = Vec::from_iter(entries.iter().enumerate().filter_map(|(at, entry)| Some((place(entry)?, at))));
    if wanted.is_empty() {
        return entries;
    }
    wanted.sort_unstable();
    let (places, endpoints, times): (Vec<_>, Vec<_>, Vec<_>) =
        wanted.iter().map(|&(place, at)| (place, entries[at].row.endpoint, Time(entries[at].row.created_at))).collect();
    let mut removed = Vec::from_iter(entries.iter().map(|_| None));
    query!("finish").rows(&[&places, &endpoints, &times], |row| {
        let (_, at) = wanted[row.next::<i32>() as usize - 1];
        removed[at] = Some(Removed { at: row.next(), attempts: row.next(), replay_of: row.next() });
    });
    let found = entries.iter().zip(&removed).filter_map(|(entry, removed)| Some((*entry, removed.as_ref()?)));
    HISTORY.with(|history| history.insert_all(|add| found.for_each(|(entry, removed)| entry.finished(removed, add))));
    entries.into_iter().zip(removed).filter_map(|(entry, removed)| removed.is_none().then_some(entry)).collect()
}

/// Runs a statement over the entries, and returns those whose ids it did not return.
fn apply<'a>(statement: &Query, mut entries: Vec<&'a Entry>) -> Vec<&'a Entry> {
    if entries.is_empty() {
        return entries;
    }
    let applied = statement.rows(
        &[
            &column(&entries, Entry::id),
            &column(&entries, Entry::final_state),
            &column(&entries, |entry| entry.next_due),
            &column(&entries, Entry::attempted_at),
            &column(&entries, Entry::duration_ms),
            &column(&entries, Entry::http_status),
            &column(&entries, |entry| entry.error.as_deref()),
            &column(&entries, Entry::excerpt),
            &column(&entries, Entry::is_excused),
        ],
        |row| row.next::<Id>(),
    );
    let applied = FxHashSet::from_iter(applied);
    entries.retain(|entry| !applied.contains(&entry.id()));
    entries
}

fn column<'a, T: SqlType + ToSql>(entries: &[&'a Entry], field: impl Fn(&'a Entry) -> T) -> Vec<T> {
    entries.iter().map(|entry| field(entry)).collect()
}

impl Entry {
    /// Gives `add` its row of the history. The revision is the one that was sent, even if `apply_to_pending` came since.
    fn finished(&self, removed: &Removed, add: &mut dyn FnMut(Parameters)) {
        let (row, attempts, livemode) = (&self.row, removed.attempts + i16::from(self.attempt.is_some()), true);
        add(&[
            &Time(row.created_at),
            &removed.at,
            &self.attempted_at(),
            &row.endpoint,
            &row.revision,
            &self.duration_ms(),
            &self.http_status(),
            &attempts,
            &livemode,
            &row.envelope,
            &self.final_state(),
            &row.id,
            &row.event_id,
            &removed.replay_of,
            &self.error.as_deref(),
            &self.excerpt(),
        ]);
    }

    fn final_state(&self) -> Option<&'static str> {
        match self.verdict {
            Verdict::Success => Some("success"),
            Verdict::Failed => Some("failed"),
            Verdict::Dead => Some("dead"),
            Verdict::RetryAfter(_) => None,
        }
    }

    fn attempted_at(&self) -> Option<Time> {
        self.attempt.as_ref().map(|attempt| attempt.started.into())
    }

    fn duration_ms(&self) -> Option<i32> {
        self.attempt.as_ref().map(|attempt| attempt.duration.as_millis() as i32)
    }

    fn http_status(&self) -> Option<i16> {
        self.attempt.as_ref()?.status().map(|status| status as i16)
    }

    fn excerpt(&self) -> Option<&str> {
        self.attempt.as_ref()?.excerpt.as_deref()
    }
}
