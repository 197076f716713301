//! What a handler answers with.
//!
//! The answer to a button is a page of its own, so that it works with no script. The script shows it over the page
//! that had the button, which keeps a secret out of the history and a reload from repeating the action.

use super::templates::{layout, replies};
use super::visit::Visit;
use crate::serve::problem::Problem;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::Markup;

pub type Outcome = Result<Screen, Problem>;

pub enum Screen {
    Page { status: StatusCode, title: String, content: Markup },
    Redirect { to: String, cookie: Option<String> },
}

impl Screen {
    pub fn page(title: &str, content: Markup) -> Self {
        Self::Page { status: StatusCode::OK, title: title.into(), content }
    }

    /// A form, which may have been refused.
    pub fn form(title: &str, problem: Option<&Problem>, content: Markup) -> Self {
        Self::Page { status: problem.map_or(StatusCode::OK, |problem| problem.status), title: title.into(), content }
    }
}

/// Whether a form can show the problem beside a field.
pub fn is_about_input(problem: &Problem) -> bool {
    let is_named_wrongly = problem.status == StatusCode::NOT_FOUND && problem.field.as_deref() != Some("account");
    problem.status == StatusCode::UNPROCESSABLE_ENTITY || is_named_wrongly
}

pub fn respond(visit: &Visit, outcome: Outcome) -> Response {
    match outcome.unwrap_or_else(|problem| replies::failure(visit, &problem)) {
        Screen::Page { status, title, content } => {
            (status, Html(layout::page(visit, &title, content).into_string())).into_response()
        }
        Screen::Redirect { to, cookie } => {
            (cookie.map(|cookie| [(header::SET_COOKIE, cookie)]), Redirect::to(&to)).into_response()
        }
    }
}
