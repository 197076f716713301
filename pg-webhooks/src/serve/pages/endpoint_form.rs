//! Adding and editing an endpoint.

use super::edit::Edit;
use super::fields::Fields;
use super::rows::{Endpoint, EventType};
use super::screen::{Outcome, Screen, is_about_input};
use super::templates::{self, questions, replies};
use super::visit::Visit;
use super::{account, draft, endpoints, wording};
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

/// The database speaks of JSON and arguments.
fn in_words_of_form(mut problem: Problem) -> Problem {
    // Problems with these quote what was typed.
    if !matches!(problem.field.as_deref(), Some("url" | "events" | "headers" | "filter" | "template")) {
        problem.message = wording::with_labels(&problem.message);
        problem.detail = problem.detail.as_deref().map(wording::with_labels);
    }
    match problem.field.as_deref() {
        Some("if_updated_at") => {
            Problem::invalid("version", "the endpoint has been changed since this form was opened")
                .hint("The form now shows those changes with yours on top. Save again to keep what it shows.")
        }
        Some("headers") if wording::is_about_moving(&problem) => {
            problem.hint("Type each header's value, or remove its row.")
        }
        Some("oauth2") => problem
            .hint("OAuth2 needs a token URL, a client id and a client secret. Give the secret again for another URL."),
        Some("client_certificate") => problem.hint("Paste the certificate and its key, or go without one."),
        _ => problem,
    }
}

async fn form(visit: &Visit, mut problem: Option<Problem>) -> Outcome {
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
    match (&saved, problem.as_mut()) {
        (Some(saved), Some(problem)) if problem.field.as_deref() == Some("version") => {
            let (edit, fresh) = (Edit::new(&visit.fields, Some(saved)), draft::of_saved(saved, &catalog));
            let clashes = edit.clashes(&fresh).join(" ");
            problem.detail = (!clashes.is_empty()).then(|| format!("Your edit would replace this: {clashes}"));
            draft = edit.on_top_of(&fresh);
        }
        (None, Some(problem)) if problem.field.as_deref() == Some("id") => draft.set("id", &id),
        _ => {}
    }
    let title = if saved.is_some() { "Edit endpoint" } else { "Add endpoint" };
    let content = templates::endpoint_form::page(visit, title, &draft, &catalog, saved.as_ref(), problem.as_ref());
    Ok(Screen::form(title, problem.as_ref(), content))
}

async fn create(visit: &Visit) -> Outcome {
    let mut arguments = Edit::new(&visit.fields, None).arguments()?;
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
    let edit = Edit::new(&visit.fields, Some(&saved));
    let mut arguments = edit.arguments()?;
    arguments.extend(visit.fields.arguments(&["apply_to_pending"]));
    // The database checks it under the endpoint's lock, which also shows that `saved` is still what is stored.
    arguments.push(("if_updated_at", visit.fields.get("version").into()));
    let mut calls = vec![visit.call("update_endpoint", arguments)];
    let is_on = saved.state != "inactive";
    match (is_on, if edit.changes("active") { visit.fields.has("active") } else { is_on }) {
        (true, false) if stats.pending > 0 && !visit.is_confirmed() => {
            return Ok(questions::turn_off(visit, &saved, &stats));
        }
        (true, false) => calls.push(visit.call("disable_endpoint", vec![])),
        (false, true) => calls.push(visit.call("enable_endpoint", vec![])),
        _ => {}
    }
    Ok(replies::saved(visit, &saved.id, None, &visit.change(calls).await?.warnings))
}
