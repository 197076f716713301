//! Subscribers as they stand, read in batches and turned into JSON.

use super::group::Group;
use super::journal::Changes;
use super::layout::{Role, at};
use crate::capture::{max_stored_bytes, write_json};
use crate::postgres::render::Value;
use crate::postgres::spi::Row;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// JSON text. `None` stands for a value too large to send.
type Json = Option<Vec<u8>>;

/// A tag, a form or a field.
#[derive(Clone)]
pub struct Named {
    id: Json,
    name: Json,
}

pub struct Subscriber {
    pub account: Option<String>,
    pub id: Json,
    /// The whole `subscriber` object.
    pub json: Json,
}

/// A subscriber's row, with its lists still open.
struct Draft {
    account: Option<String>,
    details: [Json; 5],
    fields: Vec<Json>,
    tags: Vec<Json>,
}

impl Named {
    pub fn new(id: Option<Value>, name: Option<Value>) -> Self {
        let json =
            |value: Option<Value>| value.map_or_else(|| Some(b"null".to_vec()), |value| value.json(max_stored_bytes()));
        Self { id: json(id), name: json(name) }
    }

    /// Where a subscriber's own array or object holds the name, the name is also the id.
    pub fn after_itself(name: &str) -> Self {
        let mut json = Vec::new();
        write_json(&mut json, name);
        Self { id: Some(json.clone()), name: Some(json) }
    }

    pub fn json(&self) -> Json {
        object(&[("id", &self.id), ("name", &self.name)])
    }

    fn field_json(&self, value: &Json) -> Json {
        object(&[("id", &self.id), ("personalization_tag_name", &self.name), ("value", value)])
    }
}

pub fn subscribers(group: &Group, ids: &Vec<&str>) -> HashMap<String, Subscriber> {
    let drafts = group.look_up(Role::Subscribers, ids, |row| Some((row.value(at::KEY).text()?, Draft::read(row))));
    let mut drafts: HashMap<_, _> = drafts.into_iter().flatten().collect();
    for (subscriber, field, value) in
        links(group, Role::SubscriberFields, Role::Fields, ids, |row| row.value(at::VALUE).json(max_stored_bytes()))
    {
        drafts.entry(subscriber).and_modify(|draft| draft.fields.push(field.field_json(&value)));
    }
    for (subscriber, tag, ()) in links(group, Role::SubscriberTags, Role::Tags, ids, |_| ()) {
        drafts.entry(subscriber).and_modify(|draft| draft.tags.push(tag.json()));
    }
    drafts.into_iter().map(|(id, draft)| (id, draft.finish())).collect()
}

pub fn names<'a>(group: &Group, role: Role, ids: impl Iterator<Item = &'a str>) -> HashMap<String, Named> {
    let ids = Vec::from_iter(BTreeSet::from_iter(ids));
    let read =
        |row: &Row| Some((row.value(at::KEY).text()?, Named::new(Some(row.value(at::KEY)), Some(row.value(at::NAME)))));
    group.look_up(role, &ids, read).into_iter().flatten().collect()
}

/// A deleted tag or form is known by the name that it had.
pub fn name<'a>(existing: &'a HashMap<String, Named>, changes: &'a Changes, role: Role, id: &str) -> Option<&'a Named> {
    existing.get(id).or_else(|| changes.deleted.get(&role)?.get(id))
}

pub fn own_tags(array: Value) -> BTreeSet<String> {
    let tags: Option<Vec<Option<String>>> =
        array.json(max_stored_bytes()).and_then(|json| serde_json::from_slice(&json).ok());
    tags.into_iter().flatten().flatten().collect()
}

pub fn object(members: &[(&str, &Json)]) -> Json {
    let mut out = vec![b'{'];
    for (name, value) in members {
        write_json(&mut out, name);
        out.push(b':');
        out.extend_from_slice(value.as_ref()?);
        out.push(b',');
    }
    *out.last_mut()? = b'}';
    Some(out)
}

fn list(elements: Vec<Json>) -> Json {
    Some([&b"["[..], &elements.into_iter().collect::<Option<Vec<_>>>()?.join(&b','), b"]"].concat())
}

/// Each link whose target exists, in the order of the targets' ids, numbers as numbers.
fn links<T>(
    group: &Group,
    link: Role,
    target: Role,
    ids: &Vec<&str>,
    read: impl Fn(&Row) -> T,
) -> Vec<(String, Named, T)> {
    let rows =
        group.look_up(link, ids, |row| Some((row.value(at::KEY).text()?, row.value(at::TARGET).text()?, read(row))));
    let mut rows: Vec<_> = rows.into_iter().flatten().collect();
    rows.sort_by_cached_key(|(_, target, _)| (target.parse::<i64>().ok(), target.clone()));
    let names = names(group, target, rows.iter().map(|(_, target, _)| target.as_str()));
    rows.into_iter()
        .filter_map(|(subscriber, target, rest)| Some((subscriber, names.get(&target)?.clone(), rest)))
        .collect()
}

impl Draft {
    fn read(row: &Row) -> Self {
        let json = |at| row.value(at).json(max_stored_bytes());
        let fields = match json(at::FIELDS) {
            None => vec![None],
            Some(object) => {
                let members: BTreeMap<String, &serde_json::value::RawValue> =
                    serde_json::from_slice(&object).unwrap_or_default();
                members
                    .iter()
                    .map(|(name, value)| Named::after_itself(name).field_json(&Some(value.get().into())))
                    .collect()
            }
        };
        Self {
            account: row.value(at::ACCOUNT).text(),
            details: [at::KEY, at::EMAIL, at::FIRST_NAME, at::STATUS, at::REGISTERED_AT].map(json),
            fields,
            tags: own_tags(row.value(at::TAGS)).iter().map(|tag| Named::after_itself(tag).json()).collect(),
        }
    }

    fn finish(self) -> Subscriber {
        let [id, email, first_name, status, registered_at] = self.details;
        let json = object(&[
            ("id", &id),
            ("email", &email),
            ("first_name", &first_name),
            ("status", &status),
            ("registered_at", &registered_at),
            ("fields", &list(self.fields)),
            ("tags", &list(self.tags)),
        ]);
        Subscriber { account: self.account, id, json }
    }
}
