//! Subscribers as they stand, read in batches and turned into JSON.

use super::group::Group;
use super::layout::{Role, at};
use crate::capture::{max_stored_bytes, write_json};
use crate::postgres::render::Value;
use crate::postgres::spi::Row;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// JSON text. `None` stands for a value too large to send.
pub type Json = Option<Vec<u8>>;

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
    linked_tags: Vec<String>,
}

/// A subscriber's row, with its lists still open.
#[derive(Default)]
struct Draft {
    account: Option<String>,
    details: [Json; 5],
    fields: Vec<Json>,
    tags: Vec<Json>,
    linked_tags: Vec<String>,
}

impl Subscriber {
    pub fn links_to(&self, tag: &str) -> i32 {
        self.linked_tags.iter().filter(|linked| *linked == tag).count() as i32
    }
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

    /// Stands for a row of a table that cannot be read, whose id is all that is known.
    pub fn unread(group: &Group, role: Role, id: &str) -> Option<Self> {
        let is_number =
            group.member(role).filter(|member| !member.is_readable())?.id_columns().next()?.key_type == "bigint";
        Some(Self {
            id: if is_number && id.parse::<i64>().is_ok() { Some(id.into()) } else { Self::after_itself(id).id },
            name: None,
        })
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

pub fn subscribers(group: &Group, ids: &[&str]) -> HashMap<String, Subscriber> {
    let mut drafts: HashMap<_, _> = group.look_up(Role::Subscribers, ids, Draft::read).into_iter().collect();
    for (id, unread) in ids.iter().filter_map(|id| Some((*id, Named::unread(group, Role::Subscribers, id)?))) {
        drafts.entry(id.into()).or_default().details[at::KEY] = unread.id;
    }
    let value = |row: &Row| row.value(at::VALUE).json(max_stored_bytes());
    visit_links(group, (Role::SubscriberFields, Role::Fields), &mut drafts, value, |draft, _, field, value| {
        draft.fields.push(field.field_json(&value));
    });
    visit_links(
        group,
        (Role::SubscriberTags, Role::Tags),
        &mut drafts,
        |_| (),
        |draft, id, tag, ()| {
            if draft.linked_tags.last() != Some(&id) {
                draft.tags.push(tag.json());
            }
            draft.linked_tags.push(id);
        },
    );
    drafts.into_iter().map(|(id, draft)| (id, draft.finish())).collect()
}

pub fn names<'a>(group: &Group, role: Role, ids: impl Iterator<Item = &'a str>) -> HashMap<String, Named> {
    let ids = Vec::from_iter(BTreeSet::from_iter(ids));
    let read = |row: &Row| Named::new(Some(row.value(at::KEY)), Some(row.value(at::NAME)));
    group.look_up(role, &ids, read).into_iter().collect()
}

/// The strings in an array of any shape. `None` if it is too large to send.
pub fn own_tags(array: Value) -> Option<BTreeSet<String>> {
    let mut unread = Vec::from_iter(serde_json::from_slice(&array.json(max_stored_bytes())?).ok());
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

/// Visits each link whose target exists, in the order of the targets' ids, numbers as numbers.
fn visit_links<T>(
    group: &Group,
    (link, target): (Role, Role),
    drafts: &mut HashMap<String, Draft>,
    read: impl Fn(&Row) -> T,
    visit: impl Fn(&mut Draft, String, &Named, T),
) {
    let mut rows = group.links(link, at::KEY, &drafts.keys().map(String::as_str).collect::<Vec<_>>(), read);
    rows.sort_by_cached_key(|(_, target, _)| (target.parse::<i64>().ok(), target.clone()));
    let names = names(group, target, rows.iter().map(|(_, target, _)| target.as_str()));
    for (subscriber, target, rest) in rows {
        if let Some((draft, named)) = drafts.get_mut(&subscriber).zip(names.get(&target)) {
            visit(draft, target, named, rest);
        }
    }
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
            tags: own_tags(row.value(at::TAGS))
                .map_or(vec![None], |tags| tags.iter().map(|tag| Named::after_itself(tag).json()).collect()),
            linked_tags: Vec::new(),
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
        Subscriber { account: self.account, id, json, linked_tags: self.linked_tags }
    }
}
