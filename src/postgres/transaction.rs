//! Running transactions in a background worker, and hearing of their ends in any backend.

use super::error::{Caught, Result, boundary};
use pgrx::pg_sys::{self, SubXactEvent, XactEvent};
use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

/// Rises with each savepoint of a transaction.
pub type SavepointId = pg_sys::SubTransactionId;

/// Differs for each message from the client.
pub type StatementId = pg_sys::TimestampTz;

pub struct Listener {
    /// Runs after deferred triggers, also before `PREPARE TRANSACTION`. It may still write.
    pub before_commit: fn() -> Result<()>,
    /// Is told whether the transaction's rows are now visible. It must not fail.
    pub ended: fn(bool),
    pub savepoint_rolled_back: fn(SavepointId),
}

static LISTENER: OnceLock<Listener> = OnceLock::new();
static UTILITY_HOOKS: OnceLock<(pg_sys::ProcessUtility_hook_type, fn())> = OnceLock::new();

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

/// Tries work that only reads. The subtransaction gets no transaction id, so other sessions
/// never see it. A cancellation is not caught.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<std::result::Result<T, String>> {
    // SAFETY: this is how PL/pgSQL runs a block with an EXCEPTION clause.
    unsafe {
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = memory;
        let result = catch_unwind(AssertUnwindSafe(work)).map_err(|panic| Caught::new(&*panic));
        match result {
            Ok(_) => pg_sys::ReleaseCurrentSubTransaction(),
            Err(_) => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, owner);
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(caught) => caught.interruption().map_or(Ok(Err(caught.message)), Err),
        }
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

/// Frees what `work` allocates in Postgres, for loops that no executor resets a context for.
pub fn with_scratch_memory<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: `work` returns a Rust value. After an error the context goes with its parent.
    unsafe { pgrx::PgMemoryContexts::new("webhooks scratch").switch_to(|_| work()) }
}

pub fn current_savepoint() -> SavepointId {
    // SAFETY: it only reads the transaction's state.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

pub fn current_statement() -> StatementId {
    // SAFETY: it only reads a global.
    unsafe { pg_sys::GetCurrentStatementStartTimestamp() }
}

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
