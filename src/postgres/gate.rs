//! Asks before a statement calls a function or reads a relation, and knows whether our own code is running.
//!
//! The hooks see every statement of the server, so each does little until `Keeper::is_confined`.

use super::error::{Result, boundary};
use super::{list, text};
use pgrx::pg_sys::{self, FmgrHookEventType, InvalidOid, Oid};
use std::cell::RefCell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

pub struct Keeper {
    /// While this holds, statements get no parallel workers, which would not know of it.
    pub is_confined: fn() -> bool,
    /// The current role's right to the function has just been checked, for calls that may follow.
    pub before_calls: fn(Oid) -> Result<()>,
    /// For each call of a function that is public or has a `SECURITY DEFINER` or `SET` clause.
    /// Says whether what the function does is our own work.
    pub on_call: fn(Oid) -> Result<bool>,
    pub before_reads: fn(&mut dyn Iterator<Item = Read>) -> Result<()>,
}

/// A statement's use of a relation, which may also be a write.
#[derive(Clone, Copy)]
pub struct Read {
    pub relation: Oid,
    /// Whose rights count, if a view leads to the relation.
    pub view_owner: Option<Oid>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Schema {
    Public,
    Internal,
}

struct Hooks {
    keeper: Keeper,
    object_access: pg_sys::object_access_hook_type,
    needs_call: pg_sys::needs_fmgr_hook_type,
    call: pg_sys::fmgr_hook_type,
    permissions: pg_sys::ExecutorCheckPerms_hook_type,
    start: pg_sys::ExecutorStart_hook_type,
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();

thread_local! {
    /// For each running call, whether it is our own work.
    static CALLS: RefCell<Vec<bool>> = const { RefCell::new(Vec::new()) };
}

pub fn install(keeper: Keeper) {
    use std::ptr::replace;
    // SAFETY: hooks are installed while the library loads, and ours call the ones that they replace.
    HOOKS.get_or_init(|| unsafe {
        Hooks {
            keeper,
            object_access: replace(&raw mut pg_sys::object_access_hook, Some(object_access)),
            needs_call: replace(&raw mut pg_sys::needs_fmgr_hook, Some(needs_call)),
            call: replace(&raw mut pg_sys::fmgr_hook, Some(call)),
            permissions: replace(&raw mut pg_sys::ExecutorCheckPerms_hook, Some(permissions)),
            start: replace(&raw mut pg_sys::ExecutorStart_hook, Some(start)),
        }
    });
}

pub fn is_inside() -> bool {
    CALLS.with_borrow(|calls| calls.last() == Some(&true))
}

/// Runs statements that are our own work.
pub fn inside<T>(work: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            CALLS.with_borrow_mut(Vec::pop);
        }
    }
    CALLS.with_borrow_mut(|calls| calls.push(true));
    let _leave = Leave;
    work()
}

fn hooks() -> &'static Hooks {
    HOOKS.get().expect("set with the hooks")
}

unsafe extern "C-unwind" fn object_access(
    access: pg_sys::ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: c_int,
    argument: *mut c_void,
) {
    if let Some(previous) = hooks().object_access {
        // SAFETY: it gets our own arguments, and this frame has nothing to drop if it raises an error.
        unsafe { previous(access, class, object, part, argument) };
    }
    if access == pg_sys::ObjectAccessType::OAT_FUNCTION_EXECUTE && !is_built_in(object) && !is_inside() {
        boundary(|| (hooks().keeper.before_calls)(object));
    }
}

unsafe extern "C-unwind" fn needs_call(function: Oid) -> bool {
    // SAFETY: as in `object_access`.
    hooks().needs_call.is_some_and(|previous| unsafe { previous(function) })
        || boundary(|| Ok(schema_of_function(function) == Some(Schema::Public)))
}

unsafe extern "C-unwind" fn call(event: FmgrHookEventType::Type, info: *mut pg_sys::FmgrInfo, state: *mut pg_sys::Datum) {
    let starts = event == FmgrHookEventType::FHET_START;
    if !starts {
        CALLS.with_borrow_mut(Vec::pop);
    }
    // An error at the start is followed by no other event, so nothing may be noted before the last check.
    // SAFETY: Postgres passes the function's description.
    let is_ours = starts && boundary(|| (hooks().keeper.on_call)(unsafe { (*info).fn_oid }));
    if let Some(previous) = hooks().call {
        // SAFETY: as in `object_access`.
        unsafe { previous(event, info, state) };
    }
    if starts {
        CALLS.with_borrow_mut(|calls| calls.push(is_ours));
    }
}

#[cfg(feature = "pg15")]
unsafe extern "C-unwind" fn permissions(tables: *mut pg_sys::List, raises: bool) -> bool {
    // SAFETY: the list is the statement's range table.
    let entries = unsafe { list::cells(tables).iter().map(|cell| &*cell.ptr_value.cast::<pg_sys::RangeTblEntry>()) };
    let checked = entries.filter(|entry| entry.rtekind == pg_sys::RTEKind::RTE_RELATION && entry.requiredPerms != 0);
    check_reads(checked.map(|entry| (entry.relid, entry.checkAsUser)));
    // SAFETY: as in `object_access`.
    hooks().permissions.is_none_or(|previous| unsafe { previous(tables, raises) })
}

