//! Subscribers as they stand, read in batches and turned into JSON.

use super::group::Group;
use super::layout::{Role, at};
use super::member::{Id, Member};
use crate::capture::max_stored_bytes;
use crate::invalid::quoted;
use crate::postgres::error::{Error, Level, code};
use crate::postgres::memory;
use crate::postgres::render::Value;
use crate::postgres::spi::Row;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// JSON text. `None` stands for a value too large to send.
pub type Json = Option<String>;

/// A tag, a form or a field.
#[derive(Clone, Serialize, Deserialize)]
pub struct Named {
    id: Json,
    name: Json,
    account: Option<String>,
}

/// Several accounts may use one id.
#[derive(Default)]
pub struct Names(BTreeMap<Id, Vec<Named>>);

#[derive(Default)]
pub struct Subscriber {
    pub account: Option<String>,
    pub subject_id: String,
    pub id: Json,
    /// The whole `subscriber` object.
    pub json: Json,
    /// Another account's has the same id, and the links do not say whose they are.
    pub is_ambiguous: bool,
    linked_tags: Vec<Id>,
}

/// A subscriber's row, with its lists still open.
struct Draft {
    subscriber: Subscriber,
    details: [Json; 4],
    fields: Vec<Json>,
    tags: Vec<Json>,
}

fn json(value: Value) -> Json {
    value.json(max_stored_bytes()).map(|json| String::from_utf8(json).expect("JSON made of text"))
}

/// A row with no account belongs to all.
fn may_share(one: Option<&str>, other: Option<&str>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

impl Subscriber {
    pub fn only_id(&self, account: &str) -> Self {
        Self {
            account: Some(account.into()),
            subject_id: self.subject_id.clone(),
            id: self.id.clone(),
            ..Self::default()
        }
    }

    pub fn links_to(&self, tag: &Id) -> i32 {
        self.linked_tags.iter().filter(|linked| *linked == tag).count() as i32
    }
}

impl Named {
    pub fn new(id: Option<Value>, name: Option<Value>, account: Option<String>) -> Self {
        let [id, name] = [id, name].map(|value| value.map_or_else(|| Some("null".into()), json));
        Self { id, name, account }
    }

    /// Where a subscriber's own array or object holds the name, the name is also the id.
    pub fn after_itself(name: &str) -> Self {
        let json = serde_json::to_string(name).ok();
        Self { id: json.clone(), name: json, account: None }
    }

    pub fn key_json(&self) -> Json {
        object(&[("id", &self.id)])
    }

    pub fn json(&self) -> Json {
        object(&[("id", &self.id), ("name", &self.name)])
    }

    fn field_json(&self, value: &Json) -> Json {
        object(&[("id", &self.id), ("personalization_tag_name", &self.name), ("value", value)])
    }
}

impl Names {
    pub fn add(&mut self, id: Id, named: Named) {
        self.0.entry(id).or_default().push(named);
    }

    pub fn get(&self, id: &Id, account: Option<&str>) -> Option<&Named> {
        self.0.get(id)?.iter().rfind(|named| may_share(named.account.as_deref(), account))
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.0.keys()
    }
}

/// Each id's subscribers, one for each account that has it.
pub fn subscribers(group: &Group, ids: &[&Id]) -> BTreeMap<Id, Vec<Subscriber>> {
    let ignores_case = group.member(Role::Subscribers).is_some_and(|member| member.ids[at::KEY].ignores_case());
    let mut drafts = BTreeMap::<_, Vec<Draft>>::new();
    group.look_up(Role::Subscribers, ids, |id, account, row| {
        let subject_id = if ignores_case { id.text().to_lowercase() } else { id.text().to_owned() };
        let namesakes = drafts.entry(id).or_default();
        namesakes.retain(|other| other.subscriber.account != account);
        namesakes.push(Draft::read(row, Subscriber { account, subject_id, ..Subscriber::default() }));
    });
    let value = |row: &Row| json(row.value(at::VALUE));
    visit_links(group, (Role::SubscriberFields, Role::Fields), &mut drafts, value, |draft, _, field, value| {
        draft.fields.push(field.field_json(value));
    });
    let add_tag = |draft: &mut Draft, id: &Id, tag: &Named, (): &()| {
        if draft.subscriber.linked_tags.last() != Some(id) {
            draft.tags.push(tag.json());
        }
        draft.subscriber.linked_tags.push(id.clone());
    };
    visit_links(group, (Role::SubscriberTags, Role::Tags), &mut drafts, |_| (), add_tag);
    let finish = |(id, namesakes): (Id, Vec<Draft>)| {
        let is_ambiguous = namesakes.len() > 1 && group.has_links_without_account();
        (id, namesakes.into_iter().map(|draft| Subscriber { is_ambiguous, ..draft.finish() }).collect())
    };
    drafts.into_iter().map(finish).collect()
}

pub fn names<'a>(group: &Group, role: Role, ids: impl Iterator<Item = &'a Id>) -> Names {
    let mut names = Names::default();
    group.look_up(role, &Vec::from_iter(BTreeSet::from_iter(ids)), |id, account, row| {
        names.add(id, Named::new(Some(row.value(at::KEY)), Some(row.value(at::NAME)), account));
    });
    if group.member(Role::Subscribers).is_some_and(Member::has_account) {
        names.0.iter_mut().for_each(|(id, namesakes)| hide_if_shared(role, id, namesakes));
    }
    names
}

