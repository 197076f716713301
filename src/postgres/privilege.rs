//! Running code as another role, out of reach of the caller's `search_path`.

use super::{gate, guc, planner};
use pgrx::pg_sys::{self, Oid};

/// Temporary objects come last, so they can shadow nothing.
pub const SAFE_PATH: &str = "pg_catalog, pg_temp";

pub(super) const BOOTSTRAP_SUPERUSER: Oid = Oid::from_u32(10);
const RESTRICTED: i32 = pg_sys::SECURITY_RESTRICTED_OPERATION as i32;
const PAST_FORCED_ROW_SECURITY: i32 = pg_sys::SECURITY_NOFORCE_RLS as i32;

/// As a `SECURITY DEFINER` function of ours. For our own statements only: no user's code may run inside.
pub fn as_extension<T>(work: impl FnOnce() -> T) -> T {
    let settings = [(c"search_path", SAFE_PATH), (planner::SETTING, "on")];
    gate::inside(|| switched(Some(BOOTSTRAP_SUPERUSER), |flags| flags, || guc::with(&settings, work)))
}

/// As Postgres runs an index expression: `work` can change neither the role nor the session. Row security
/// applies as in any function, even if the write came from a foreign key's action.
pub fn as_role<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    switched(Some(role), |flags| flags & !PAST_FORCED_ROW_SECURITY | RESTRICTED, work)
}

/// For our own lookups in an owner's table, as for a foreign key's check.
pub fn past_forced_row_security<T>(work: impl FnOnce() -> T) -> T {
    switched(None, |flags| flags | PAST_FORCED_ROW_SECURITY, work)
}

/// For queueing our own deferred trigger, which runs users' code only as its owner.
pub fn unrestricted<T>(work: impl FnOnce() -> T) -> T {
    switched(None, |flags| flags & !RESTRICTED, work)
}

fn switched<T>(role: Option<Oid>, change: fn(i32) -> i32, work: impl FnOnce() -> T) -> T {
    let (mut caller, mut flags) = (pg_sys::InvalidOid, 0);
    // SAFETY: the caller is restored below, or by the abort after an error.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut caller, &mut flags);
        pg_sys::SetUserIdAndSecContext(
            role.unwrap_or(caller),
            change(flags) | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32,
        );
    }
    let result = work();
    // SAFETY: these are the values read above.
    unsafe { pg_sys::SetUserIdAndSecContext(caller, flags) };
    result
}

pub fn has_privileges_of(role: Oid) -> bool {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), role) }
}