#[cfg(not(feature = "pg15"))]
unsafe extern "C-unwind" fn permissions(tables: *mut pg_sys::List, needs: *mut pg_sys::List, raises: bool) -> bool {
    // SAFETY: the list holds the rights that the statement needs.
    let entries = unsafe { list::cells(needs).iter().map(|cell| &*cell.ptr_value.cast::<pg_sys::RTEPermissionInfo>()) };
    check_reads(entries.filter(|entry| entry.requiredPerms != 0).map(|entry| (entry.relid, entry.checkAsUser)));
    // SAFETY: as in `object_access`.
    hooks().permissions.is_none_or(|previous| unsafe { previous(tables, needs, raises) })
}

fn check_reads(entries: impl Iterator<Item = (Oid, Oid)>) {
    if !is_inside() {
        let mut reads = (entries.filter(|(relation, _)| !is_built_in(*relation)))
            .map(|(relation, owner)| Read { relation, view_owner: (owner != InvalidOid).then_some(owner) });
        boundary(|| (hooks().keeper.before_reads)(&mut reads));
    }
}

unsafe extern "C-unwind" fn start(query: *mut pg_sys::QueryDesc, flags: c_int) {
    // Unguarded, so that every statement's errors pass through untouched.
    unsafe extern "C-unwind" {
        fn standard_ExecutorStart(query: *mut pg_sys::QueryDesc, flags: c_int);
    }
    // SAFETY: the plan may be a cached one, so a copy is changed, which lives as long as the query's description.
    // Without workers a parallel plan runs in this process. This frame has nothing to drop.
    unsafe {
        if (*(*query).plannedstmt).parallelModeNeeded && (hooks().keeper.is_confined)() {
            let size = size_of::<pg_sys::PlannedStmt>();
            let memory = boundary(|| Ok(pg_sys::MemoryContextAlloc(pg_sys::GetMemoryChunkContext(query.cast()), size)));
            let copy = memory.cast::<pg_sys::PlannedStmt>();
            copy.write(pg_sys::PlannedStmt { parallelModeNeeded: false, ..*(*query).plannedstmt });
            (*query).plannedstmt = copy;
        }
        hooks().start.unwrap_or(standard_ExecutorStart)(query, flags);
    }
}

fn is_built_in(object: Oid) -> bool {
    object.to_u32() < pg_sys::FirstNormalObjectId
}

fn schema(namespace: Oid) -> Option<Schema> {
    // SAFETY: we are in a transaction, and a missing schema gives no error.
    let is = |name: &CStr| namespace != InvalidOid && namespace == unsafe { pg_sys::get_namespace_oid(name.as_ptr(), true) };
    is(c"webhooks").then_some(Schema::Public).or_else(|| is(c"webhooks_internal").then_some(Schema::Internal))
}

pub fn schema_of_function(function: Oid) -> Option<Schema> {
    // SAFETY: we are in a transaction.
    schema(unsafe { pg_sys::get_func_namespace(function) })
}

pub fn schema_of_relation(relation: Oid) -> Option<Schema> {
    // SAFETY: we are in a transaction.
    schema(unsafe { pg_sys::get_rel_namespace(relation) })
}

pub fn function_name(function: Oid) -> String {
    // SAFETY: the function is in use, so it has a name, which is a fresh C string.
    unsafe { text::take_c_string(pg_sys::get_func_name(function)) }
}

pub fn relation_name(relation: Oid) -> String {
    // SAFETY: the relation is locked, so it has a name, which is a fresh C string.
    unsafe { text::take_c_string(pg_sys::get_rel_name(relation)) }
}

/// No statement can call these itself.
pub fn is_trigger(function: Oid) -> bool {
    // SAFETY: we are in a transaction.
    [pg_sys::TRIGGEROID, pg_sys::EVENT_TRIGGEROID].contains(&unsafe { pg_sys::get_func_rettype(function) })
}

pub fn current_role() -> Oid {
    // SAFETY: it only reads a global, which is set while a statement runs.
    unsafe { pg_sys::GetUserId() }
}

/// The role of the running statement, whatever function is running. `None` outside a transaction.
pub fn statement_role() -> Option<Oid> {
    // SAFETY: they only read globals, and a transaction that loads a library has a role.
    unsafe { pg_sys::IsTransactionState().then(|| pg_sys::GetOuterUserId()) }
}

pub fn is_superuser(role: Oid) -> bool {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::superuser_arg(role) }
}

/// False for superusers, who need no membership.
pub fn inherits(role: Oid, group: &CStr) -> bool {
    // SAFETY: we are in a transaction, and a missing role gives no error.
    unsafe {
        let group = pg_sys::get_role_oid(group.as_ptr(), true);
        group != InvalidOid && !is_superuser(role) && pg_sys::has_privs_of_role(role, group)
    }
}

pub fn is_parallel() -> bool {
    // SAFETY: it only reads the transaction's state.
    unsafe { pg_sys::IsInParallelMode() }
}
