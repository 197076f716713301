//! Adding and editing an endpoint.

use super::fields::Fields;
use super::rows::{Endpoint, EventType};
use super::screen::{Outcome, Screen, is_about_input};
use super::templates::{self, questions, replies};
use super::visit::Visit;
use super::{account, draft, endpoints};
use crate::serve::database::Query;
use crate::serve::problem::Problem;
use axum::http::StatusCode;

/// The form carries the new endpoint's id, so that sending it twice makes one endpoint.
const NEW_ID: &str = "SELECT 'ep_' || left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 24) AS r";

#[derive(serde::Deserialize)]
struct Created {
    id: String,
    secret: Option<String>,
}

pub async fn show(visit: Visit) -> Outcome {
    form(&visit, None).await
}

pub async fn save(visit: Visit) -> Outcome {
    let outcome = if visit.named("endpoint").is_some() { update(&visit).await } else { create(&visit).await };
    match outcome {
        Err(problem) if belongs_in_form(&problem) => form(&visit, Some(in_words_of_form(problem))).await,
        outcome => outcome,
    }
}

fn belongs_in_form(problem: &Problem) -> bool {
    let asks_too_much = problem.status == StatusCode::FORBIDDEN && problem.field.is_some();
    is_about_input(problem) || asks_too_much || problem.status == StatusCode::CONFLICT
}

/// The database's hints about these speak of JSON and arguments.
fn in_words_of_form(problem: Problem) -> Problem {
    match problem.field.as_deref() {
        Some("oauth2") => problem.hint("Fill in the token URL, client id and client secret together."),
        Some("client_certificate") => problem.hint("Paste the certificate and its key, or go without one."),
        _ => problem,
    }
}

async fn form(visit: &Visit, problem: Option<Problem>) -> Outcome {
    let mut results = visit.read([Query::new(account::CATALOG), Query::new(NEW_ID), endpoints::one(visit)]).await?;
    let (catalog, id): (Vec<EventType>, String) = (results.all()?, results.value()?);
    let saved: Option<Endpoint> = visit.named("endpoint").map(|_| results.one("endpoint")).transpose()?;
    if !visit.can_manage() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "this session can only read"));
    }
    let mut draft: Fields = match (&problem, &saved) {
        (Some(_), _) => visit.fields.clone(),
        (None, Some(saved)) => draft::of_saved(saved, &catalog),
        (None, None) => draft::of_new(&id, &catalog),
    };
    // Whoever has been told of a conflict may save again.
    match (&saved, problem.as_ref().and_then(|problem| problem.field.as_deref())) {
        (Some(saved), Some("version")) => draft.set("version", &saved.updated_at.0.to_string()),
        (None, Some("id")) => draft.set("id", &id),
        _ => {}
    }
    let title = if saved.is_some() { "Edit endpoint" } else { "Add endpoint" };
    let content = templates::endpoint_form::page(visit, title, &draft, &catalog, saved.as_ref(), problem.as_ref());
    Ok(Screen::form(title, problem.as_ref(), content))
}

async fn create(visit: &Visit) -> Outcome {
    let mut arguments = draft::arguments(&visit.fields, None)?;
    arguments.extend(visit.fields.arguments(&["id"]));
    arguments.push(("active", visit.fields.has("active").to_string().into()));
    arguments.push(("profile", visit.site.options.profile.as_str().into()));
    let mut results = visit.change(vec![visit.call("create_endpoint", arguments)]).await.map_err(|problem| {
        match (problem.status, problem.field.as_deref()) {
            (StatusCode::CONFLICT, Some("id")) => {
                Problem::invalid("id", "this form has been saved already").hint("Save again to add another endpoint.")
            }
            _ => problem,
        }
    })?;
    let Created { id, secret } = results.one("endpoint")?;
    Ok(replies::saved(visit, &id, secret.as_deref(), &results.warnings))
}

async fn update(visit: &Visit) -> Outcome {
    let (saved, stats) = endpoints::with_stats(visit).await?;
    if visit.fields.get("version") != saved.updated_at.0.to_string() {
        return Err(Problem::invalid("version", "the endpoint has been changed since this form was opened")
            .hint("Save again to replace those changes with yours, or reload to see them."));
    }
    let mut arguments = draft::arguments(&visit.fields, Some(&saved))?;
    arguments.extend(visit.fields.arguments(&["apply_to_pending"]));
    let mut calls = vec![visit.call("update_endpoint", arguments)];
    match (saved.state != "inactive", visit.fields.has("active")) {
        (true, false) if stats.pending > 0 && !visit.is_confirmed() => {
            return Ok(questions::turn_off(visit, &saved, &stats));
        }
        (true, false) => calls.push(visit.call("disable_endpoint", vec![])),
        (false, true) => calls.push(visit.call("enable_endpoint", vec![])),
        _ => {}
    }
    Ok(replies::saved(visit, &saved.id, None, &visit.change(calls).await?.warnings))
}
