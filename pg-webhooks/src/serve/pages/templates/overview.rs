//! The operator's first page: health, backlog and throughput.

use super::chart;
use super::controls::Button;
use super::parts::{badge, count, fact, number, time_or};
use crate::serve::pages::period::Period;
use crate::serve::pages::rows::{Backlog, Bucket, Check};
use crate::serve::pages::visit::Visit;
use maud::{Markup, html};

/// Where the view `backlog` stops counting.
const MOST_COUNTED: i64 = 100_000;

pub fn page(visit: &Visit, checks: &[Check], backlog: &Backlog, period: Period, activity: &[Bucket]) -> Markup {
    let (failing, passing): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check.ok == Some(false));
    let fails = |name: &str| failing.iter().any(|check| check.name == name);
    let release = |label| Button::new(label, visit.site.url("/operator/release"));
    html! {
        .heading {
            div { h1 { "Overview" } p.muted { "Delivery for all accounts in this database." } }
            .actions {
                a.button href=(visit.here_with(&[])) data-refresh { "Refresh" }
                @if visit.can_manage() {
                    @if fails("copy") {
                        (release("Release, cancelling the backlog").with("backlog", "cancel"))
                        (release("Release, sending the backlog").with("backlog", "send"))
                    } @else if fails("held") {
                        (release("Release all").class("primary"))
                    } @else {
                        (Button::new("Hold all", visit.site.url("/operator/hold")).class("danger"))
                    }
                }
            }
        }
        section.card aria-labelledby="health" {
            .card-head { .title {
                h2 id="health" { "Health" }
                @if failing.is_empty() { (badge("good", "All checks pass")) }
                @else { (badge("bad", &count(failing.len() as i64, "check fails", "checks fail"))) }
            } }
            .card-body {
                @for check in &failing {
                    .callout.bad {
                        strong { (check.name) }
                        @if let Some(detail) = &check.detail { p { (detail) } }
                        @if let Some(hint) = &check.hint { p { strong { "What to do: " } (hint) } }
                    }
                }
                ul.chips.passing aria-label="Checks that pass" { @for check in &passing { li { (check.name) } } }
            }
        }
        section.card aria-labelledby="backlog" {
            .card-head { h2 id="backlog" { "Backlog" } a href=(visit.site.url("/operator/failing")) { "Failing endpoints" } }
            dl.figures {
                (fact("Pending deliveries", html! { (number(backlog.pending)) @if backlog.pending >= MOST_COUNTED { "+" } }))
                (fact("Oldest was queued", time_or(backlog.oldest_pending_at, "—")))
            }
        }
        (chart::card(visit, "Throughput", period, activity))
    }
}
