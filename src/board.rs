//! The notice board in shared memory, where sessions, workers and the launcher meet.
//!
//! It holds only hints. A worker starts with a full sweep, so losing the board loses nothing.

mod inbox;
mod roster;

pub use inbox::{News, Scope};
pub use roster::{Departure, Roster, SEATS};

use crate::id::EndpointKey;
use crate::postgres::datum::Time;
use crate::postgres::shared::{Latch, Shared};
use crate::postgres::{Oid, background};
use bytemuck::Zeroable;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::time::{Duration, SystemTime};

#[derive(Zeroable)]
struct Counters {
    last_unique_time: AtomicI64,
    unflushed_commits_begun: AtomicU64,
    unflushed_commits_ended: AtomicU64,
    unconfirmed_wal: AtomicU64,
    contended: AtomicBool,
    changes: [AtomicU64; SEATS],
}

static BOARD: Shared<Roster, Counters> = Shared::new();

pub fn reserve() {
    BOARD.reserve();
}

/// False when the library was not preloaded. Then sessions' notes go nowhere.
pub fn exists() -> bool {
    BOARD.atomics().is_some()
}

fn counters() -> &'static Counters {
    static WITHOUT_PRELOAD: std::sync::LazyLock<Counters> = std::sync::LazyLock::new(Counters::zeroed);
    BOARD.atomics().unwrap_or_else(|| &WITHOUT_PRELOAD)
}

pub fn roster<T>(work: impl FnOnce(&mut Roster) -> T) -> T {
    BOARD.locked(work).expect("the library is preloaded")
}

/// The clock, moved on as needed to be later than on every earlier call in the cluster. It orders
/// events without a sequence, which would change the application's `lastval()`.
pub fn unique_time() -> Time {
    let Time(clock) = SystemTime::now().into();
    let next = |last: i64| clock.max(last + 1);
    Time(next(counters().last_unique_time.update(Relaxed, Relaxed, next)))
}

/// Never earlier than a time that `unique_time` gave, even if the clock was set back.
pub fn now() -> Time {
    Time::from(SystemTime::now()).max(Time(counters().last_unique_time.load(Relaxed)))
}

/// Tells the database's worker what has become visible, or asks the launcher for a worker.
pub fn post(database: Oid, floors: impl IntoIterator<Item = (EndpointKey, Time)>, scope: Scope) {
    let latch = BOARD.locked(|roster| {
        let Some(index) = roster.seat_of(database) else { return roster.ask_for_worker(database) };
        let seat = &mut roster.seats[index];
        let posted = seat.inbox.post(floors, scope);
        if posted.has_changes {
            counters().changes[index].fetch_add(1, SeqCst);
        }
        if posted.needs_waking { seat.latch } else { Latch::default() }
    });
    latch.unwrap_or_default().set();
}

pub fn begin_unflushed_commit() {
    counters().unflushed_commits_begun.fetch_add(1, SeqCst);
}

pub fn end_unflushed_commit() {
    counters().unflushed_commits_ended.fetch_add(1, SeqCst);
}

/// How many commits with `synchronous_commit = off` have ended, and how many have begun.
pub fn unflushed_commits() -> (u64, u64) {
    (counters().unflushed_commits_ended.load(SeqCst), counters().unflushed_commits_begun.load(SeqCst))
}

/// How far a synchronous standby must have got before anything is sent. See `outbox::standby`.
pub fn unconfirmed_wal() -> &'static AtomicU64 {
    &counters().unconfirmed_wal
}

/// Whether no worker can be started, and what the database's worker is failing at.
pub fn status(database: Oid) -> (bool, Option<String>) {
    BOARD.locked(|roster| (roster.starved, roster.trouble(database))).unwrap_or_default()
}

/// Whether a database is waiting for a worker process.
pub fn is_contended() -> bool {
    counters().contended.load(Relaxed)
}

pub fn set_contended(contended: bool) {
    if !counters().contended.swap(contended, Relaxed) && contended {
        roster(|roster| roster.seats.iter().for_each(|seat| seat.latch.set()));
    }
}

/// A worker's place on the board.
#[derive(Clone, Copy)]
pub struct Seat {
    index: usize,
    pub database: Oid,
}

impl Seat {
    /// `None` if the launcher that gave out the ticket is gone and the seat was cleared.
    pub fn take(ticket: u64) -> Option<Self> {
        background::on_exit(|| roster(|roster| roster.vacate(Latch::own())));
        roster(|roster| roster.occupy(ticket, Latch::own())).map(|(index, database)| Self { index, database })
    }

    pub fn changes(self) -> &'static AtomicU64 {
        &counters().changes[self.index]
    }

    pub fn take_news(self) -> News {
        roster(|roster| roster.seats[self.index].inbox.take(self.changes().load(SeqCst)))
    }

    /// Says whether we will poll for new rows or must be woken, and returns whether news waits.
    pub fn prepare_to_wait(self, will_poll: bool) -> bool {
        roster(|roster| {
            let inbox = &mut roster.seats[self.index].inbox;
            inbox.is_polled = will_poll;
            !inbox.is_empty()
        })
    }

    /// Spares committers from waking us for endpoints that cannot send anyway.
    pub fn park(self, endpoints: &[EndpointKey]) {
        if !endpoints.is_empty() {
            roster(|roster| roster.seats[self.index].inbox.park(endpoints));
        }
    }

    pub fn unpark_all(self) {
        roster(|roster| roster.seats[self.index].inbox.unpark_all());
    }

    pub fn leave(self, next_visit: Option<Duration>) {
        roster(|roster| roster.seats[self.index].announce_departure(next_visit));
    }
}
