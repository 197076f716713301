//! Hearing that a table is about to lose its rows. An event trigger hears nothing of `TRUNCATE`, and of a drop too late.

use crate::postgres::error::{Result, boundary};
use pgrx::pg_sys::{self, ObjectAccessType, Oid};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

pub struct Listener {
    /// For each table of a `TRUNCATE`, before any of them is emptied.
    pub before_truncate: fn(Oid) -> Result<()>,
    /// For each relation that is dropped. It is locked and has its rows, but what depended on it is gone.
    pub before_drop: fn(Oid) -> Result<()>,
}

static HOOKS: OnceLock<(pg_sys::object_access_hook_type, Listener)> = OnceLock::new();

pub fn listen(listener: Listener) {
    // SAFETY: only this thread runs statements, and the library is never unloaded.
    HOOKS
        .get_or_init(|| (unsafe { std::ptr::replace(&raw mut pg_sys::object_access_hook, Some(on_access)) }, listener));
}

unsafe extern "C-unwind" fn on_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: c_int,
    argument: *mut c_void,
) {
    let (previous, listener) = HOOKS.get().expect("set with the hook");
    if let Some(previous) = previous {
        // SAFETY: it gets our own arguments, and this frame has nothing to drop if it raises an error.
        unsafe { previous(access, class, object, part, argument) };
    }
    let before = match access {
        ObjectAccessType::OAT_TRUNCATE => listener.before_truncate,
        ObjectAccessType::OAT_DROP if class == pg_sys::RelationRelationId && part == 0 => listener.before_drop,
        _ => return,
    };
    boundary(|| before(object));
}
