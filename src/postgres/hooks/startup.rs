//! The moment at which a server is sure to start.

use crate::postgres::error::{Result, boundary};
use pgrx::pg_sys;
use std::cell::Cell;

type Work = fn() -> Result<()>;

thread_local! {
    static PREVIOUS: Cell<pg_sys::shmem_startup_hook_type> = const { Cell::new(None) };
    static WORK: Cell<Option<Work>> = const { Cell::new(None) };
}

/// Runs `work` once, and an error keeps the server from starting. `postgres -C` loads libraries, but never gets this far.
pub fn before_recovery(work: Work) {
    WORK.set(Some(work));
    // SAFETY: the postmaster has one thread, and our hook calls the one that it replaces.
    PREVIOUS.set(unsafe { std::ptr::replace(&raw mut pg_sys::shmem_startup_hook, Some(startup)) });
}

/// Postgres calls this again after a backend's crash.
unsafe extern "C-unwind" fn startup() {
    if let Some(previous) = PREVIOUS.get() {
        // SAFETY: it is called as Postgres would have, and this frame has nothing to drop.
        unsafe { previous() };
    }
    if let Some(work) = WORK.take() {
        boundary(work);
    }
}
