//! Hearing of the ends of transactions, in any backend.

use super::error::{Result, boundary};
use super::transaction::SavepointId;
use pgrx::pg_sys::{self, SubXactEvent, XactEvent};
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

pub struct Listener {
    /// Runs after deferred triggers, also before `PREPARE TRANSACTION`. It may still write.
    pub before_commit: fn() -> Result<()>,
    /// Is told whether the transaction's rows are now visible. It must not fail.
    pub ended: fn(bool),
    pub savepoint_rolled_back: fn(SavepointId),
}

static LISTENER: OnceLock<Listener> = OnceLock::new();
static UTILITY_HOOKS: OnceLock<(pg_sys::ProcessUtility_hook_type, fn())> = OnceLock::new();

pub fn listen(listener: Listener) {
    unsafe extern "C-unwind" fn on_transaction(event: XactEvent::Type, _: *mut c_void) {
        let Some(listener) = LISTENER.get() else { return };
        boundary(|| {
            match event {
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
        if let (SubXactEvent::SUBXACT_EVENT_ABORT_SUB, Some(listener)) = (event, LISTENER.get()) {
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

/// `COMMIT PREPARED` fires no transaction callback, so it is seen as a utility statement.
pub fn after_commit_prepared(callback: fn()) {
    // SAFETY: hooks are installed while the postmaster loads us, before any statement runs.
    unsafe {
        UTILITY_HOOKS.get_or_init(|| (pg_sys::ProcessUtility_hook, callback));
        pg_sys::ProcessUtility_hook = Some(process_utility);
    }
}

unsafe extern "C-unwind" fn process_utility(
    statement: *mut pg_sys::PlannedStmt,
    sql: *const c_char,
    read_only_tree: bool,
    context: pg_sys::ProcessUtilityContext::Type,
    parameters: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
    destination: *mut pg_sys::DestReceiver,
    completion: *mut pg_sys::QueryCompletion,
) {
    // Unguarded, so that every statement's errors pass through untouched.
    unsafe extern "C-unwind" {
        fn standard_ProcessUtility(
            _: *mut pg_sys::PlannedStmt,
            _: *const c_char,
            _: bool,
            _: pg_sys::ProcessUtilityContext::Type,
            _: pg_sys::ParamListInfo,
            _: *mut pg_sys::QueryEnvironment,
            _: *mut pg_sys::DestReceiver,
            _: *mut pg_sys::QueryCompletion,
        );
    }
    let &(previous, callback) = UTILITY_HOOKS.get().expect("set before the hook");
    // SAFETY: the node's tag is checked before the cast, and this frame has nothing to drop.
    let commits_prepared = unsafe {
        let node = (*statement).utilityStmt;
        let commits_prepared = (*node).type_ == pg_sys::NodeTag::T_TransactionStmt
            && (*node.cast::<pg_sys::TransactionStmt>()).kind
                == pg_sys::TransactionStmtKind::TRANS_STMT_COMMIT_PREPARED;
        previous.unwrap_or(standard_ProcessUtility)(
            statement,
            sql,
            read_only_tree,
            context,
            parameters,
            environment,
            destination,
            completion,
        );
        commits_prepared
    };
    if commits_prepared {
        // SAFETY: this is `HOLD_INTERRUPTS`, so that a pending termination cannot lose the news.
        // An error resets the count.
        unsafe {
            pg_sys::InterruptHoldoffCount += 1;
            boundary(|| {
                callback();
                Ok(())
            });
            pg_sys::InterruptHoldoffCount -= 1;
        }
    }
}
