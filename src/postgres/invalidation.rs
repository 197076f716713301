//! Tells caches when a table has changed, through Postgres's own transactional invalidations.

use super::error::was_cut_short;
use pgrx::pg_sys::{self, Datum, Oid};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::{Rc, Weak};

thread_local! {
    static WATCHED: RefCell<FxHashMap<Oid, Vec<Weak<Cell<bool>>>>> = RefCell::default();
}

/// Stays fresh until a relation that it depends on is invalidated.
#[derive(Default)]
pub struct Freshness(Rc<Cell<bool>>);

impl Freshness {
    /// Call this before reading what is to be cached, so that no change falls in between.
    pub fn depend_on(&self, relation: Oid) {
        WATCHED.with_borrow_mut(|watched| {
            let caches = watched.entry(relation).or_default();
            caches.retain(|cache| cache.strong_count() > 0);
            caches.push(Rc::downgrade(&self.0));
        });
    }

    /// Renaming a schema invalidates none of its tables.
    pub fn depend_on_schemas(&self) {
        self.depend_on(pg_sys::NamespaceRelationId);
    }

    /// Nor does a role's gaining or losing privileges through another.
    pub fn depend_on_roles(&self) {
        self.depend_on(pg_sys::AuthIdRelationId);
    }

    /// Nor does replacing a function that a table's check uses.
    pub fn depend_on_functions(&self) {
        self.depend_on(pg_sys::ProcedureRelationId);
    }

    pub fn is_fresh(&self) -> bool {
        !self.0.get()
    }
}

pub fn listen() {
    unsafe extern "C-unwind" fn invalidated(_: Datum, relation: Oid) {
        if was_cut_short() {
            return;
        }
        let _ = WATCHED.try_with(|watched| {
            let mut watched = watched.borrow_mut();
            let stale = match relation {
                pg_sys::InvalidOid => watched.drain().flat_map(|(_, caches)| caches).collect(),
                _ => watched.remove(&relation).unwrap_or_default(),
            };
            stale.iter().filter_map(Weak::upgrade).for_each(|cache| cache.set(true));
        });
    }
    unsafe extern "C-unwind" fn catalog_invalidated(catalog: Datum, _: c_int, _: u32) {
        // SAFETY: it has no requirements.
        unsafe { invalidated(catalog, Oid::from(catalog.value() as u32)) }
    }
    // SAFETY: the callbacks call nothing in Postgres, and the library is never unloaded.
    unsafe {
        pg_sys::CacheRegisterRelcacheCallback(Some(invalidated), Datum::null());
        use pg_sys::SysCacheIdentifier::{AUTHMEMROLEMEM, AUTHOID, NAMESPACEOID, PROCOID};
        let (schemas, roles, functions) =
            (pg_sys::NamespaceRelationId, pg_sys::AuthIdRelationId, pg_sys::ProcedureRelationId);
        for (cache, catalog) in
            [(NAMESPACEOID, schemas), (AUTHOID, roles), (AUTHMEMROLEMEM, roles), (PROCOID, functions)]
        {
            pg_sys::CacheRegisterSyscacheCallback(cache as c_int, Some(catalog_invalidated), catalog.to_u32().into());
        }
    }
}

/// Takes effect here with the next command, and in other sessions at commit.
pub fn announce(relation: Oid) {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(relation) }
}

/// Takes in what other sessions have committed, without waiting for the next transaction.
pub fn catch_up() {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::AcceptInvalidationMessages() }
}
