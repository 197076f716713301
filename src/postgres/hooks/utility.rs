//! The commands that we must hear of, and that fire no transaction callback or event trigger.

use crate::postgres::background;
use crate::postgres::ddl::rights;
use crate::postgres::error::boundary;
use pgrx::pg_sys::{self, XactEvent};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::OnceLock;

/// Is given the prepared transaction's name, if that is known.
type Callback = fn(Option<&CStr>);

static UTILITY_HOOKS: OnceLock<(pg_sys::ProcessUtility_hook_type, Callback, fn())> = OnceLock::new();

thread_local! {
    static PREPARING: Cell<Option<CString>> = const { Cell::new(None) };
}

/// The name that `PREPARE TRANSACTION` has given the transaction that is ending.
pub fn take_prepared_name() -> Option<CString> {
    PREPARING.take()
}

/// `before` runs only for the statement, and not for a subscription.
pub fn around_commit_prepared(before: fn(), after: Callback) {
    // SAFETY: hooks are installed while the postmaster loads us, before any statement runs.
    unsafe {
        UTILITY_HOOKS.get_or_init(|| (pg_sys::ProcessUtility_hook, after, before));
        pg_sys::ProcessUtility_hook = Some(process_utility);
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
    }
}

/// A subscription commits a prepared transaction with no statement, from inside a transaction of its own.
/// That one writes WAL and has no id.
unsafe extern "C-unwind" fn on_transaction(event: XactEvent::Type, _: *mut c_void) {
    boundary(|| {
        // SAFETY: it only reads the state of this process and its transaction.
        let has_committed_prepared = unsafe {
            event == XactEvent::XACT_EVENT_PRE_COMMIT
                && pg_sys::IsLogicalWorker()
                && pg_sys::XactLastRecEnd != 0
                && pg_sys::GetTopTransactionIdIfAny() == pg_sys::InvalidTransactionId
        };
        if has_committed_prepared {
            report_commit(None);
        }
        Ok(())
    });
}

fn report_commit(name: Option<&CStr>) {
    // SAFETY: this is `HOLD_INTERRUPTS`, so that a pending termination cannot lose the news. An error resets the count.
    unsafe {
        pg_sys::InterruptHoldoffCount += 1;
        UTILITY_HOOKS.get().expect("set before the hook").1(name);
        pg_sys::InterruptHoldoffCount -= 1;
    }
}

/// `DROP DATABASE ... WITH (FORCE)` refuses an owner who may not end a superuser's process. So this takes
/// the command's own lock early, which makes the worker leave and keeps the next one out.
///
/// # Safety
/// `name` is a C string, and we are in a transaction.
unsafe fn clear_database(name: *const c_char) {
    // SAFETY: as the caller promises.
    unsafe {
        let (database, user) = (pg_sys::get_database_oid(name, true), pg_sys::GetUserId());
        if database == pg_sys::InvalidOid || database == pg_sys::MyDatabaseId || pg_sys::superuser() {
            return;
        }
        #[cfg(feature = "pg15")]
        let is_owner = pg_sys::pg_database_ownercheck(database, user);
        #[cfg(not(feature = "pg15"))]
        let is_owner = pg_sys::object_ownercheck(pg_sys::DatabaseRelationId, database, user);
        if is_owner {
            let mode = pg_sys::AccessExclusiveLock as pg_sys::LOCKMODE;
            pg_sys::LockSharedObject(pg_sys::DatabaseRelationId, database, 0, mode);
            background::wait_for_departure(c"webhooks worker", database);
        }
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
    let &(previous, _, before) = UTILITY_HOOKS.get().expect("set before the hook");
    // SAFETY: the node's tag is checked before the cast, and this frame has nothing to drop.
    let committed_name = unsafe {
        let node = (*statement).utilityStmt;
        if (*node).type_ == pg_sys::NodeTag::T_DropdbStmt {
            boundary(|| {
                clear_database((*node.cast::<pg_sys::DropdbStmt>()).dbname);
                Ok(())
            });
        }
        let control =
            ((*node).type_ == pg_sys::NodeTag::T_TransactionStmt).then(|| &*node.cast::<pg_sys::TransactionStmt>());
        let name_in = |kind| control.filter(|control| control.kind == kind).map(|control| CStr::from_ptr(control.gid));
        let committed_name = name_in(pg_sys::TransactionStmtKind::TRANS_STMT_COMMIT_PREPARED);
        if let Some(name) = name_in(pg_sys::TransactionStmtKind::TRANS_STMT_PREPARE) {
            PREPARING.set(Some(name.into()));
        }
        // In a transaction block it is about to be refused, and the transaction may go on.
        if committed_name.is_some() && !pg_sys::IsTransactionBlock() && !pg_sys::IsSubTransaction() {
            boundary(|| {
                before();
                Ok(())
            });
        }
        rights::around(node, || {
            previous.unwrap_or(standard_ProcessUtility)(
                statement,
                sql,
                read_only_tree,
                context,
                parameters,
                environment,
                destination,
                completion,
            )
        });
        committed_name
    };
    if committed_name.is_some() {
        boundary(|| {
            report_commit(committed_name);
            Ok(())
        });
    }
}
