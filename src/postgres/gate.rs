//! Asks before a statement calls a function or reads a relation, and knows whether our own code is running.
//!
//! Two hooks see every statement of the server. Unless the transaction is confined or the role is a client, they
//! only compare the role with those that are known not to be. The other hooks are installed when first needed.

mod names;

use super::error::{Result, boundary};
use super::privilege::BOOTSTRAP_SUPERUSER;
use super::{list, text};
use pgrx::pg_sys::{self, FmgrHookEventType, InvalidOid, Oid};
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

const CLIENT: &CStr = c"webhooks_client";
const PUBLIC_SCHEMA: &CStr = c"webhooks";
const INTERNAL_SCHEMA: &CStr = c"webhooks_internal";

pub struct Keeper {
    /// The current role's right to the function has just been checked, for calls that may follow.
    pub before_calls: fn(Oid) -> Result<()>,
    /// For each call of a function that is native and ours, or has a `SECURITY DEFINER` or `SET` clause.
    /// It is given the caller's role too, and says whether what the function does is our own work.
    pub on_call: fn(Oid, Oid) -> Result<bool>,
    pub before_reads: fn(&[Read]) -> Result<()>,
}

/// A statement's use of a relation, which may also be a write.
#[derive(Clone, Copy)]
pub struct Read {
    pub relation: Oid,
    /// Whose rights count, if a view leads to the relation.
    pub view_owner: Option<Oid>,
}