/// Of several rows with one id and no account, any could be another account's.
fn hide_if_shared(role: Role, id: &Id, namesakes: &mut Vec<Named>) {
    let mut unowned = namesakes.iter().filter(|named| named.account.is_none());
    let Some(first) = unowned.next() else { return };
    if unowned.any(|other| other.name != first.name) {
        let hidden = Named { name: Some("null".into()), ..first.clone() };
        namesakes.retain(|named| named.account.is_some());
        namesakes.insert(0, hidden);
        Error::new(code::WARNING, format!("several {} have the id {}", role.name(), quoted(id.text())))
            .detail("They could be of different accounts, so no name is sent.")
            .hint(format!("Map {}.account, and call webhooks.watch_subscribers() again.", role.name()))
            .report(Level::Warning);
    }
}

/// The strings in an array of any shape. `None` if it is too large to send.
pub fn own_tags(array: Value) -> Option<BTreeSet<String>> {
    let json = json(array)?;
    memory::expect(32 * json.len());
    let mut unread = Vec::from_iter(serde_json::from_str(&json).ok());
    let mut tags = BTreeSet::new();
    while let Some(json) = unread.pop() {
        match json {
            serde_json::Value::Array(elements) => unread.extend(elements),
            serde_json::Value::String(tag) => drop(tags.insert(tag)),
            _ => {}
        }
    }
    Some(tags)
}

/// The names need no escaping.
pub fn object(members: &[(&str, &Json)]) -> Json {
    let mut parts = Vec::with_capacity(4 * members.len() + 1);
    for (name, value) in members {
        parts.extend([if parts.is_empty() { "{\"" } else { ",\"" }, name, "\":", value.as_ref()?]);
    }
    parts.push("}");
    memory::expect(parts.iter().map(|part| part.len()).sum());
    Some(parts.concat())
}

fn list(elements: Vec<Json>) -> Json {
    Some(["[", &elements.into_iter().collect::<Option<Vec<_>>>()?.join(","), "]"].concat())
}

/// Visits each link whose target exists, in the order of the targets' ids, numbers as numbers.
fn visit_links<T>(
    group: &Group,
    (link, target): (Role, Role),
    drafts: &mut BTreeMap<Id, Vec<Draft>>,
    read: impl Fn(&Row) -> T,
    visit: impl Fn(&mut Draft, &Id, &Named, &T),
) {
    let mut rows = Vec::new();
    group.links(link, at::KEY, &Vec::from_iter(drafts.keys()), |subscriber, target, account, row| {
        memory::push(&mut rows, (subscriber, target, account, read(row)));
    });
    rows.sort_by_cached_key(|(_, target, ..)| (target.text().parse::<i64>().ok(), target.clone()));
    let names = names(group, target, rows.iter().map(|(_, target, ..)| target));
    for (subscriber, target, account, rest) in rows {
        for draft in drafts.get_mut(&subscriber).into_iter().flatten() {
            let own = draft.subscriber.account.as_deref();
            if let Some(named) = names.get(&target, own).filter(|_| may_share(account.as_deref(), own)) {
                visit(draft, &target, named, &rest);
            }
        }
    }
}

impl Draft {
    fn read(row: &Row, subscriber: Subscriber) -> Self {
        let json = |at| json(row.value(at));
        let fields = match json(at::FIELDS) {
            None => vec![None],
            Some(other) if !other.trim_start().starts_with('{') => Vec::new(),
            Some(object) => {
                let members: BTreeMap<String, &serde_json::value::RawValue> =
                    serde_json::from_str(&object).unwrap_or_default();
                members
                    .iter()
                    .map(|(name, value)| Named::after_itself(name).field_json(&Some(value.get().into())))
                    .collect()
            }
        };
        Self {
            subscriber: Subscriber { id: json(at::KEY), ..subscriber },
            details: [at::EMAIL, at::FIRST_NAME, at::STATUS, at::REGISTERED_AT].map(json),
            fields,
            tags: own_tags(row.value(at::TAGS))
                .map_or(vec![None], |tags| tags.iter().map(|tag| Named::after_itself(tag).json()).collect()),
        }
    }

    fn finish(self) -> Subscriber {
        let [email, first_name, status, registered_at] = self.details;
        let json = object(&[
            ("id", &self.subscriber.id),
            ("email", &email),
            ("first_name", &first_name),
            ("status", &status),
            ("registered_at", &registered_at),
            ("fields", &list(self.fields)),
            ("tags", &list(self.tags)),
        ]);
        Subscriber { json, ..self.subscriber }
    }
}
