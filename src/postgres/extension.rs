//! Which version of our SQL a database has. The library is replaced first, and must work with both.

use super::catalog;
use super::error::{Error, code};
use super::invalidation::Freshness;
use super::privilege::as_extension;
use pgrx::pg_sys;
use std::cell::RefCell;

/// False from the restart with a new library until `ALTER EXTENSION UPDATE`. The extension must exist.
pub fn is_updated() -> bool {
    thread_local! {
        static KNOWN: RefCell<Option<(Freshness, bool)>> = const { RefCell::new(None) };
    }
    let known = KNOWN.with_borrow(|known| known.as_ref().filter(|known| known.0.is_fresh()).map(|known| known.1));
    known.unwrap_or_else(|| {
        let freshness = Freshness::default();
        // Every update invalidates this table.
        freshness.depend_on(catalog::internal_relation(c"subscription"));
        let versions = as_extension(|| query!("installed_version").latest_rows(&[], |row| row.next::<String>()));
        let is_updated = versions == [env!("CARGO_PKG_VERSION")];
        KNOWN.set(Some((freshness, is_updated)));
        is_updated
    })
}

pub fn update_needed() -> Error {
    Error::new(code::WRONG_STATE, "this database has an older version of the webhooks extension than the server")
        .hint("Run ALTER EXTENSION webhooks UPDATE.")
}

/// Whether our own install or upgrade script is running, which leaves the schema incomplete in between.
pub fn is_in_own_script() -> bool {
    // SAFETY: they only read globals.
    unsafe { pg_sys::creating_extension && catalog::extension() == Some(pg_sys::CurrentExtensionObject) }
}

/// Grants that `work` makes during an update count as a user's, so dumps keep them.
pub fn outside_script<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: only this thread uses the flag, and Postgres clears it when a script fails.
    let was_in_script = unsafe { std::ptr::replace(&raw mut pg_sys::creating_extension, false) };
    let result = work();
    // SAFETY: as above.
    unsafe { pg_sys::creating_extension = was_in_script };
    result
}
