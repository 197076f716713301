//! Turns a route's action into queries, and their rows into the response.

use super::input::{Arguments, Input};
use super::json;
use super::route::{Action, Route};
use crate::serve::database::{Answer, Query, Session};
use crate::serve::problem::Problem;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::value::RawValue;
use std::collections::HashMap;

const USUAL_ROWS: usize = 50;
const MAX_ROWS: usize = 1000;

pub async fn answer(route: &Route, session: Session, input: Input) -> Result<Response, Problem> {
    let in_body = Vec::from_iter(input.given.iter().map(|(name, _)| *name).filter(|_| route.method != Method::GET));
    let queries = match route.action {
        Action::Call(function) => vec![call(route, function, input.all())],
        Action::CallForAll(function) => {
            vec![call(route, function, [input.all(), vec![("all_accounts", "true".into())]].concat())]
        }
        Action::CallAndRead(function, sql) => {
            let read = shaped(route, statement(sql, input.path.clone()));
            vec![Query::call(function, input.all()).json(), read]
        }
        Action::One(sql) | Action::All(sql) => vec![shaped(route, statement(sql, input.path))],
        Action::Page(sql, key) => return page(route, &session, sql, key, input).await,
        Action::Search => return search(route, &session, input).await,
        Action::Emit => unreachable!("events have their own way"),
    };
    let Answer { mut results, warnings } =
        session.run(queries).await.map_err(|problem| problem.about_body(&in_body))?;
    let mut rows = results.pop().unwrap_or_default();
    if route.gives_list() {
        return Ok(list(&rows, None));
    }
    let Some(mut row) = rows.pop() else {
        let mut problem = Problem::new(StatusCode::NOT_FOUND, "there is no such resource");
        problem.field = route.path_names.last().map(|name| (*name).into());
        return Err(problem);
    };
    if route.warns {
        row.insert_str(row.len() - 1, &format!(r#","warnings":{}"#, serde_json::json!(warnings)));
    }
    Ok(if route.output.is_some() { json(route.status, row) } else { route.status.into_response() })
}

fn statement(sql: &'static str, path: Arguments) -> Query {
    path.into_iter().fold(Query::new(sql), |query, (name, value)| query.bind(name, value))
}

fn call(route: &Route, function: &'static str, arguments: Arguments) -> Query {
    let query = Query::call(function, arguments);
    shaped(
        route,
        match Vec::from_iter(columns(route))[..] {
            [only] => query.push(" (").push(only).push(")"),
            _ => query,
        },
    )
}

fn columns(route: &Route) -> impl Iterator<Item = &'static str> {
    route.output.into_iter().flat_map(|shape| shape.fields()).map(|field| field.name)
}

/// Only the columns that the document promises, whatever a later version of the extension adds.
fn shaped(route: &Route, query: Query) -> Query {
    if route.output.is_some() { query.columns(columns(route)).json() } else { query.json() }
}

async fn page(
    route: &Route,
    session: &Session,
    sql: &'static str,
    key: &'static str,
    mut input: Input,
) -> Result<Response, Problem> {
    let size = input.take("max_rows").map_or(Some(USUAL_ROWS), |size| size.parse().ok());
    let Some(size @ 1..=MAX_ROWS) = size else {
        session.check().await?;
        return Err(Problem::invalid("max_rows", format!("max_rows must be between 1 and {MAX_ROWS}")));
    };
    let mut query = statement(sql, std::mem::take(&mut input.path)).columns(["*"]).push(" WHERE true");
    for (name, value) in input.given {
        let (column, operator) = if name == "after" { (key, " > ") } else { (name, " = ") };
        query = query.push(" AND ").push(column).push(operator).push_value(name, value);
    }
    let query = query.push(" ORDER BY ").push(key).push(" LIMIT ").push_value("max_rows", (size + 1).to_string());
    let mut rows = session.run(vec![shaped(route, query)]).await?.results.concat();
    let next = (rows.len() > size).then(|| member(&rows[size - 1], key)).flatten();
    rows.truncate(size);
    Ok(list(&rows, next))
}

async fn search(route: &Route, session: &Session, input: Input) -> Result<Response, Problem> {
    let query = Query::call("search", input.all()).columns(columns(route).chain(["next"])).json();
    let mut rows = session.run(vec![query]).await?.results.concat();
    let next = rows.first().and_then(|row| member(row, "next"));
    // A page that found nothing has one row, which only carries the cursor.
    if rows.first().is_some_and(|row| member(row, "id").is_none()) {
        rows.clear();
    }
    for row in &mut rows {
        row.replace_range(row.rfind(r#","next":"#).expect("the last column")..row.len() - 1, "");
    }
    Ok(list(&rows, next))
}

/// As text, or `None` for a null.
fn member(row: &str, name: &str) -> Option<String> {
    let members: HashMap<String, &RawValue> = serde_json::from_str(row).ok()?;
    let json = members.get(name)?.get();
    serde_json::from_str(json).unwrap_or_else(|_| Some(json.into()))
}

fn list(rows: &[String], next: Option<String>) -> Response {
    json(StatusCode::OK, format!(r#"{{"data":[{}],"next":{}}}"#, rows.join(","), serde_json::json!(next)))
}
