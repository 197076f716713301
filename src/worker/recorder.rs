//! Writes outcomes to the tables, around the rows that others have locked.

mod store;

use super::clock::Clock;
use super::reader::locked_among;
use super::session::Session;
use super::statistics::Statistics;
use crate::delivery::attempt::{Attempt, Outcome};
use crate::delivery::planner::{Micros, Role, Row};
use crate::delivery::profile::Verdict;
use crate::delivery::sender::Report;
use crate::id::{EndpointKey, Id};
use crate::postgres::datum::Time;
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::{Duration, Instant};

const RETRY_BLOCKED: Duration = Duration::from_millis(100);
/// With this many of an endpoint's rows behind someone's locks, no more of them are read.
const MAX_BLOCKED: usize = 64;
/// A fault of ours is over when it has not recurred for this long.
const FAULT_LASTS: Duration = Duration::from_secs(5);

pub struct Recorder {
    unwritten: Vec<Entry>,
    /// Outcomes whose rows another transaction has locked. They wait without holding up the rest.
    blocked: Vec<Entry>,
    /// Rows that were not sent because they are locked. They go back once they are free.
    locked: Vec<Row>,
    /// Rows that were not sent through a fault of ours. They go back at once.
    unsent: Vec<Row>,
    fault: Option<(String, Instant)>,
    /// Skipping locked rows means locking the others first, so it is done only after a lock wait.
    beware_of_locks: bool,
    statistics: Statistics,
    last_write: Instant,
    written: usize,
}

pub struct Entry {
    pub row: Row,
    pub verdict: Verdict,
    /// `None` if the delivery ended with no request, or its batch is halved.
    pub attempt: Option<Attempt>,
    pub error: Option<String>,
    pub role: Role,
    ended: Instant,
    next_due: Option<Time>,
}

impl Recorder {
    pub fn new(now: Instant) -> Self {
        Self {
            unwritten: Vec::new(),
            blocked: Vec::new(),
            locked: Vec::new(),
            unsent: Vec::new(),
            fault: None,
            beware_of_locks: false,
            statistics: Statistics::new(now),
            last_write: now,
            written: 0,
        }
    }

    /// False while the last batch has yet to be written.
    pub fn has_room(&self) -> bool {
        self.unwritten.is_empty()
    }

    pub fn add(&mut self, reports: Vec<(Row, Role, Report)>) {
        for (row, role, Report { outcome, profile, ended }) in reports {
            let (verdict, error, attempt) = match (outcome, &profile) {
                // The error's time tells the next worker when the rate limit allows more.
                (Outcome::Attempted(attempt), _) if role == Role::Halved => {
                    (Verdict::RetryAfter(Duration::ZERO), attempt.error, None)
                }
                (Outcome::Attempted(mut attempt), Some(profile)) => {
                    (profile.retry.judge(&attempt, row.delays_used as usize), attempt.error.take(), Some(attempt))
                }
                (Outcome::Refused(reason), _) => (Verdict::Failed, Some(reason), None),
                // The reader has put it off.
                (_, None) => {
                    self.locked.push(row);
                    continue;
                }
                (outcome, Some(_)) => {
                    let fault = match outcome {
                        Outcome::Postponed(fault) => fault,
                        _ => "the worker is out of file descriptors or memory".to_owned(),
                    };
                    self.fault = Some((fault, ended));
                    self.unsent.push(row);
                    continue;
                }
            };
            let entry = Entry { row, verdict, attempt, error, role, ended, next_due: None };
            self.statistics.count(&entry, profile.is_some_and(|profile| profile.retry.pauses));
            self.unwritten.push(entry);
        }
    }

    pub fn recent_fault(&self, now: Instant) -> Option<&str> {
        self.fault.as_ref().filter(|(_, at)| now < *at + FAULT_LASTS).map(|(fault, _)| fault.as_str())
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty() || self.statistics.next_write().is_some()
    }

    pub fn has_blocked_attempts(&self) -> bool {
        self.blocked.iter().any(|entry| entry.attempt.is_some())
    }

    /// Those whose backlog an open transaction is changing, as an uncommitted cancel does.
    pub fn blocked_endpoints(&self) -> FxHashSet<EndpointKey> {
        let mut counts = FxHashMap::<_, usize>::default();
        for row in self.blocked.iter().map(|entry| &entry.row).chain(&self.locked) {
            *counts.entry(row.endpoint).or_default() += 1;
        }
        counts.into_iter().filter(|(_, count)| *count >= MAX_BLOCKED).map(|(endpoint, _)| endpoint).collect()
    }

    /// When to write even if there is no new outcome.
    pub fn next_write(&self) -> Option<Instant> {
        let is_blocked = !(self.blocked.is_empty() && self.locked.is_empty());
        let retries =
            [(!self.has_room()).then_some(self.last_write), is_blocked.then(|| self.last_write + RETRY_BLOCKED)];
        retries.into_iter().flatten().chain(self.statistics.next_write()).min()
    }

    /// The worker is leaving, so nothing may be put off. It abandons its requests to the endpoints `cut_off`.
    pub fn hurry(&mut self, cut_off: &[EndpointKey]) {
        self.statistics.hurry(cut_off);
        self.beware_of_locks = true;
    }

    /// How many outcomes were written since the last call.
    pub fn take_count(&mut self) -> usize {
        std::mem::take(&mut self.written)
    }

    /// Returns the rows that are settled, each with its due time if it is still queued.
    pub fn write(&mut self, session: &mut Session, clock: &Clock) -> Vec<(Row, Option<Micros>)> {
        let mut settled: Vec<_> = self.unsent.drain(..).map(|row| (row, Some(row.due_at))).collect();
        let (now, queue_time) = (Instant::now(), clock.now());
        self.last_write = now;
        let (fresh, mut batch) = (self.unwritten.len(), std::mem::take(&mut self.unwritten));
        batch.append(&mut self.blocked);
        let counted = self.statistics.due(now);
        if batch.is_empty() && self.locked.is_empty() && counted.is_empty() {
            return settled;
        }
        for entry in &mut batch {
            if entry.role == Role::Halved {
                entry.next_due = Some(Time(entry.row.due_at));
            } else if let Verdict::RetryAfter(delay) = entry.verdict {
                // A delay counts from the end of the attempt that failed, whatever the wall clock has done since.
                entry.next_due = Some(Time(queue_time - (now - entry.ended).as_micros() as Micros).after(delay));
            }
        }
        let locked = session.transaction(|| {
            let suspects = batch.iter().map(|entry| &entry.row).filter(|_| self.beware_of_locks).chain(&self.locked);
            let locked = locked_among(suspects.map(|row| row.id).collect());
            store::write(batch.iter().filter(|entry| !locked.contains(&entry.id())).collect());
            self.statistics.write(&counted);
            Ok(locked)
        });
        let Some(locked) = locked else {
            (self.blocked, self.unwritten, self.beware_of_locks) = (batch.split_off(fresh), batch, true);
            return settled;
        };
        self.statistics.forget(&counted);
        self.blocked.extend(batch.extract_if(.., |entry| locked.contains(&entry.id())));
        self.beware_of_locks = !self.blocked.is_empty();
        self.written += batch.len();
        settled.extend(self.locked.extract_if(.., |row| !locked.contains(&row.id)).map(|row| (row, Some(row.due_at))));
        settled.extend(batch.iter().map(|entry| (entry.row, entry.next_due.map(|due| due.0))));
        settled
    }
}

impl Entry {
    fn id(&self) -> Id {
        self.row.id
    }

    pub fn is_excused(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.is_excused)
    }
}
