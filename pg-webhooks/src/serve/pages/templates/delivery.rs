//! A delivery's page.

use super::controls::Button;
use super::parts::{code_block, duration, empty, excerpt, fact, failure, text, time, url};
use super::{deliveries, json};
use crate::serve::pages::advice;
use crate::serve::pages::fields::Fields;
use crate::serve::pages::rows::{Attempt, Delivery, Labels};
use crate::serve::pages::visit::Visit;
use maud::{Markup, html};

pub fn page(visit: &Visit, delivery: &Delivery, body: Option<&str>, attempts: &[Attempt]) -> Markup {
    let headers = delivery.request_headers.as_ref().map(Labels::pairs).unwrap_or_default();
    html! {
        .heading {
            div {
                a.back href=(visit.url("/deliveries")) { "Deliveries" }
                .title { h1 { (delivery.event_type.as_deref().unwrap_or("Delivery")) } (deliveries::badges(delivery)) }
            }
            (buttons(visit, delivery))
        }
        section.card aria-label="Summary" { (facts(visit, delivery)) }
        .columns {
            section.card aria-labelledby="attempts" {
                .card-head { h2 id="attempts" { "Attempts" } }
                (timeline(delivery, attempts))
            }
            section.card aria-labelledby="request" {
                .card-head { h2 id="request" { "Request" } }
                .card-body {
                    @if delivery.batched == Some(true) {
                        p.muted { "This delivery goes in a batch. The request's body is an array under one signature, and this is one element of it." }
                    }
                    @if let Some(body) = body { (code_block("Body", body, json::indented(body))) }
                    @else { p.muted { "The body is no longer kept." } }
                    h3 { "Custom headers" }
                    @if headers.is_empty() { p.muted { "None. Every request also has the signature's headers." } }
                    @else { dl.headers { @for (name, mask) in &headers { (fact(name, text(mask))) } } }
                }
            }
        }
    }
}

fn buttons(visit: &Visit, delivery: &Delivery) -> Markup {
    let button = |label, rest| Button::new(label, visit.delivery_url(&delivery.id, rest));
    html! {
        .actions {
            @if delivery.state == "pending" { a.button href=(visit.path) data-refresh { "Refresh" } }
            @if visit.can_manage() && delivery.state == "pending" {
                (button("Stop sending", "/cancel").class("danger"))
                (button("Retry now", "/retry").class("primary"))
            } @else if visit.can_manage() && delivery.replayable == Some(true) {
                (button("Replay with current settings", "/replay").with("follow", true).with("use_current", true))
                (button("Replay", "/replay").with("follow", true).class("primary"))
            }
        }
    }
}

fn facts(visit: &Visit, delivery: &Delivery) -> Markup {
    let search = |name: &str, value: &str| {
        let query = Fields(vec![(name.into(), value.into())]).query_string();
        html! { a href={ (visit.url("/deliveries")) (query) } { (text(value)) } }
    };
    let address = url(delivery.url.as_deref().unwrap_or(&delivery.endpoint));
    html! {
        dl.facts {
            (fact("Sent to", html! { a href=(visit.endpoint_url(&delivery.endpoint, "")) { (address) } }))
            (fact("Event id", html! { code { (search("id", &delivery.event_id)) } }))
            (fact("Delivery id", html! { code { (delivery.id) } }))
            (fact("Created", time(delivery.created_at)))
            @if let Some(email) = &delivery.subscriber_email { (fact("Subscriber", search("email", email))) }
            @if let Some(subject) = &delivery.subject { (fact("Subject", search("subject", subject))) }
            @if let Some(id) = &delivery.replay_of { (fact("Replay of", html! { code { a href=(visit.delivery_url(id, "")) { (id) } } })) }
        }
    }
}

pub fn what_to_do(error: &str, status: Option<u16>) -> Markup {
    html! { p.advice { strong { "What to do: " } (advice::for_failure(error, status)) } }
}

fn timeline(delivery: &Delivery, attempts: &[Attempt]) -> Markup {
    // A delivery can end for a reason that is no attempt's, such as being cancelled.
    let ending =
        delivery.error.as_ref().filter(|error| attempts.last().is_none_or(|last| last.error.as_ref() != Some(error)));
    html! {
        @if attempts.is_empty() && ending.is_none() {
            (empty("No HTTP attempt", html! { "It is in the queue. Refresh in a moment." }))
        } @else {
            ol.timeline {
                @if let Some(next) = delivery.next_retry_at { li { h3 { "Next retry" } p.meta { (time(next)) } } }
                @if let Some(error) = ending {
                    li.bad { h3 { @if attempts.is_empty() { "No HTTP attempt" } @else { "Ended" } } p.error { (failure(error)) } (what_to_do(error, None)) }
                }
                @for attempt in attempts.iter().rev() {
                    li class=(if attempt.error.is_some() { "bad" } else { "good" }) {
                        h3 {
                            "Attempt " (attempt.attempt) ": "
                            @if let Some(status) = attempt.http_status { "HTTP " (status) } @else { "no answer" }
                        }
                        p.meta { (time(attempt.attempted_at)) @if let Some(took) = attempt.duration_ms { span { (duration(took)) } } }
                        @if let Some(error) = &attempt.error { p.error { (failure(error)) } }
                        (excerpt(attempt.response_excerpt.as_deref()))
                        @if let Some(error) = &attempt.error { (what_to_do(error, attempt.http_status)) }
                    }
                }
            }
        }
    }
}
