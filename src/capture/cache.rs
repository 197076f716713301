//! What is worked out once for a trigger, and kept until something that it depends on changes.

use crate::postgres::error::Result;
use crate::postgres::{Oid, invalidation};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

pub trait Cached {
    fn is_current(&self) -> bool;
}

/// Not dropped at exit, when the memory of its plans may be gone.
pub struct Cache<V>(ManuallyDrop<RefCell<FxHashMap<Oid, Rc<V>>>>);

impl<V: Cached> Cache<V> {
    pub fn new() -> Self {
        Self(ManuallyDrop::default())
    }

    /// Nothing is borrowed while `build` or the caller runs, since users' code may fire triggers.
    pub fn get(&self, key: Oid, build: impl Fn() -> Result<Option<V>>) -> Result<Option<Rc<V>>> {
        let known = self.0.borrow().get(&key).cloned();
        if let Some(value) = known.filter(|value| value.is_current()) {
            return Ok(Some(value));
        }
        // A migration that commits meanwhile could make a sound watch look broken.
        let mut built = build()?;
        for _ in 0..3 {
            invalidation::catch_up();
            if built.as_ref().is_some_and(|value| !value.is_current()) {
                built = build()?;
            }
        }
        let Some(value) = built.map(Rc::new) else { return Ok(None) };
        let mut entries = self.0.borrow_mut();
        // Dropped triggers leave entries that nothing asks for again.
        if entries.len() >= 4096 {
            entries.clear();
        }
        entries.insert(key, value.clone());
        Ok(Some(value))
    }
}
