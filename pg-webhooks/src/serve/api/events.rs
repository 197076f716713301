//! `POST .../events`: one event or an array of them, in one statement.

use super::input::{Input, Members, parse_json};
use super::json;
use super::route::Route;
use crate::serve::database::{Query, Session, Value};
use crate::serve::problem::Problem;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde_json::value::RawValue;

pub const MAX_EVENTS: usize = 1000;
const KEY: &str = "idempotency_key";

pub enum Events {
    One(Input),
    /// For each field that any of them has, all of their values.
    Many(Vec<(&'static str, &'static str, Value)>),
}

pub fn parse(route: &Route, headers: &HeaderMap, body: &[u8]) -> Result<Events, Problem> {
    let key = headers.get("idempotency-key").map(|value| str::from_utf8(value.as_bytes())).transpose();
    let key = key.map_err(|_| Problem::invalid(KEY, "Idempotency-Key must be UTF-8"))?;
    if key == Some("") {
        return Err(Problem::invalid(KEY, "Idempotency-Key must not be empty"));
    }
    let event = |members, key: Option<String>| {
        let mut event = Input::default();
        event.add_members(&route.input, members)?;
        if event.get(KEY).is_none() {
            event.given.extend(key.map(|key| (KEY, key.into())));
        }
        Ok::<_, Problem>(event)
    };
    if !body.trim_ascii_start().starts_with(b"[") {
        return event(parse_json(body)?, key.map(Into::into)).map(Events::One);
    }
    let items: Vec<&RawValue> = parse_json(body)?;
    if !(1..=MAX_EVENTS).contains(&items.len()) {
        let status = if items.is_empty() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::PAYLOAD_TOO_LARGE };
        return Err(Problem::new(
            status,
            format!("an array must have 1 to {MAX_EVENTS} events, and this has {}", items.len()),
        ));
    }
    let events = items.iter().enumerate().map(|(index, item)| {
        let members = parse_json::<Members>(item.get().as_bytes());
        members.and_then(|members| event(members, key.map(|key| format!("{key}/{index}")))).map_err(|mut problem| {
            problem.detail = Some(format!("The event's index is {index}."));
            problem
        })
    });
    let mut events = events.collect::<Result<Vec<_>, _>>()?;
    let columns = route.input.iter().filter_map(|field| {
        let values = Vec::from_iter(events.iter_mut().map(|event| event.take(field.name)));
        values.iter().any(Option::is_some).then(|| (field.name, field.kind.cast(), Value::Texts(values)))
    });
    Ok(Events::Many(columns.collect()))
}

pub async fn emit(session: &Session, input: Input, events: Events) -> Result<Response, Problem> {
    let mut query = Query::new("SELECT webhooks.emit(");
    for (name, value) in input.path {
        query = query.push(name).push(" => ").push_value(name, value);
    }
    let (query, is_many) = match events {
        Events::One(event) => {
            for (name, value) in event.given {
                query = query.push(", ").push(name).push(" => ").push_value(name, value);
            }
            (query.push(") FROM "), false)
        }
        Events::Many(columns) => {
            for (name, cast, values) in columns {
                query = query.push(", ").push(name).push(" => unnest(").push_value(name, values).push(")").push(cast);
            }
            (query.push(") FROM "), true)
        }
    };
    let ids = session.run_alone(query).await.map_err(|problem| problem.about_body(&["endpoint"]))?;
    // Ids need no escaping.
    let ids = Vec::from_iter(ids.iter().map(|id| format!(r#"{{"id":"{id}"}}"#))).join(",");
    Ok(json(StatusCode::CREATED, if is_many { format!(r#"{{"data":[{ids}],"next":null}}"#) } else { ids }))
}
