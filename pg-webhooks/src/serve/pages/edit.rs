//! What was changed on an endpoint's form since it was opened, as the arguments of a call.
//!
//! Only changes are sent. A field cannot hold every text exactly, an operator may have set more than this token could
//! ask for, and someone else may have saved meanwhile.

use super::draft::{self, LABEL, one_line};
use super::fields::Fields;
use super::rows::Endpoint;
use super::wording::label;
use crate::serve::database::Value;
use crate::serve::problem::Problem;
use serde_json::{Map, json};
use std::collections::{BTreeMap, BTreeSet};

/// Each with the value that a blank field stands for.
const TEXTS: [(&str, &str); 7] = [
    ("url", ""),
    ("description", ""),
    ("rate_limit", "0"),
    ("max_concurrency", ""),
    ("template", "null"),
    ("batch_size", "0"),
    ("batch_wait", "0"),
];
pub const OAUTH2_OPTIONS: [&str; 3] = ["scope", "audience", "resource"];

pub struct Edit<'a> {
    typed: &'a Fields,
    opened: Fields,
    saved: Option<&'a Endpoint>,
}

impl<'a> Edit<'a> {
    pub fn new(typed: &'a Fields, saved: Option<&'a Endpoint>) -> Self {
        let opened = saved.map(|saved| draft::as_opened(typed).unwrap_or_else(|| draft::of_saved(saved, &[])));
        Self { typed, opened: opened.unwrap_or_default(), saved }
    }

    pub fn changes(&self, name: &str) -> bool {
        differ(self.typed, &self.opened, name)
    }

    pub fn arguments(&self) -> Result<Vec<(&'static str, Value)>, Problem> {
        let mut arguments = Vec::new();
        let is_sent = |name| self.changes(name) || name == "url" && self.saved.is_none();
        for (name, blank) in TEXTS.into_iter().filter(|(name, _)| is_sent(*name)) {
            arguments.push((name, if self.typed.has(name) { self.typed.get(name) } else { blank }.into()));
        }
        if self.changes("ordered") {
            arguments.push(("ordered", self.typed.has("ordered").to_string().into()));
        }
        arguments.extend(self.events().map(|events| ("events", events)));
        arguments.extend(self.headers()?.map(|headers| ("headers", headers.into())));
        arguments.extend(self.filter()?.map(|filter| ("filter", filter.into())));
        arguments.extend(self.credentials());
        Ok(arguments)
    }

    /// The form as if it had been opened as `fresh`, and then edited in the same way.
    pub fn on_top_of(&self, fresh: &Fields) -> Fields {
        let (opened, typed, mut form) = (&self.opened, self.typed, self.typed.clone());
        for name in TEXTS.map(|(name, _)| name).into_iter().chain(["active", "ordered"]) {
            form.set(name, if self.changes(name) { typed } else { fresh }.get(name));
        }
        for name in ["version", "opened"] {
            form.set(name, fresh.get(name));
        }
        let [before, after] = [opened, typed].map(|fields| Vec::from_iter(draft::patterns(fields)));
        form.set("patterns", &merged(draft::patterns(fresh), &before, &after, |pattern| *pattern).join(", "));
        form.0.retain(|(name, _)| name != "events" && !name.starts_with(LABEL));
        form.0
            .extend(merged(ticks(fresh).into_iter(), &ticks(opened), &ticks(typed), |tick| *tick).into_iter().cloned());
        for (left, right) in [("header_name", "header_value"), ("filter_name", "filter_value")] {
            let [mut stored, before, after] = [fresh, opened, typed].map(|fields| fields.pairs(left, right));
            // A header has one row, and a typed value takes the stored one's place.
            stored.retain(|(name, _)| {
                left != "header_name" || !self.given_headers().any(|given| given.eq_ignore_ascii_case(name))
            });
            form.0.retain(|(name, _)| name != left && name != right);
            for (name, value) in merged(stored.into_iter(), &before, &after, |row| *row) {
                form.add(left, name);
                form.add(right, value);
            }
        }
        form
    }

    /// A sentence for each change in `fresh` that this edit would replace.
    pub fn clashes(&self, fresh: &Fields) -> Vec<String> {
        let is_clash =
            |name: &str| self.changes(name) && differ(fresh, &self.opened, name) && differ(fresh, self.typed, name);
        let texts = TEXTS.into_iter().filter(|(name, _)| is_clash(name)).map(|(name, _)| match fresh.get(name) {
            "" => format!("“{}” was cleared.", label(name)),
            theirs => format!("“{}” was set to “{theirs}”.", label(name)),
        });
        let [before, now] = [&self.opened, fresh]
            .map(|fields| BTreeSet::from_iter(fields.all("header_name").into_iter().map(str::to_ascii_lowercase)));
        let has = |names: &BTreeSet<String>, name: &str| names.contains(&name.to_ascii_lowercase());
        // Stored values cannot be read, so there is no telling whether they have changed.
        let headers = self.given_headers().filter_map(|name| match (has(&before, name), has(&now, name)) {
            (false, false) => None,
            (false, true) => Some(format!("The header “{name}” was added.")),
            (true, false) => Some(format!("The header “{name}” was removed.")),
            (true, true) => Some(format!("The header “{name}” may have been given a new value.")),
        });
        let is_stored = |name: &str| self.saved.is_some_and(|saved| saved.credentials.iter().any(|kind| kind == name));
        let credentials = self.credentials().into_iter().filter(|(name, _)| is_stored(name));
        let credentials = credentials.map(|(name, _)| format!("“{}” may have been given a new value.", label(name)));
        texts.chain(headers).chain(credentials).collect()
    }

