//! Keeps the planner from taking our tables for empty.
//!
//! Once a drained queue is vacuumed, the planner expects no rows in it however it grows. Reading
//! a whole index then seems as cheap as one lookup, and no planner setting tells the two apart.

use super::error::boundary;
use super::list;
use pgrx::pg_sys::{self, Oid};
use std::ffi::CStr;
use std::sync::OnceLock;

const MIN_ROWS: f64 = 10_000.0;
const MIN_PAGES: pg_sys::BlockNumber = 200;
const MIN_INDEX_PAGES: pg_sys::BlockNumber = 50;
/// These never have more than a few rows.
const SMALL_TABLES: [&CStr; 5] = [c"node", c"retention_mark", c"marker", c"key", c"builtin_profile"];

static PREVIOUS_HOOK: OnceLock<pg_sys::get_relation_info_hook_type> = OnceLock::new();

pub fn expect_large_tables() {
    // SAFETY: hooks are installed while the library loads, and it is never unloaded.
    unsafe {
        PREVIOUS_HOOK.get_or_init(|| pg_sys::get_relation_info_hook);
        pg_sys::get_relation_info_hook = Some(enlarge);
    }
}

unsafe extern "C-unwind" fn enlarge(
    root: *mut pg_sys::PlannerInfo,
    table: Oid,
    is_parent: bool,
    estimate: *mut pg_sys::RelOptInfo,
) {
    if let Some(previous) = PREVIOUS_HOOK.get().copied().flatten() {
        // SAFETY: it gets our own arguments, and this frame has nothing to drop if it raises an error.
        unsafe { previous(root, table, is_parent, estimate) };
    }
    // SAFETY: the planner has filled in the estimate.
    let estimate = unsafe { &mut *estimate };
    if estimate.tuples >= MIN_ROWS || !boundary(|| Ok(can_grow(table))) {
        return;
    }
    (estimate.tuples, estimate.pages) = (MIN_ROWS, estimate.pages.max(MIN_PAGES));
    // SAFETY: the list holds the planner's description of each index.
    unsafe {
        for cell in list::cells(estimate.indexlist) {
            let index = &mut *cell.ptr_value.cast::<pg_sys::IndexOptInfo>();
            (index.tuples, index.pages) = (MIN_ROWS, index.pages.max(MIN_INDEX_PAGES));
        }
    }
}

fn can_grow(table: Oid) -> bool {
    // SAFETY: we are in a transaction, and the table is locked, so it has a name.
    unsafe {
        let schema = pg_sys::get_namespace_name(pg_sys::get_rel_namespace(table));
        CStr::from_ptr(schema) == c"webhooks_internal"
            && !SMALL_TABLES.contains(&CStr::from_ptr(pg_sys::get_rel_name(table)))
    }
}
