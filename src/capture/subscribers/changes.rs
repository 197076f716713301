//! A transaction's net change to each subscriber.
//!
//! A change is written as facts that stop and start being true. Summing them gives the net
//! change in any order, so a change that is undone or repeated counts for nothing.

use super::group::Group;
use super::layout::{Role, at};
use super::member::Id;
use super::snapshot::{self, Named, Names};
use super::{events, turns};
use crate::capture::commit::{Erasures, Netting};
use crate::capture::journal::{Entry, Origin};
use crate::postgres::error::Result;
use crate::postgres::{Oid, memory};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, btree_map};
use std::rc::Rc;

/// A batch of subscribers is sized to give about this much JSON.
const BATCH_BYTES: usize = 2 << 20;
const MAX_BATCH: usize = 1000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fact {
    Exists,
    /// A hash of the built-in details, or of one custom field and its value.
    Detail(u64),
    Status(u64),
    Unsubscribed,
    Tag(Id),
    /// An element of the subscriber's own array, which is both the id and the name.
    OwnTag(String),
    Submitted(Id),
    /// A hash of the whole subscriber, as it was when its events were made before the commit.
    SentEarly(u64),
}

/// What one row's change says of one subscriber: its id as text, the row's account if it has one, and weighted facts.
#[derive(Serialize, Deserialize)]
pub struct Note(pub String, pub Option<String>, pub Vec<(Fact, i32)>);

#[derive(Clone, Copy)]
pub struct Sum {
    pub weight: i32,
    /// The number of the last entry that added to it.
    pub number: u64,
}

pub struct Changed {
    pub id: Id,
    pub facts: BTreeMap<(Fact, Option<String>), Sum>,
    /// The first account that the subscriber's own row had, and whether it has had another.
    pub first_account: Option<String>,
    pub has_moved: bool,
    /// For each account, the last hash that was sent early, and its entry's number.
    pub sent_early: BTreeMap<Option<String>, (u64, u64)>,
}

/// The tags, forms and fields that the transaction deleted.
#[derive(Default)]
pub struct DeletedNames(pub BTreeMap<Role, Names>);

struct Changes<'a> {
    group: Rc<Group>,
    deleted: &'a DeletedNames,
    erasures: &'a Erasures,
    /// Nothing but the commit follows.
    is_last: bool,
    batch: Vec<Changed>,
    batch_size: usize,
}

impl Fact {
    /// The tag or form that it refers to.
    pub fn target(&self) -> Option<(Role, &Id)> {
        match self {
            Self::Tag(id) => Some((Role::Tags, id)),
            Self::Submitted(id) => Some((Role::Forms, id)),
            _ => None,
        }
    }
}

impl Changed {
    /// Whether its id has come to exist, and has not only moved from another account.
    fn is_new(&self) -> bool {
        let mut sums = self.facts.iter().filter(|((fact, _), _)| *fact == Fact::Exists).peekable();
        sums.peek().is_some() && sums.all(|(_, sum)| sum.weight > 0)
    }
}

impl DeletedNames {
    pub fn add(&mut self, entry: Entry) {
        memory::expect(8 * entry.body.len());
        let (role, id, named): (_, _, Named) = serde_json::from_slice(entry.body).expect("an entry of ours");
        self.0.entry(role).or_default().add(id, named);
    }

    /// With no cascade, the links to a deleted tag or field stay behind and fire no trigger.
    pub fn unlink(&self, subscribers: Oid, mut add: impl FnMut(Entry)) -> Result<()> {
        let Some(group) = Group::locked(subscribers)? else { return Ok(()) };
        for (link, role) in [(Role::SubscriberFields, Role::Fields), (Role::SubscriberTags, Role::Tags)] {
            let Some(deleted) = self.0.get(&role) else { continue };
            for ids in Vec::from_iter(deleted.ids()).chunks(MAX_BATCH) {
                let remaining = snapshot::names(&group, role, ids.iter().copied());
                group.links(link, at::TARGET, ids, |subscriber, target, account, _| {
                    let is_named_in = |names: &Names| names.get(&target, account.as_deref()).is_some();
                    if is_named_in(deleted) && !is_named_in(&remaining) {
                        let fact = if role == Role::Tags { Fact::Tag(target) } else { Fact::Detail(0) };
                        let body = serde_json::to_vec(&Note(subscriber.text().into(), account, vec![(fact, -1)]))
                            .expect("plain fields");
                        add(Entry {
                            origin: Origin::Subscribers(subscribers),
                            key: subscriber.key(),
                            number: u64::MAX,
                            body: &body,
                        });
                    }
                });
            }
        }
        Ok(())
    }
}

pub fn netting<'a>(
    subscribers: Oid,
    deleted: &'a DeletedNames,
    erasures: &'a Erasures,
    is_last: bool,
) -> Result<Option<Box<dyn Netting + 'a>>> {
    let Some(group) = Group::locked(subscribers)? else { return Ok(None) };
    Ok(Some(Box::new(Changes { group, deleted, erasures, is_last, batch: Vec::new(), batch_size: 8 })))
}

impl Netting for Changes<'_> {
    fn take(&mut self, entry: Entry) -> Result<()> {
        memory::expect(8 * entry.body.len());
        let Note(text, account, facts) = serde_json::from_slice(entry.body).expect("an entry of ours");
        if self.batch.last().is_none_or(|last| last.id.key() != entry.key) {
            if self.batch.len() >= self.batch_size {
                self.finish()?;
            }
            let id = Id::new(String::from_utf8_lossy(entry.key).into_owned(), text);
            let (facts, sent_early) = Default::default();
            self.batch.push(Changed { id, facts, first_account: None, has_moved: false, sent_early });
        }
        let changed = self.batch.last_mut().expect("just pushed");
        for (fact, weight) in facts {
            if let Fact::SentEarly(hash) = fact {
                changed.sent_early.insert(account.clone(), (hash, entry.number));
                continue;
            }
            if let (Fact::Exists, Some(account)) = (&fact, &account) {
                changed.has_moved |= changed.first_account.get_or_insert_with(|| account.clone()) != account;
            }
            match changed.facts.entry((fact, account.clone())) {
                btree_map::Entry::Vacant(place) => drop(place.insert(Sum { weight, number: entry.number })),
                btree_map::Entry::Occupied(sum) if sum.get().weight == -weight => drop(sum.remove()),
                btree_map::Entry::Occupied(mut sum) => {
                    *sum.get_mut() = Sum { weight: sum.get().weight + weight, number: entry.number }
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.batch.retain(|changed| !changed.facts.is_empty() || !changed.sent_early.is_empty());
        let bytes = memory::with_scratch(|| -> Result<_> {
            if self.is_last {
                let contested = self.batch.iter().filter(|changed| self.group.needs_turn(changed.is_new()));
                turns::take(self.group.subscribers, contested.map(|changed| &changed.id))?;
            }
            Ok(events::emit(&self.group, &self.batch, self.deleted, self.erasures, self.is_last))
        })?;
        self.batch_size = (BATCH_BYTES * self.batch.len() / bytes.max(1)).clamp(1, MAX_BATCH.min(4 * self.batch_size));
        self.batch.clear();
        Ok(())
    }
}
