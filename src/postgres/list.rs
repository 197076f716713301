//! Postgres's lists.

use pgrx::pg_sys::{List, ListCell};

/// # Safety
/// `list` is null, which is the empty list, or stays as it is for `'a`.
pub unsafe fn cells<'a>(list: *const List) -> &'a [ListCell] {
    // SAFETY: as the caller promises.
    unsafe { list.as_ref().map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize)) }
}
