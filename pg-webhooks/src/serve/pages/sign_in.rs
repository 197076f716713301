//! Sessions. The cookie holds the token itself, so the program keeps nothing, and a revocation works at once.

use super::screen::{Outcome, Screen};
use super::templates::sign_in::form;
use super::visit::Visit;
use crate::serve::problem::Problem;
use axum::http::{HeaderMap, StatusCode, header};

const COOKIE: &str = "webhooks_session";

pub fn token_in(headers: &HeaderMap) -> &str {
    // The host application's cookies come along, and need not be ASCII.
    let cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut cookies = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    cookies.find(|(name, _)| *name == COOKIE).map_or("", |(_, token)| token)
}

/// `SameSite` is not enough: it lets sibling subdomains through, and is off when the pages may be framed.
pub fn require_own_origin(headers: &HeaderMap) -> Result<(), Problem> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let is_own = match text("sec-fetch-site") {
        Some(site) => site == "same-origin",
        // Browsers send that header only over HTTPS and to loopback.
        None => text("origin")
            .and_then(|origin| origin.split_once("://"))
            .is_some_and(|(_, host)| Some(host) == text("host")),
    };
    let foreign = Problem::new(StatusCode::FORBIDDEN, "the form was sent from another site, so nothing was done");
    is_own.then_some(()).ok_or(foreign)
}

pub async fn home(visit: Visit) -> Outcome {
    if visit.token.is_empty() {
        return Ok(Screen::Redirect { to: visit.site.url("/login"), cookie: None });
    }
    visit.read([]).await?;
    Ok(Screen::Redirect { to: start_page(&visit), cookie: None })
}

pub async fn show(visit: Visit) -> Outcome {
    Ok(form(&visit, None))
}

pub async fn sign_in(visit: Visit) -> Outcome {
    let candidate = visit.with_token(visit.fields.get("token"));
    let refusal = match candidate.read([]).await.map(|_| candidate.viewer().expect("a query has run")) {
        Err(problem) if problem.status.is_server_error() => return Err(problem),
        Err(mut problem) => {
            problem.field = Some("token".into());
            problem.hint("Open this page again from your application, which makes a new link.")
        }
        Ok(viewer) if viewer.access == "emit" => {
            Problem::invalid("token", "this token can only send events").hint("Use one with read or manage access.")
        }
        Ok(viewer) if visit.fields.has("link") && !viewer.is_brief => {
            Problem::invalid("token", "a link takes only a token that expires within 24 hours")
                .hint("Links linger in mail and chat. Paste a longer-lived token here instead.")
        }
        Ok(_) => {
            let cookie = Some(cookie(&visit, &candidate.token));
            return Ok(Screen::Redirect { to: start_page(&candidate), cookie });
        }
    };
    Ok(form(&visit, Some(refusal)))
}

pub async fn sign_out(visit: Visit) -> Outcome {
    Ok(Screen::Redirect { to: visit.site.url("/login"), cookie: Some(cookie(&visit, "") + "; Max-Age=0") })
}

fn start_page(visit: &Visit) -> String {
    match visit.viewer().and_then(|viewer| viewer.account.as_deref()) {
        Some(account) => visit.account_url(account, ""),
        None => visit.site.url("/operator"),
    }
}

/// It outlives the token, so that a page can say that the session has expired.
fn cookie(visit: &Visit, token: &str) -> String {
    let options = &visit.site.options;
    let reach = match (options.allow_frame.is_empty(), visit.header("origin").starts_with("https:")) {
        (false, _) => "Secure; SameSite=None; Partitioned",
        (true, true) => "Secure; SameSite=Lax",
        (true, false) => "SameSite=Lax",
    };
    let path = if options.base_path.is_empty() { "/" } else { &options.base_path };
    format!("{COOKIE}={token}; Path={path}; HttpOnly; {reach}")
}
