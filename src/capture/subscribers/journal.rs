//! What this transaction has done to subscribers so far.
//!
//! A change is written as facts that stop and start being true. Summing them gives the net
//! change in any order, so a change that is undone or repeated counts for nothing.

use super::group::Origin;
use super::layout::Role;
use super::snapshot::Named;
use crate::postgres::Oid;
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

impl Fact {
    /// The tag or form that it refers to.
    pub fn target(&self) -> Option<(Role, &str)> {
        match self {
            Self::Tag(id) => Some((Role::Tags, id)),
            Self::Submitted(id) => Some((Role::Forms, id)),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub enum Note {
    Fact { subscriber: Rc<str>, fact: Fact, weight: i32 },
    Deleted(Role, Box<(String, Named)>),
}

#[derive(Clone)]
struct Entry {
    savepoint: SavepointId,
    origin: Rc<Origin>,
    note: Note,
}

/// A subscriber's id, and its facts with their weights.
pub type Changed = (Rc<str>, Vec<(Fact, i32)>);

pub type Pending = Vec<(Rc<Origin>, Changes)>;

#[derive(Default)]
struct Journal {
    entries: Vec<Entry>,
    settlements: Vec<Settlement>,
}

/// Says that a table's notes among the first entries have already become events.
struct Settlement {
    savepoint: SavepointId,
    subscribers: Oid,
    entry_count: usize,
}

#[derive(Default)]
pub struct Changes {
    /// In the order of their first change.
    pub subscribers: Vec<Changed>,
    positions: HashMap<Rc<str>, usize>,
    pub deleted: HashMap<Role, BTreeMap<String, Named>>,
}

thread_local! {
    static JOURNAL: RefCell<Journal> = RefCell::default();
}

pub fn add(origin: &Rc<Origin>, notes: Vec<Note>) {
    let savepoint = transaction::current_savepoint();
    let entries = notes.into_iter().map(|note| Entry { savepoint, origin: origin.clone(), note });
    JOURNAL.with_borrow_mut(|journal| journal.entries.extend(entries));
}

pub fn savepoint_rolled_back(savepoint: SavepointId) {
    let _ = JOURNAL.try_with(|journal| {
        let Journal { entries, settlements } = &mut *journal.borrow_mut();
        while entries.pop_if(|entry| entry.savepoint >= savepoint).is_some() {}
        settlements.retain(|settlement| settlement.savepoint < savepoint);
    });
}

/// A session that is ending aborts its transaction after the journal is gone.
pub fn transaction_ended() {
    let _ = JOURNAL.try_with(RefCell::take);
}

pub fn take() -> Option<Pending> {
    let Journal { entries, settlements } = JOURNAL.take();
    (!entries.is_empty()).then(|| gather(entries.into_iter().enumerate(), &settlements))
}

/// Leaves the table's notes in place, since a savepoint may undo the events made from them.
pub fn settle(subscribers: Oid) -> Pending {
    let savepoint = transaction::current_savepoint();
    JOURNAL.with_borrow_mut(|Journal { entries, settlements }| {
        let own = entries.iter().cloned().enumerate().filter(|(_, entry)| entry.origin.subscribers == subscribers);
        let pending = gather(own, settlements);
        settlements.push(Settlement { savepoint, subscribers, entry_count: entries.len() });
        pending
    })
}

fn gather(entries: impl Iterator<Item = (usize, Entry)>, settlements: &[Settlement]) -> Pending {
    let mut pending = Pending::new();
    for (number, Entry { origin, note, .. }) in entries {
        if settlements.iter().any(|settled| settled.subscribers == origin.subscribers && number < settled.entry_count) {
            continue;
        }
        let position = pending.iter().position(|(known, _)| *known == origin).unwrap_or_else(|| {
            pending.push((origin, Changes::default()));
            pending.len() - 1
        });
        pending[position].1.add(note);
    }
    pending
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
