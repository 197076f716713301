//! Running work in a transaction, a subtransaction or a snapshot of its own.

use super::error::{Caught, Error, Result, code};
use pgrx::pg_sys;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Rises with each savepoint of a transaction.
pub type SavepointId = pg_sys::SubTransactionId;

/// Differs for each message from the client.
pub type StatementId = pg_sys::TimestampTz;

/// Commits `work`, or rolls it back and hands over its error.
pub fn run<T>(work: impl FnOnce() -> Result<T>) -> std::result::Result<T, Caught> {
    let committed = catch_unwind(AssertUnwindSafe(|| {
        // SAFETY: a background worker is between transactions here.
        unsafe {
            pg_sys::SetCurrentStatementStartTimestamp();
            pg_sys::StartTransactionCommand();
        }
        let value = with_snapshot(work)?;
        // SAFETY: this ends the transaction begun above.
        unsafe { pg_sys::CommitTransactionCommand() };
        Ok(value)
    }));
    let result = committed.unwrap_or_else(|panic| Err(Caught::new(&*panic)));
    // SAFETY: aborting is right in any state of a failed transaction, and releases all it held.
    unsafe {
        if result.is_err() {
            // Raising an error resets these counts, and a Rust panic must do the same.
            (pg_sys::InterruptHoldoffCount, pg_sys::QueryCancelHoldoffCount) = (0, 0);
            pg_sys::AbortCurrentTransaction();
        }
        // Without this, autovacuum never hears of the rows that we change.
        pg_sys::pgstat_report_stat(false);
    }
    result
}

/// Tries work that only reads, and gives up the locks that it took. The subtransaction gets no
/// transaction id, so other sessions never see it. A cancellation is not caught.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<std::result::Result<T, String>> {
    match in_savepoint(work, false) {
        Ok(value) => Ok(Ok(value)),
        Err(caught) => caught.interruption().map_or(Ok(Err(caught.message)), Err),
    }
}

/// Does work that only reads, and gives up the locks that it took. `None` if one of them was not free.
pub fn without_waiting<T>(work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    // Only a timeout reaches the locks that the parser and the planner take, and this is the shortest.
    let work = || super::guc::with(&[(c"lock_timeout", "1")], || work().unwrap_or_else(|error| error.raise()));
    unless_lock_wait(in_savepoint(work, false))
}

/// Does the work, or undoes it and returns false if it gave up waiting for a lock.
pub fn unless_blocked(work: impl FnOnce()) -> Result<bool> {
    Ok(unless_lock_wait(in_savepoint(work, true))?.is_some())
}

fn unless_lock_wait<T>(result: std::result::Result<T, Caught>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(caught) if caught.is_lock_wait() => Ok(None),
        Err(caught) => Err(caught.interruption().unwrap_or_else(|| Error::new(code::WRONG_STATE, caught.message))),
    }
}

fn in_savepoint<T>(work: impl FnOnce() -> T, keeps_work: bool) -> std::result::Result<T, Caught> {
    // SAFETY: this is how PL/pgSQL runs a block with an EXCEPTION clause.
    unsafe {
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = memory;
        let result = catch_unwind(AssertUnwindSafe(work)).map_err(|panic| Caught::new(&*panic));
        match keeps_work && result.is_ok() {
            true => pg_sys::ReleaseCurrentSubTransaction(),
            false => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, owner);
        result
    }
}

/// For the commit of a transaction that has written, and may have turned read-only since.
pub fn still_writing<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: only this thread uses the flag, and after an error the abort restores it.
    let was_read_only = unsafe { std::ptr::replace(&raw mut pg_sys::XactReadOnly, false) };
    let result = work();
    // SAFETY: as above.
    unsafe { pg_sys::XactReadOnly = was_read_only };
    result
}

/// Raises Postgres's own error where `command` may not write, as on a standby.
pub fn require_writable(command: &CStr) {
    // SAFETY: they only read the transaction's state.
    unsafe {
        pg_sys::PreventCommandIfReadOnly(command.as_ptr());
        pg_sys::PreventCommandIfParallelMode(command.as_ptr());
    }
}

/// After an error the abort pops the snapshot.
pub fn with_snapshot<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot()) };
    let result = work();
    // SAFETY: this pops the snapshot pushed above.
    unsafe { pg_sys::PopActiveSnapshot() };
    result
}

pub fn current_savepoint() -> SavepointId {
    // SAFETY: it only reads the transaction's state.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

/// What the transaction changes from now on has this id or a higher one.
pub fn next_command() -> pg_sys::CommandId {
    // SAFETY: we are in a transaction.
    unsafe {
        pg_sys::CommandCounterIncrement();
        pg_sys::GetCurrentCommandId(false)
    }
}

/// Makes what the transaction has changed visible to its own lookups and caches.
pub fn see_own_changes() {
    next_command();
}

pub fn current_statement() -> StatementId {
    // SAFETY: it only reads a global.
    unsafe { pg_sys::GetCurrentStatementStartTimestamp() }
}
