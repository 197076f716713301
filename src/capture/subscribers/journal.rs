//! What this transaction has done to subscribers so far.
//!
//! A change is written as facts that stop and start being true. Summing them gives the net
//! change in any order, so a change that is undone or repeated counts for nothing.

use super::group::GroupKey;
use super::layout::Role;
use super::snapshot::Named;
use crate::postgres::transaction::{self, SavepointId};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    Exists,
    /// A hash of the built-in details, or of one custom field and its value.
    Detail(u64),
    Status(u64),
    Unsubscribed,
    Tag(Box<str>),
    /// An element of the subscriber's own array, which is both the id and the name.
    OwnTag(Box<str>),
    Submitted(Box<str>),
}

pub enum Note {
    Fact { subscriber: Rc<str>, fact: Fact, weight: i32 },
    Deleted(Role, Box<(String, Named)>),
}

struct Entry {
    savepoint: SavepointId,
    group: Rc<GroupKey>,
    note: Note,
}

#[derive(Default)]
pub struct Changes {
    /// In the order of their first change.
    pub subscribers: Vec<(Rc<str>, Vec<(Fact, i32)>)>,
    positions: HashMap<Rc<str>, usize>,
    pub deleted: HashMap<Role, BTreeMap<String, Named>>,
}

thread_local! {
    static ENTRIES: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

pub fn add(group: &Rc<GroupKey>, notes: Vec<Note>) {
    let savepoint = transaction::current_savepoint();
    ENTRIES.with_borrow_mut(|entries| {
        entries.extend(notes.into_iter().map(|note| Entry { savepoint, group: group.clone(), note }))
    });
}

pub fn savepoint_rolled_back(savepoint: SavepointId) {
    ENTRIES.with_borrow_mut(|entries| while entries.pop_if(|entry| entry.savepoint >= savepoint).is_some() {});
}

pub fn transaction_ended() {
    ENTRIES.take();
}

pub fn take() -> Option<Vec<(Rc<GroupKey>, Changes)>> {
    let mut groups: Vec<(Rc<GroupKey>, Changes)> = Vec::new();
    for Entry { group, note, .. } in Some(ENTRIES.take()).filter(|entries| !entries.is_empty())? {
        let position = groups.iter().position(|(key, _)| *key == group).unwrap_or_else(|| {
            groups.push((group, Changes::default()));
            groups.len() - 1
        });
        groups[position].1.add(note);
    }
    Some(groups)
}

impl Changes {
    pub fn add(&mut self, note: Note) {
        match note {
            Note::Deleted(role, named) => drop(self.deleted.entry(role).or_default().insert(named.0, named.1)),
            Note::Fact { subscriber, fact, weight } => {
                let position = *self.positions.entry(subscriber.clone()).or_insert(self.subscribers.len());
                if position == self.subscribers.len() {
                    self.subscribers.push((subscriber, Vec::new()));
                }
                self.subscribers[position].1.push((fact, weight));
            }
        }
    }

    /// Sums the weights of equal facts, and drops those that come to nothing.
    pub fn net(&mut self) {
        for (_, facts) in &mut self.subscribers {
            facts.sort_unstable();
            facts.dedup_by(|(fact, weight), (kept, sum)| {
                *sum += if fact == kept { *weight } else { 0 };
                fact == kept
            });
            facts.retain(|(_, sum)| *sum != 0);
        }
    }
}
