//! Hearing of the server's start, and of the ends of transactions in any backend.

mod startup;
mod utility;

pub use startup::before_recovery;
pub use utility::{around_commit_prepared, take_prepared_name};

use super::error::{Result, boundary, was_cut_short};
use super::transaction::SavepointId;
use pgrx::pg_sys::{self, SubXactEvent, XactEvent};
use std::ffi::c_void;
use std::sync::OnceLock;

pub struct Listener {
    /// Runs after deferred triggers, also before `PREPARE TRANSACTION`. It may still write.
    pub before_commit: fn() -> Result<()>,
    /// Is told whether the transaction's rows are now visible. It must not fail.
    pub ended: fn(bool),
    pub savepoint_rolled_back: fn(SavepointId),
}

static LISTENER: OnceLock<Listener> = OnceLock::new();

fn active_listener() -> Option<&'static Listener> {
    LISTENER.get().filter(|_| !was_cut_short())
}

pub fn listen(listener: Listener) {
    unsafe extern "C-unwind" fn on_transaction(event: XactEvent::Type, _: *mut c_void) {
        let Some(listener) = active_listener() else { return };
        // SAFETY: it only reads a global.
        let is_exiting = unsafe { pg_sys::proc_exit_inprogress };
        boundary(|| {
            match event {
                // This commit drops the temporary tables. What our lists hold is from a transaction that was terminated.
                XactEvent::XACT_EVENT_PRE_COMMIT if is_exiting => {}
                XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PRE_PREPARE => (listener.before_commit)()?,
                XactEvent::XACT_EVENT_COMMIT => (listener.ended)(true),
                XactEvent::XACT_EVENT_ABORT | XactEvent::XACT_EVENT_PREPARE => (listener.ended)(false),
                _ => {}
            }
            Ok(())
        });
    }
    unsafe extern "C-unwind" fn on_savepoint(
        event: SubXactEvent::Type,
        id: SavepointId,
        _: SavepointId,
        _: *mut c_void,
    ) {
        if let (SubXactEvent::SUBXACT_EVENT_ABORT_SUB, Some(listener)) = (event, active_listener()) {
            (listener.savepoint_rolled_back)(id);
        }
    }
    LISTENER.get_or_init(|| listener);
    // SAFETY: the library is never unloaded.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(on_savepoint), std::ptr::null_mut());
    }
}
