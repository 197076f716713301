//! The triggers of a subscriber watch: a changed row becomes notes in the journal.

use super::family::Relative;
use super::group::Group;
use super::journal::{self, Fact, Note};
use super::layout::{Role, at};
use super::snapshot::{Named, own_tags};
use crate::capture::definition::Trigger;
use crate::capture::table::Table;
use crate::capture::{Cache, Cached, max_stored_bytes};
use crate::postgres::Oid;
use crate::postgres::error::Result;
use crate::postgres::invalidation::Freshness;
use crate::postgres::privilege::SAFE_PATH;
use crate::postgres::render::{Value, as_owner, with_standard_formats};
use crate::postgres::spi::Row;
use crate::postgres::trigger::Firing;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

/// One trigger on one table or partition.
struct Source {
    group: Rc<Group>,
    role: Role,
    /// Where the role's columns are in this partition's rows.
    indexes: Vec<Option<usize>>,
    owner: Option<Oid>,
    freshness: Freshness,
}

impl Cached for Source {
    fn is_current(&self) -> bool {
        self.freshness.is_fresh() && self.group.is_current()
    }
}

pub fn note_change(firing: &Firing) -> Result<()> {
    thread_local! {
        static SOURCES: Cache<Oid, Source> = Cache::new();
    }
    let Some(source) = SOURCES.with(|sources| sources.get(firing.trigger, || Source::load(firing)))? else {
        return Ok(());
    };
    let notes = match source.owner {
        Some(owner) => as_owner(owner, SAFE_PATH, || source.notes(firing)),
        None => with_standard_formats(|| source.notes(firing)),
    };
    journal::add(&source.group.origin, notes);
    Ok(())
}

impl Source {
    fn load(firing: &Firing) -> Result<Option<Self>> {
        let Some(own) = Trigger::find(firing.trigger).and_then(Relative::new) else { return Ok(None) };
        let freshness = Freshness::default();
        let partition = Table::read(firing.relation, &freshness);
        let Some((group, partition)) = own.subscribers().map_or(Ok(None), Group::cached)?.zip(partition) else {
            return Ok(None);
        };
        // A trigger that only imitates one of the watch's notes nothing.
        let role = own.definition.role;
        let member = group.member(role).filter(|member| member.table.oid == own.trigger.relation);
        let columns = member.map_or(&[][..], |member| &member.columns);
        let indexes = columns.iter().map(|column| Some(partition.column(&column.as_ref()?.name)?.index)).collect();
        let owner =
            member.filter(|_| !columns.iter().flatten().all(|column| column.is_plain)).map(|member| member.table.owner);
        Ok(Some(Self { group, role, indexes, owner, freshness }))
    }

    fn notes<'a>(&self, firing: &'a Firing) -> Vec<Note> {
        if let (Some(old), Some(new)) = (&firing.old, &firing.new)
            && self.indexes.iter().flatten().all(|&index| old.value(index).is_identical(new.value(index)))
        {
            return Vec::new();
        }
        let keyed = |row: &'a Option<Row>| row.as_ref().and_then(|row| Some((row, self.id(row, at::KEY)?)));
        if let Role::Fields | Role::Tags | Role::Forms = self.role {
            let named = |row| Named::new(self.value(row, at::KEY), self.value(row, at::NAME));
            return Vec::from_iter(
                keyed(&firing.old).map(|(row, key)| Note::Deleted(self.role, (key, named(row)).into())),
            );
        }
        let [ended, begun] = [&firing.old, &firing.new].map(|row| {
            let Some((row, key)) = keyed(row) else { return BTreeSet::new() };
            let subscriber: Rc<str> = key.into();
            self.facts(row).into_iter().map(|fact| (subscriber.clone(), fact)).collect()
        });
        // Notes are held until commit, so what an update leaves as it was takes none.
        let changed =
            ended.difference(&begun).map(|fact| (fact, -1)).chain(begun.difference(&ended).map(|fact| (fact, 1)));
        changed
            .map(|((subscriber, fact), weight)| Note::Fact {
                subscriber: subscriber.clone(),
                fact: fact.clone(),
                weight,
            })
            .collect()
    }

    fn facts(&self, row: &Row) -> Vec<Fact> {
        let target = || self.id(row, at::TARGET).map(Box::from);
        match self.role {
            Role::SubscriberFields => vec![Fact::Detail(self.hash(row, &[at::TARGET, at::VALUE]))],
            Role::SubscriberTags => target().map(Fact::Tag).into_iter().collect(),
            Role::FormSubmissions => target().map(Fact::Submitted).into_iter().collect(),
            _ => {
                let details = self.hash(row, &[at::EMAIL, at::FIRST_NAME, at::REGISTERED_AT, at::FIELDS]);
                let mut facts = vec![Fact::Exists, Fact::Detail(details), Fact::Status(self.hash(row, &[at::STATUS]))];
                if self.is_unsubscribed(row) {
                    facts.push(Fact::Unsubscribed);
                }
                facts.extend(
                    self.value(row, at::TAGS)
                        .and_then(own_tags)
                        .unwrap_or_default()
                        .into_iter()
                        .map(|tag| Fact::OwnTag(tag.into())),
                );
                facts
            }
        }
    }

    /// The status may be text, an enum, a number or a boolean.
    fn is_unsubscribed(&self, row: &Row) -> bool {
        let json = self.value(row, at::STATUS).and_then(|status| status.json(max_stored_bytes())).unwrap_or_default();
        let status = serde_json::from_slice(&json).unwrap_or_else(|_| String::from_utf8_lossy(&json).into_owned());
        status.trim().to_lowercase() == self.group.definition.unsubscribed_status.to_lowercase()
    }

    fn hash(&self, row: &Row, columns: &[usize]) -> u64 {
        let mut hasher = DefaultHasher::new();
        for &at in columns {
            self.value(row, at).map(Value::stored_bytes).hash(&mut hasher);
        }
        hasher.finish()
    }

    fn id(&self, row: &Row, at: usize) -> Option<String> {
        self.group.member(self.role)?.id(at, self.value(row, at)?)
    }

    fn value<'a>(&self, row: &'a Row, at: usize) -> Option<Value<'a>> {
        self.indexes.get(at)?.map(|index| row.value(index))
    }
}
