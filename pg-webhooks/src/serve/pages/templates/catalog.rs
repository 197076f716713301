//! The event types, with their examples.

use super::json;
use super::parts::{badge, code_block, empty, heading, text};
use crate::serve::pages::rows::{EventType, Target};
use crate::serve::pages::visit::Visit;
use maud::{Markup, html};

pub fn page(visit: &Visit, types: &[EventType], targets: &[Target]) -> Markup {
    let chosen = types.iter().find(|known| known.r#type == visit.fields.get("type")).or(types.first());
    html! {
        (heading("Event catalog", "The events that an endpoint can subscribe to."))
        @if let Some(chosen) = chosen {
            .catalog {
                nav.card aria-label="Event types" {
                    @for known in types {
                        a href={ (visit.here_with(&[("type", &known.r#type)])) "#type" }
                            aria-current=[(known.r#type == chosen.r#type).then_some("true")] {
                            code { (known.r#type) }
                            @if let Some(description) = &known.description { small { (text(description)) } }
                        }
                    }
                }
                (details(visit, chosen, targets))
            }
        } @else {
            .card { (empty("No event types are listed", html! { "An endpoint can still subscribe to all events, or to a type by its name." })) }
        }
    }
}

fn details(visit: &Visit, known: &EventType, targets: &[Target]) -> Markup {
    let labels = known.labels.pairs();
    html! {
        section.card id="type" aria-labelledby="type-name" {
            .card-head { div {
                .title { h2 id="type-name" { (known.r#type) } @if !known.available { (badge("plain", "Not sent yet")) } }
                @if let Some(description) = &known.description { p.muted { (text(description)) } }
            } }
            .card-body {
                @if !labels.is_empty() { ul.chips aria-label="Labels" { @for (name, value) in &labels { li { (name) ": " (text(value)) } } } }
                @if let Some(example) = &known.example { (code_block("Example of its data", example, json::indented(example))) }
                @else { p.muted { "This type has no example." } }
                @if let Some(schema) = &known.schema { (code_block("JSON Schema", schema.get(), json::indented(schema.get()))) }
            }
            @if known.example.is_some() && visit.can_manage() {
                form.card-foot method="post" action=(visit.url("/catalog/send")) {
                    @if targets.is_empty() {
                        p.muted { "To send this example, " a href=(visit.url("")) { "add or turn on an endpoint" } "." }
                    } @else {
                        input type="hidden" name="type" value=(known.r#type);
                        select name="endpoint" aria-label="Endpoint" { @for target in targets { option value=(target.id) { (target.url) } } }
                        button.button.primary { "Send example" }
                    }
                }
            }
        }
    }
}
