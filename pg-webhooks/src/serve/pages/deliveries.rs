//! Finding deliveries, a delivery's page, and its buttons.

use super::rows::{Delivery, Found};
use super::screen::{Outcome, Screen, is_about_input};
use super::templates::parts::count;
use super::templates::{self, questions, replies};
use super::visit::{Listing, Visit};
use crate::serve::database::Value;
use crate::serve::problem::Problem;

pub const FILTERS: &[&str] =
    &["id", "type", "email", "subject", "endpoint", "state", "mode", "since", "until", "before"];

pub async fn find(visit: &Visit, arguments: Vec<(&'static str, Value)>) -> Result<Listing<Delivery>, Problem> {
    let found: Vec<Found> = visit.read([visit.call("search", arguments)]).await?.all()?;
    let next = found.first().and_then(|row| row.next.as_deref()).map(|next| visit.here_with(&[("before", next)]));
    Ok(Listing { rows: found.into_iter().filter_map(|row| row.delivery).collect(), next })
}

pub async fn search(visit: Visit) -> Outcome {
    let found = match find(&visit, visit.fields.arguments(FILTERS)).await {
        Err(problem) if !is_about_input(&problem) => return Err(problem),
        found => found,
    };
    let targets = "SELECT id, url FROM webhooks.list_endpoints($1, 100)";
    let targets = visit.read([visit.query(targets)]).await?.all()?;
    Ok(Screen::form("Deliveries", found.as_ref().err(), templates::deliveries::search(&visit, &targets, &found)))
}

pub async fn show(visit: Visit) -> Outcome {
    let id = visit.named("delivery_id").unwrap_or_default();
    let mut results = visit
        .read([
            visit.call("delivery_payload", vec![]),
            visit.query("SELECT * FROM webhooks.search($1, id => $2, max_rows => 1)").bind("delivery_id", id),
            visit.call("delivery_attempts", vec![]),
        ])
        .await?;
    let (body, delivery): (Option<String>, Delivery) = (results.value()?, results.one("delivery")?);
    let page = templates::delivery::page(&visit, &delivery, body.as_deref(), &results.all()?);
    Ok(Screen::page("Delivery", page))
}

pub async fn replay(visit: Visit) -> Outcome {
    let id: String = visit.change_one(visit.call("replay", visit.fields.arguments(&["use_current"]))).await?;
    let then = if visit.fields.has("follow") { visit.delivery_url(&id, "") } else { String::new() };
    Ok(replies::done(&visit, "The replay is queued.", &then))
}

/// For the delivery or the endpoint that the path names, as is `cancel`.
pub async fn retry(visit: Visit) -> Outcome {
    let due = visit.change_one(visit.call("retry_now", vec![])).await?;
    Ok(replies::done(&visit, &format!("Retrying {} now.", count(due, "delivery", "deliveries")), ""))
}

pub async fn cancel(visit: Visit) -> Outcome {
    if !visit.is_confirmed() {
        visit.read([]).await?;
        return Ok(questions::cancel(&visit));
    }
    let ended = visit.change_one(visit.call("cancel", vec![])).await?;
    Ok(replies::done(&visit, &format!("Stopped {}.", count(ended, "delivery", "deliveries")), ""))
}
