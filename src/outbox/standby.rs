//! Keeps back events that a failover to the synchronous standby would undo.
//!
//! A commit that waits for the standby is invisible meanwhile, so the worker cannot send it early. But a
//! cancellation or a restart ends the wait, and the commit then shows with no copy anywhere else.

use crate::board;
use crate::postgres::wal;
use std::sync::atomic::Ordering::SeqCst;

/// The values of `board::unconfirmed_wal` that are no position.
const SERVER_JUST_STARTED: u64 = 0;
const NOTHING: u64 = 1;

/// Nothing tells which commits were waiting when the server stopped, so the standby must have them all.
pub fn note_server_start() {
    let position = if wal::has_synchronous_standby() { wal::flushed() } else { NOTHING };
    let _ = board::unconfirmed_wal().compare_exchange(SERVER_JUST_STARTED, position, SeqCst, SeqCst);
}

pub fn note_commit() {
    if let Some(position) = wal::commit_that_standby_lacks() {
        board::unconfirmed_wal().fetch_max(position, SeqCst);
    }
}

pub fn is_behind() -> bool {
    let needed = board::unconfirmed_wal().load(SeqCst);
    needed > NOTHING && wal::has_synchronous_standby() && wal::flushed_by_standby() < needed
}
