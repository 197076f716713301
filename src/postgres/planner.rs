//! Keeps the planner from taking our tables for empty, in our own statements.
//!
//! Once a drained queue is vacuumed, the planner expects no rows in it however it grows. Reading a whole
//! index then seems as cheap as one lookup, and no planner setting tells the two apart. Only a process
//! that runs such a statement gets the hook, and it does nothing for any other statement.

use super::error::boundary;
use super::list;
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};
use pgrx::pg_sys::{self, Oid};
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

/// On in the worker and inside our functions.
pub const SETTING: &CStr = c"webhooks.expect_growth";

const MIN_ROWS: f64 = 10_000.0;
const MIN_PAGES: pg_sys::BlockNumber = 200;
const MIN_INDEX_PAGES: pg_sys::BlockNumber = 50;
/// These never have more than a few rows.
const SMALL_TABLES: [&CStr; 5] = [c"node", c"retention_mark", c"marker", c"key", c"builtin_profile"];

static EXPECTS_GROWTH: GucSetting<bool> = GucSetting::<bool>::new(false);
static PREVIOUS_HOOK: OnceLock<pg_sys::get_relation_info_hook_type> = OnceLock::new();

pub fn define_setting() {
    unsafe extern "C-unwind" fn assign(is_on: bool, _: *mut c_void) {
        if is_on {
            // SAFETY: only this thread plans, and the library is never unloaded.
            PREVIOUS_HOOK
                .get_or_init(|| unsafe { std::ptr::replace(&raw mut pg_sys::get_relation_info_hook, Some(enlarge)) });
        }
    }
    let (description, flags) = (c"Plans as if the extension's tables were large.", GucFlags::NO_SHOW_ALL);
    // SAFETY: the hook cannot fail.
    unsafe {
        GucRegistry::define_bool_guc_with_hooks(
            SETTING,
            description,
            c"",
            &EXPECTS_GROWTH,
            GucContext::Userset,
            flags,
            None,
            Some(assign),
            None,
        );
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
    if !EXPECTS_GROWTH.get() || estimate.tuples >= MIN_ROWS || !boundary(|| Ok(can_grow(table))) {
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
    // SAFETY: we are in a transaction, and a name is read only if the lookup found one.
    unsafe {
        let name = pg_sys::get_rel_name(table);
        pg_sys::get_rel_namespace(table) == pg_sys::get_namespace_oid(c"webhooks_internal".as_ptr(), true)
            && !name.is_null()
            && !SMALL_TABLES.contains(&CStr::from_ptr(name))
    }
}
