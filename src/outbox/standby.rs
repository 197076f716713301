//! Keeps back events that a failover to the synchronous standby would undo.
//!
//! A commit that waits for the standby is invisible meanwhile, so the worker cannot send it early. But a
//! cancellation or a restart ends the wait, and the commit then shows with no copy anywhere else.
//! Its session can say so only afterwards, so it raises a flag first, and the worker waits for that to fall.

use crate::board;
use crate::postgres::wal;
use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// The values of `board::unconfirmed_wal` that are no position.
const SERVER_JUST_STARTED: u64 = 0;
const NOTHING: u64 = 1;

/// A flag falls within microseconds of its commit showing, unless the process is kept from running.
const FLAG_PATIENCE: Duration = Duration::from_millis(20);
const FLAG_POLL: Duration = Duration::from_micros(50);

thread_local! {
    static RAISED_FLAG: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Nothing tells which commits were waiting when the server stopped, so the standby must have them all.
pub fn note_server_start() {
    let position = if wal::has_synchronous_standby() { wal::flushed() } else { NOTHING };
    let _ = board::unconfirmed_wal().compare_exchange(SERVER_JUST_STARTED, position, SeqCst, SeqCst);
}

pub fn begin_commit() {
    if wal::commit_waits_for_standby() {
        let process = wal::own_process_number();
        board::committing()[process / 64].fetch_or(1 << (process % 64), SeqCst);
        RAISED_FLAG.set(Some(process));
    }
}

/// `unconfirmed` is where the commit lies, if the standby lacks it.
pub fn end_commit(unconfirmed: Option<u64>) {
    if let Some(position) = unconfirmed {
        board::unconfirmed_wal().fetch_max(position, SeqCst);
    }
    if let Some(process) = RAISED_FLAG.take() {
        board::committing()[process / 64].fetch_and(!(1 << (process % 64)), SeqCst);
    }
}

pub fn end_prepared_commit() {
    end_commit(RAISED_FLAG.get().and_then(|_| wal::prepared_commit_that_standby_lacks()));
}

/// Whether the standby has every commit that waited for it and has shown in this database so far.
pub fn has_all_that_shows() -> bool {
    let deadline = Instant::now() + FLAG_PATIENCE;
    for (index, flags) in board::committing()[..wal::process_count().div_ceil(64)].iter().enumerate() {
        let mut undecided = flags.load(SeqCst);
        while undecided != 0 {
            let bit = undecided.trailing_zeros() as usize;
            if !wal::commit_may_show(index * 64 + bit) {
                undecided &= !(1 << bit);
            } else if Instant::now() > deadline {
                return false;
            } else {
                std::thread::sleep(FLAG_POLL);
                undecided &= flags.load(SeqCst);
            }
        }
    }
    !is_behind()
}

pub fn is_behind() -> bool {
    let needed = board::unconfirmed_wal().load(SeqCst);
    needed > NOTHING && wal::has_synchronous_standby() && wal::flushed_by_standby() < needed
}
