//! Running code as another role, out of reach of the caller's `search_path`.

use super::guc;
use pgrx::pg_sys::{self, Oid};

/// Temporary objects come last, so they can shadow nothing.
pub const SAFE_PATH: &str = "pg_catalog, pg_temp";

const BOOTSTRAP_SUPERUSER: Oid = Oid::from_u32(10);

/// For our own statements only: no user's code may run inside.
pub fn as_extension<T>(work: impl FnOnce() -> T) -> T {
    as_role(BOOTSTRAP_SUPERUSER, SAFE_PATH, work)
}

/// As Postgres runs an index expression: `work` can change neither the role nor the session.
/// Like a foreign key check, it is not subject to `FORCE ROW LEVEL SECURITY`.
pub fn as_role<T>(role: Oid, search_path: &str, work: impl FnOnce() -> T) -> T {
    let restrictions =
        pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION | pg_sys::SECURITY_NOFORCE_RLS;
    let (mut caller, mut context) = (pg_sys::InvalidOid, 0);
    // SAFETY: the caller is restored below, or by the abort after an error.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut caller, &mut context);
        pg_sys::SetUserIdAndSecContext(role, context | restrictions as i32);
    }
    let result = guc::with(&[(c"search_path", search_path), (c"row_security", "on"), (c"lc_monetary", "C")], work);
    // SAFETY: these are the values read above.
    unsafe { pg_sys::SetUserIdAndSecContext(caller, context) };
    result
}

pub fn has_privileges_of(role: Oid) -> bool {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), role) }
}
