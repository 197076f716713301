//! An endpoint as the fields of its form, and those fields as the arguments of a call.

use super::fields::Fields;
use super::rows::{Endpoint, EventType};
use crate::serve::database::Value;
use crate::serve::problem::Problem;
use serde_json::{Map, json};
use std::collections::{BTreeMap, BTreeSet};

/// Starts the name of a checkbox for one value of a label that the catalog knows.
pub const LABEL: &str = "label:";

pub fn of_new(id: &str, catalog: &[EventType]) -> Fields {
    let mut draft = Fields::default();
    draft.add("id", id);
    draft.add("active", "on");
    catalog.iter().for_each(|known| draft.add("events", &known.r#type));
    if catalog.is_empty() {
        draft.add("events", "*");
    }
    draft
}

pub fn of_saved(endpoint: &Endpoint, catalog: &[EventType]) -> Fields {
    let mut draft = Fields::default();
    draft.add("version", endpoint.updated_at.0);
    draft.add("url", &endpoint.url);
    draft.add("description", one_line(endpoint.description.as_deref().unwrap_or_default()));
    draft.add("max_concurrency", endpoint.max_concurrency);
    draft.add("rate_limit", endpoint.rate_limit.map(|rate| rate.to_string()).unwrap_or_default());
    draft.add("active", if endpoint.state == "inactive" { "" } else { "on" });
    draft.add("ordered", if endpoint.ordered { "on" } else { "" });
    let mut patterns = Vec::new();
    for event in &endpoint.events {
        match catalog.iter().find(|known| known.r#type.eq_ignore_ascii_case(event)) {
            Some(known) => draft.add("events", &known.r#type),
            None if event == "*" => draft.add("events", event),
            None => patterns.push(event.as_str()),
        }
    }
    draft.add("patterns", patterns.join(", "));
    for name in &endpoint.header_names {
        draft.add("header_name", name);
        draft.add("header_value", "");
    }
    let known = known_labels(catalog);
    for pair in endpoint.filter.pairs() {
        if known.contains(&pair) {
            draft.add(&format!("{LABEL}{}", pair.0), pair.1);
        } else {
            draft.add("filter_name", one_line(&pair.0));
            draft.add("filter_value", one_line(&pair.1));
        }
    }
    draft
}

/// A browser drops the line breaks of a text field, which would run words together.
fn one_line(text: &str) -> String {
    text.replace("\r\n", " ").replace(['\r', '\n'], " ")
}

/// Sorted, so that a label's values are together.
pub fn known_labels(catalog: &[EventType]) -> Vec<(String, String)> {
    BTreeSet::from_iter(catalog.iter().flat_map(|known| known.labels.pairs())).into_iter().collect()
}

pub fn events(draft: &Fields) -> Vec<&str> {
    let ticked = draft.all("events");
    if ticked.contains(&"*") {
        // It covers the other boxes, but not the patterns, which may ask for notices.
        return ["*"].into_iter().chain(patterns(draft)).collect();
    }
    ticked.into_iter().chain(patterns(draft)).collect()
}

fn patterns(draft: &Fields) -> impl Iterator<Item = &str> {
    draft.get("patterns").split([',', ' ']).filter(|pattern| !pattern.is_empty())
}

pub fn arguments(draft: &Fields, saved: Option<&Endpoint>) -> Result<Vec<(&'static str, Value)>, Problem> {
    let mut arguments = vec![
        ("url", draft.get("url").into()),
        ("events", Value::array(events(draft))),
        ("headers", headers(draft)?.into()),
        ("ordered", draft.has("ordered").to_string().into()),
        ("rate_limit", if draft.has("rate_limit") { draft.get("rate_limit") } else { "0" }.into()),
    ];
    // These go only if they were edited. A field cannot hold every text exactly, and an operator may have set more
    // than this token could ask for.
    let opened = saved.map(|saved| of_saved(saved, &[])).unwrap_or_default();
    if draft.get("description") != opened.get("description") {
        arguments.push(("description", draft.get("description").into()));
    }
    if draft.get("max_concurrency") != opened.get("max_concurrency") {
        arguments.extend(draft.arguments(&["max_concurrency"]));
    }
    if labels(draft) != labels(&opened) {
        arguments.push(("filter", filter(draft, &opened)?.into()));
    }
    arguments.extend(credentials(draft));
    Ok(arguments)
}

fn headers(draft: &Fields) -> Result<String, Problem> {
    let mut headers = Map::new();
    for (name, value) in draft.pairs("header_name", "header_value") {
        // A JSON object could not carry both to the database.
        if headers.insert(name.into(), value.into()).is_some() {
            return Err(Problem::invalid("headers", format!("the header \"{name}\" is given twice")));
        }
    }
    Ok(json!(headers).to_string())
}

fn labels(draft: &Fields) -> BTreeSet<(&str, &str)> {
    let ticked = draft.0.iter().filter_map(|(name, value)| Some((name.strip_prefix(LABEL)?, value.as_str())));
    ticked.chain(draft.pairs("filter_name", "filter_value")).collect()
}

fn filter(draft: &Fields, opened: &Fields) -> Result<String, Problem> {
    let (mut filter, stored) = (BTreeMap::<_, Vec<_>>::new(), labels(opened));
    for (name, value) in labels(draft) {
        // The database would take a half-filled row as it is, and then no event would pass.
        if (name.is_empty() || value.is_empty()) && !stored.contains(&(name, value)) {
            return Err(Problem::invalid("filter", "each label needs a name and a value"));
        }
        filter.entry(name).or_default().push(value);
    }
    Ok(json!(filter).to_string())
}

/// Blank fields keep what is stored, and a ticked `remove` box drops it.
fn credentials(draft: &Fields) -> Vec<(&'static str, Value)> {
    let mut given = draft.arguments(&["client_certificate", "client_key", "ca_certificate"]);
    let oauth2 = ["token_url", "client_id", "client_secret", "scope", "audience", "resource"];
    let oauth2 = Map::from_iter(
        oauth2.into_iter().filter(|name| draft.has(name)).map(|name| (name.into(), draft.get(name).into())),
    );
    if !oauth2.is_empty() {
        given.push(("oauth2", json!(oauth2).to_string().into()));
    }
    for (name, nothing) in [("oauth2", "{}"), ("client_certificate", ""), ("ca_certificate", "")] {
        if draft.all("remove").contains(&name) && !given.iter().any(|(other, _)| *other == name) {
            given.push((name, nothing.into()));
        }
    }
    given
}
