//! Hearing of `TRUNCATE`, which fires no event trigger.

use crate::postgres::error::{Result, boundary};
use pgrx::pg_sys::{self, ObjectAccessType, Oid};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

type Callback = fn(Oid) -> Result<()>;

static HOOKS: OnceLock<(pg_sys::object_access_hook_type, Callback)> = OnceLock::new();

/// Calls `before` for each table of a `TRUNCATE`, before any of them is emptied.
pub fn before_truncate(before: Callback) {
    // SAFETY: only this thread runs statements, and the library is never unloaded.
    HOOKS.get_or_init(|| (unsafe { std::ptr::replace(&raw mut pg_sys::object_access_hook, Some(on_access)) }, before));
}

unsafe extern "C-unwind" fn on_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: c_int,
    argument: *mut c_void,
) {
    let &(previous, before) = HOOKS.get().expect("set with the hook");
    if let Some(previous) = previous {
        // SAFETY: it gets our own arguments, and this frame has nothing to drop if it raises an error.
        unsafe { previous(access, class, object, part, argument) };
    }
    if access == ObjectAccessType::OAT_TRUNCATE {
        boundary(|| before(object));
    }
}
