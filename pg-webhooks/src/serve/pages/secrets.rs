//! Making and replacing the secret of an account or of one endpoint.

use super::rows::Secret;
use super::screen::Outcome;
use super::templates::{replies, secret};
use super::visit::Visit;
use crate::serve::database::Query;
use crate::serve::problem::Problem;
use axum::http::StatusCode;

pub fn state(visit: &Visit) -> Query {
    let query = visit.query("SELECT * FROM webhooks.secrets WHERE account = $1 AND coalesce(endpoint, '') = $2");
    query.bind("endpoint", visit.named("endpoint").unwrap_or_default())
}

pub async fn generate(visit: Visit) -> Outcome {
    let value: String = visit.change_one(visit.call("generate_secret", vec![])).await?;
    Ok(replies::result(&visit, "Your signing secret", secret::shown_once(&value), ""))
}

pub async fn rotate(visit: Visit) -> Outcome {
    let present: Secret = visit.read([state(&visit)]).await?.one("secret")?;
    // A form that is sent twice, or from a stale tab, must not end a secret that someone has just copied.
    if visit.fields.get("version") != secret::version(&present) {
        return Err(Problem::new(StatusCode::CONFLICT, "the secret has changed since this page was loaded")
            .hint("It was not rotated again."));
    }
    if !visit.is_confirmed() {
        return Ok(replies::question(&visit, "Rotate the signing secret?", secret::warning(), "Rotate secret"));
    }
    let value: String = visit.change_one(visit.call("rotate_secret", vec![])).await?;
    Ok(replies::result(&visit, "Your new signing secret", secret::shown_once(&value), ""))
}