    fn given_headers(&self) -> impl Iterator<Item = &str> {
        let rows = self.typed.pairs("header_name", "header_value").into_iter();
        rows.filter(|(_, value)| !value.is_empty()).map(|(name, _)| name)
    }

    fn events(&self) -> Option<Value> {
        let opened = draft::chosen_events(&self.opened);
        let stored = self.saved.iter().flat_map(|saved| &saved.events).map(String::as_str);
        (self.saved.is_none() || draft::chosen_events(self.typed) != opened).then(|| {
            Value::array(merged(stored, &opened, &draft::events(self.typed), |event| event.to_ascii_lowercase()))
        })
    }

    fn headers(&self) -> Result<Option<String>, Problem> {
        let [opened, typed] = [&self.opened, self.typed].map(|fields| fields.pairs("header_name", "header_value"));
        // A JSON object could not carry both to the database.
        let mut names = BTreeSet::new();
        if let Some((name, _)) = typed.iter().find(|(name, _)| !names.insert(*name)) {
            return Err(Problem::invalid("headers", format!("the header \"{name}\" is given twice")));
        }
        let stored = self.saved.iter().flat_map(|saved| &saved.header_names).map(|name| (name.as_str(), ""));
        let headers = BTreeMap::from_iter(merged(stored, &opened, &typed, |header| *header));
        Ok((typed != opened).then(|| json!(headers).to_string()))
    }

    fn filter(&self) -> Result<Option<String>, Problem> {
        let [opened, typed] = [&self.opened, self.typed].map(labels);
        // The database would take a half-filled row as it is, and then no event would pass.
        if typed.iter().any(|label| (label.0.is_empty() || label.1.is_empty()) && !opened.contains(label)) {
            return Err(Problem::invalid("filter", "each label needs a name and a value"));
        }
        let stored = self.saved.map(|saved| saved.filter.pairs()).unwrap_or_default();
        let stored = stored.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut filter = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in
            merged(stored, &opened, &typed, |label| [label.0, label.1].map(|text| one_line(text.trim())))
        {
            filter.entry(name).or_default().push(value);
        }
        Ok((typed != opened).then(|| json!(filter).to_string()))
    }

    /// Blank fields keep what is stored, and a ticked `remove` box drops it.
    fn credentials(&self) -> Vec<(&'static str, Value)> {
        let (typed, removed) = (self.typed, self.typed.all("remove"));
        let mut given = typed.arguments(&["client_certificate", "client_key", "ca_certificate"]);
        let names = ["token_url", "client_id", "client_secret"].into_iter().chain(OAUTH2_OPTIONS);
        let starts_over = removed.contains(&"oauth2");
        if !starts_over || names.clone().any(|name| typed.has(name)) {
            let names = names.filter(|name| typed.has(name) || starts_over || removed.contains(name));
            let oauth2 = Map::from_iter(names.map(|name| (name.into(), typed.get(name).into())));
            given.extend((!oauth2.is_empty()).then(|| ("oauth2", json!(oauth2).to_string().into())));
        }
        for (name, nothing) in [("oauth2", "{}"), ("client_certificate", ""), ("ca_certificate", "")] {
            if removed.contains(&name) && !given.iter().any(|(other, _)| *other == name) {
                given.push((name, nothing.into()));
            }
        }
        given
    }
}

fn differ(one: &Fields, other: &Fields, name: &str) -> bool {
    one.get(name).lines().ne(other.get(name).lines())
}

fn ticks(fields: &Fields) -> Vec<&(String, String)> {
    fields.0.iter().filter(|(name, _)| name == "events" || name.starts_with(LABEL)).collect()
}

/// Sorted.
fn labels(fields: &Fields) -> Vec<(&str, &str)> {
    let ticked = fields.0.iter().filter_map(|(name, value)| Some((name.strip_prefix(LABEL)?, value.as_str())));
    BTreeSet::from_iter(ticked.chain(fields.pairs("filter_name", "filter_value"))).into_iter().collect()
}

/// The stored items without those that the edit took out, and then those that it added. `shown` is how the form has an item.
fn merged<T: Copy, K: Ord>(
    stored: impl Iterator<Item = T>,
    opened: &[T],
    typed: &[T],
    shown: impl Fn(&T) -> K,
) -> Vec<T> {
    let [before, after] = [opened, typed].map(|items| BTreeSet::from_iter(items.iter().map(&shown)));
    let kept = stored.filter(|item| after.contains(&shown(item)) == before.contains(&shown(item)));
    kept.chain(typed.iter().copied().filter(|item| !before.contains(&shown(item)))).collect()
}
