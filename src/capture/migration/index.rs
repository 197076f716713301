//! Finds watches by the names that they use, so that a statement does not have to read them all.
//!
//! Each session keeps it until a watch is defined or rewritten. It may list too many, and never too few.

use crate::capture::stored::{Stored, Trigger};
use crate::capture::words::words;
use crate::postgres::invalidation::{self, Freshness};
use crate::postgres::{Oid, catalog, extension};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

#[derive(PartialEq, Eq, Hash)]
pub enum Key {
    /// A word in the name of something that it uses. The empty word is in every name.
    Uses(String),
    /// A word in its condition or its search path.
    Spells(String),
    /// The whole identity of something that it uses.
    Needs(String),
    /// It is still in storage format 1.
    Unbound,
}

#[derive(Default)]
struct Index {
    triggers: HashMap<Key, Vec<Oid>>,
    freshness: Freshness,
}

thread_local! {
    static INDEX: RefCell<Option<Rc<Index>>> = const { RefCell::new(None) };
}

impl Key {
    /// The setting quote_all_identifiers changes how Postgres spells an identity.
    pub fn needs(identity: &str) -> Self {
        Self::Needs(identity.replace('"', ""))
    }
}

/// The word to look a name up by.
pub fn longest_word(name: &str) -> String {
    words(name).max_by_key(String::len).unwrap_or_default()
}

pub fn find(keys: impl IntoIterator<Item = Key>) -> Vec<Trigger> {
    invalidation::catch_up();
    let known = INDEX.with_borrow(Clone::clone).filter(|index| index.freshness.is_fresh());
    let index = known.unwrap_or_else(|| Rc::new(Index::load()));
    INDEX.set(Some(index.clone()));
    let found: Vec<_> = keys.into_iter().filter_map(|key| index.triggers.get(&key)).flatten().copied().collect();
    Trigger::by_ids(&found)
}

pub fn outdate() {
    if extension::is_updated() {
        invalidation::announce(marker());
    }
}

/// Any table of ours could carry the news. This one is seldom vacuumed, which would do the same.
fn marker() -> Oid {
    catalog::internal_relation(c"former_name")
}

impl Index {
    fn load() -> Self {
        let mut index = Self::default();
        index.freshness.depend_on(marker());
        for trigger in Trigger::looking_outside() {
            for key in trigger.stored().as_ref().map(keys).unwrap_or_default() {
                index.triggers.entry(key).or_default().push(trigger.oid);
            }
        }
        index
    }
}

fn keys(stored: &Stored) -> Vec<Key> {
    let uses = |name: &String| Vec::from_iter(words(name).chain([String::new()]).map(Key::Uses));
    match stored {
        Stored::Subscribers(watch) => {
            let (schema, table) = &watch.subscribers;
            [schema, table].into_iter().flat_map(uses).chain((!watch.bound).then_some(Key::Unbound)).collect()
        }
        Stored::Table(watch) => {
            let Some(binding) = &watch.binding else { return vec![Key::Unbound] };
            let spelt = binding.condition.iter().chain([&watch.search_path]).flat_map(|sql| words(sql));
            let needed = binding.uses.iter().map(|identity| Key::needs(identity));
            binding.uses.iter().flat_map(uses).chain(spelt.map(Key::Spells)).chain(needed).collect()
        }
    }
}