impl Read {
    pub fn role(self) -> Oid {
        self.view_owner.unwrap_or_else(current_role)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Schema {
    Public,
    Internal,
}

struct Hooks {
    keeper: Keeper,
    object_access: pg_sys::object_access_hook_type,
    permissions: pg_sys::ExecutorCheckPerms_hook_type,
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();
static LATER_HOOKS: OnceLock<(pg_sys::fmgr_hook_type, pg_sys::ExecutorStart_hook_type)> = OnceLock::new();

thread_local! {
    static IS_CONFINED: Cell<bool> = const { Cell::new(false) };
    /// The latest roles that were found not to be clients, and how often roles have changed.
    static OTHER_ROLES: Cell<([Oid; 8], u64)> = const { Cell::new(([InvalidOid; 8], 0)) };
    /// For each running call, whether it is our own work, and the role that it runs as.
    static CALLS: RefCell<Vec<(bool, Oid)>> = const { RefCell::new(Vec::new()) };
}

// Unguarded, so that every statement's errors pass through untouched.
unsafe extern "C-unwind" {
    fn GetUserId() -> Oid;
    fn standard_ExecutorStart(query: *mut pg_sys::QueryDesc, flags: c_int);
}

pub fn install(keeper: Keeper) {
    unsafe extern "C-unwind" fn roles_changed(_: pg_sys::Datum, _: c_int, _: u32) {
        OTHER_ROLES.set(([InvalidOid; 8], OTHER_ROLES.get().1 + 1));
    }
    // SAFETY: the library is never unloaded, the callback calls nothing, and our hooks call the ones that they replace.
    HOOKS.get_or_init(|| unsafe {
        for cache in [pg_sys::SysCacheIdentifier::AUTHOID, pg_sys::SysCacheIdentifier::AUTHMEMROLEMEM] {
            pg_sys::CacheRegisterSyscacheCallback(cache as c_int, Some(roles_changed), pg_sys::Datum::null());
        }
        Hooks {
            keeper,
            object_access: std::ptr::replace(&raw mut pg_sys::object_access_hook, Some(object_access)),
            permissions: std::ptr::replace(&raw mut pg_sys::ExecutorCheckPerms_hook, Some(permissions)),
        }
    });
}

fn watch_calls() {
    // SAFETY: as in `install`. A call that is already running ends without having started, which pops nothing.
    LATER_HOOKS.get_or_init(|| unsafe {
        (
            std::ptr::replace(&raw mut pg_sys::fmgr_hook, Some(call)),
            std::ptr::replace(&raw mut pg_sys::ExecutorStart_hook, Some(start)),
        )
    });
}

/// While it is on, the keeper is asked whatever the role, and statements get no parallel workers, which would not ask.
pub fn confine(is_on: bool) {
    if is_on {
        watch_calls();
    }
    IS_CONFINED.set(is_on);
}

/// False for superusers, who need no membership.
pub fn inherits_client(role: Oid) -> bool {
    // SAFETY: we are in a transaction, and a missing role gives no error.
    unsafe {
        let clients = pg_sys::get_role_oid(CLIENT.as_ptr(), true);
        clients != InvalidOid && !is_superuser(role) && pg_sys::has_privs_of_role(role, clients)
    }
}

/// The same from a cache.
pub fn is_client(role: Oid) -> bool {
    let (mut others, changes) = OTHER_ROLES.get();
    if others.contains(&role) {
        return false;
    }
    let is_client = inherits_client(role);
    if is_client {
        watch_calls();
    } else if OTHER_ROLES.get().1 == changes {
        others.rotate_right(1);
        others[0] = role;
        OTHER_ROLES.set((others, changes));
    }
    is_client
}

/// Postgres has no hook for each call of a plain native function, so ours ask for themselves.
pub fn before_native_call(function: Oid) -> Result<()> {
    if LATER_HOOKS.get().is_some() && !is_inside() {
        (hooks().keeper.on_call)(function, current_role()).map(drop)
    } else {
        Ok(())
    }
}

pub fn is_inside() -> bool {
    CALLS.with_borrow(|calls| calls.last().is_some_and(|call| call.0))
}

/// Runs statements that are our own work.
pub fn inside<T>(work: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            CALLS.with_borrow_mut(Vec::pop);
        }
    }
    CALLS.with_borrow_mut(|calls| calls.push((true, BOOTSTRAP_SUPERUSER)));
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
    if access == pg_sys::ObjectAccessType::OAT_FUNCTION_EXECUTE && !is_built_in(object) {
        boundary(|| {
            let is_watched = IS_CONFINED.get() || is_client(current_role());
            if is_watched && !is_inside() { (hooks().keeper.before_calls)(object) } else { Ok(()) }
        });
    } else if access == pg_sys::ObjectAccessType::OAT_POST_ALTER {
        boundary(|| names::refuse_rename(class, object));
    }
}

unsafe extern "C-unwind" fn call(
    event: FmgrHookEventType::Type,
    info: *mut pg_sys::FmgrInfo,
    state: *mut pg_sys::Datum,
) {
    let starts = event == FmgrHookEventType::FHET_START;
    if !starts {
        CALLS.with_borrow_mut(Vec::pop);
    }
    // An error at the start is followed by no other event, so nothing may be noted before the last check.
    let is_ours = starts
        && boundary(|| {
            // Postgres has already changed to the function's owner.
            let caller = CALLS.with_borrow(|calls| calls.last().map(|call| call.1)).or_else(statement_role);
            // SAFETY: Postgres passes the function's description.
            (hooks().keeper.on_call)(unsafe { (*info).fn_oid }, caller.unwrap_or_else(current_role))
        });
    if let Some(&(Some(previous), _)) = LATER_HOOKS.get() {
        // SAFETY: as in `object_access`.
        unsafe { previous(event, info, state) };
    }
    if starts {
        CALLS.with_borrow_mut(|calls| calls.push((is_ours, current_role())));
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
    boundary(|| {
        let reads = (entries.filter(|(relation, _)| !is_built_in(*relation)))
            .map(|(relation, owner)| Read { relation, view_owner: (owner != InvalidOid).then_some(owner) });
        let watched = Vec::from_iter(reads.filter(|read| IS_CONFINED.get() || is_client(read.role())));
        if watched.is_empty() || is_inside() { Ok(()) } else { (hooks().keeper.before_reads)(&watched) }
    });
}

unsafe extern "C-unwind" fn start(query: *mut pg_sys::QueryDesc, flags: c_int) {
    // SAFETY: the plan may be a cached one, so a copy is changed, which lives as long as the query's description.
    // Without workers a parallel plan runs in this process. This frame has nothing to drop.
    unsafe {
        if (*(*query).plannedstmt).parallelModeNeeded && IS_CONFINED.get() {
            let size = size_of::<pg_sys::PlannedStmt>();
            let memory = boundary(|| Ok(pg_sys::MemoryContextAlloc(pg_sys::GetMemoryChunkContext(query.cast()), size)));
            let copy = memory.cast::<pg_sys::PlannedStmt>();
            copy.write(pg_sys::PlannedStmt { parallelModeNeeded: false, ..*(*query).plannedstmt });
            (*query).plannedstmt = copy;
        }
        LATER_HOOKS.get().and_then(|previous| previous.1).unwrap_or(standard_ExecutorStart)(query, flags);
    }
}

fn is_built_in(object: Oid) -> bool {
    object.to_u32() < pg_sys::FirstNormalObjectId
}

fn schema(namespace: Oid) -> Option<Schema> {
    // SAFETY: we are in a transaction, and a missing schema gives no error.
    let is =
        |name: &CStr| namespace != InvalidOid && namespace == unsafe { pg_sys::get_namespace_oid(name.as_ptr(), true) };
    is(PUBLIC_SCHEMA).then_some(Schema::Public).or_else(|| is(INTERNAL_SCHEMA).then_some(Schema::Internal))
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
    unsafe { GetUserId() }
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

pub fn is_parallel() -> bool {
    // SAFETY: it only reads the transaction's state.
    unsafe { pg_sys::IsInParallelMode() }
}
