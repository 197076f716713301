//! What is asked before a step that cannot be undone.

use super::parts::{count, text, url};
use super::replies::{ask, question};
use crate::serve::pages::rows::{Endpoint, Stats};
use crate::serve::pages::screen::Screen;
use crate::serve::pages::visit::Visit;
use maud::{Markup, html};

fn backlog(stats: &Stats) -> Markup {
    html! { @if stats.pending > 0 { p.callout.warn { (count(stats.pending, "pending delivery", "pending deliveries")) " will fail." } } }
}

pub fn turn_off(visit: &Visit, endpoint: &Endpoint, stats: &Stats) -> Screen {
    let body = html! {
        p { (url(&endpoint.url)) " will get no events. After you turn it on again, you can recover those that it missed." }
        (backlog(stats))
    };
    question(visit, "Turn off this endpoint?", body, "Turn off")
}

pub fn delete(visit: &Visit, endpoint: &Endpoint, stats: &Stats) -> Screen {
    let body = html! { p { (url(&endpoint.url)) " will get no more events. This cannot be undone." } (backlog(stats)) };
    question(visit, "Delete this endpoint?", body, "Delete endpoint")
}

pub fn recover(visit: &Visit, missed: i64, resumes: bool) -> Screen {
    let body = html! {
        p { "The endpoint has missed " strong { (count(missed, "event", "events")) } ". What it missed will be sent to its present URL." }
    };
    ask(visit, "Recover missed events?", body, if resumes { "Resume and recover" } else { "Recover" }, "primary")
}

pub fn cancel(visit: &Visit) -> Screen {
    let body =
        html! { p { "What is pending will be marked as failed, and not tried again. You can replay it later." } };
    question(visit, "Stop sending?", body, "Stop sending")
}

pub fn hold_all(visit: &Visit) -> Screen {
    let body =
        html! { p { "No account will get any webhook until you release it. Events keep queueing, and none is lost." } };
    question(visit, "Hold all sending?", body, "Hold all")
}

pub fn release_copy(visit: &Visit) -> Screen {
    let body = html! {
        p { "This database will send to the endpoints of the one that it was copied from." }
        p.callout.warn {
            @if visit.fields.get("backlog") == "send" { "Its backlog will be sent, though the original may have sent it already." }
            @else { "Its backlog will be marked as failed." }
        }
    };
    question(visit, "Let this copy send?", body, "Release")
}

pub fn retract(visit: &Visit, events: i64) -> Screen {
    let events = count(events, "event", "events");
    let body = html! {
        p {
            "This matches " strong { (events) } " in "
            @if visit.fields.has("account") { "the account " (text(visit.fields.get("account"))) } @else { strong { "all accounts" } }
            ". Their pending deliveries will fail, and they can never be replayed or recovered."
        }
    };
    question(visit, &format!("Retract {events}?"), body, "Retract")
}

pub fn revoke(visit: &Visit) -> Screen {
    let body =
        html! { p { "Whatever uses " code { (visit.fields.get("id")) } " will be refused from its next request on." } };
    question(visit, "Revoke this token?", body, "Revoke token")
}
