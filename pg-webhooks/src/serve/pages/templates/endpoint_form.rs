//! The form that adds or edits an endpoint.

use super::controls::Form;
use super::parts::{badge, capitalized, text};
use crate::serve::pages::draft;
use crate::serve::pages::edit::OAUTH2_OPTIONS;
use crate::serve::pages::fields::Fields;
use crate::serve::pages::rows::{Endpoint, EventType};
use crate::serve::pages::visit::Visit;
use crate::serve::pages::wording::label;
use crate::serve::problem::Problem;
use maud::{Markup, html};

const OPTIONS: &[&str] = &["max_concurrency", "rate_limit", "batch_size", "batch_wait", "template"];
const CREDENTIALS: &[&str] = &["oauth2", "client_certificate", "client_key", "ca_certificate"];
const KEPT: &str = "Stored value kept";

pub fn page(
    visit: &Visit,
    title: &str,
    typed: &Fields,
    catalog: &[EventType],
    saved: Option<&Endpoint>,
    problem: Option<&Problem>,
) -> Markup {
    let form = Form { visit, typed, problem };
    let stored_headers = saved.map_or(&[][..], |saved| &saved.header_names);
    html! {
        .heading.narrow { div { a.back href=(visit.url("")) { "Endpoints" } h1 { (title) } } }
        form.card.narrow method="post" action=(visit.path) {
            @for name in ["id", "version", "opened"] { input type="hidden" name=(name) value=(typed.get(name)); }
            .card-body.form {
                (form.other_error(&[&["url", "description", "events", "headers", "filter"], OPTIONS, CREDENTIALS].concat()))
                (form.text("url", label("url"), "https://example.com/webhooks", "A public HTTPS address that accepts POST requests."))
                (form.text("description", label("description"), "Optional", ""))
                (events(&form, catalog))
                fieldset {
                    legend { (label("headers")) }
                    p.help { "Sent with every request. A value is never shown again, and is not kept for another server's URL." }
                    (pairs(&form, "header", "Header", stored_headers))
                    (form.error("headers", label("headers")))
                }
                (form.checkbox("active", "on", html! { "Active" }, "An inactive endpoint gets no events."))
            }
            (filters(&form, catalog))
            (options(&form, saved.is_some()))
            (credentials(&form, saved.map_or(&[][..], |saved| &saved.credentials)))
            .card-foot { a.button href=(visit.url("")) { "Cancel" } button.button.primary { "Save" } }
        }
    }
}

fn events(form: &Form, catalog: &[EventType]) -> Markup {
    html! {
        fieldset.events {
            legend { "Events" }
            (form.checkbox("events", "*", html! { "All events" }, "Including types that are added later."))
            @if !catalog.is_empty() {
                .types {
                    .types-head {
                        span.help { "Or choose the types" }
                        button.link type="button" data-tick="all" { "Select all" }
                        button.link type="button" data-tick="none" { "Clear" }
                    }
                    @for known in catalog {
                        @let name = html! { code { (known.r#type) } @if !known.available { " " (badge("plain", "Not sent yet")) } };
                        (form.checkbox("events", &known.r#type, name, known.description.as_deref().unwrap_or_default()))
                    }
                }
            }
            @if form.is_wrong("events") && draft::events(form.typed).is_empty() {
                p.error role="alert" tabindex="-1" { "Choose at least one event." }
            } @else {
                (form.error("events", "Events"))
            }
            (form.text("patterns", "Other types or patterns", "order.*, invoice.paid", ""))
        }
    }
}

/// Rows of a name and a value. The script adds more from the template.
fn pairs(form: &Form, kind: &str, label: &str, stored: &[String]) -> Markup {
    let (name_field, value_field) = (format!("{kind}_name"), format!("{kind}_value"));
    let row = |name: &str, value: &str| {
        let is_stored = stored.iter().any(|other| other.eq_ignore_ascii_case(name));
        html! {
            .pair {
                input type="text" name=(name_field) value=(name) placeholder="Name" aria-label={ (label) " name" }
                    autocomplete="off" autocapitalize="off" spellcheck="false";
                input type="text" name=(value_field) value=(value) placeholder=(if is_stored { KEPT } else { "Value" })
                    aria-label={ (label) " value" } autocomplete="off" autocapitalize="off" spellcheck="false" dir="auto";
                button.button.quiet type="button" data-remove { "Remove" }
            }
        }
    };
    html! {
        .pairs {
            @for (name, value) in form.typed.pairs(&name_field, &value_field) { (row(name, value)) }
            template { (row("", "")) }
            button.button type="button" data-add { "Add " (label.to_lowercase()) }
        }
    }
}

fn filters(form: &Form, catalog: &[EventType]) -> Markup {
    let is_set = form.typed.0.iter().any(|(name, _)| name == "filter_name" || name.starts_with(draft::LABEL));
    html! {
        details.fold open[is_set] {
            summary { "Filters" span.help { "Only events with certain labels" } }
            .form {
                p.help { "An event must have one of the values for every label that you name, such as a product or a domain. Add a row for each value." }
                @for values in draft::known_labels(catalog).chunk_by(|one, other| one.0 == other.0) {
                    fieldset {
                        legend { (capitalized(&values[0].0)) }
                        .actions { @for (name, value) in values { (form.checkbox(&format!("{}{name}", draft::LABEL), value, text(value), "")) } }
                    }
                }
                (pairs(form, "filter", "Label", &[]))
                (form.error("filter", "Filters"))
            }
        }
    }
}

fn options(form: &Form, is_saved: bool) -> Markup {
    html! {
        details.fold open[form.is_wrong("version") || OPTIONS.iter().any(|name| form.is_wrong(name))] {
            summary { "Delivery options" span.help { "Rate, order, batches and template" } }
            .form {
                .halves {
                    (form.text("rate_limit", label("rate_limit"), "No limit", ""))
                    (form.text("max_concurrency", label("max_concurrency"), if is_saved { "" } else { "Default" }, ""))
                }
                (form.checkbox("ordered", "on", html! { "In order" }, "Events about one subject are sent one at a time, oldest first."))
                .halves {
                    (form.text("batch_size", label("batch_size"), "No batches", "Each request is then an array of up to this many."))
                    (form.text("batch_wait", label("batch_wait"), "0", ""))
                }
                div {
                    (form.lines("template", label("template"), r#"{"text": "Order {{/data/order}} paid"}"#))
                    p.help { "JSON that is sent in place of the usual body. Each " code { "{{…}}" } " holds a JSON Pointer into that body." }
                }
                @if is_saved {
                    (form.checkbox("apply_to_pending", "on", html! { "Apply to pending deliveries" }, "Otherwise they keep the URL, headers and template that they have."))
                }
            }
        }
    }
}

fn credentials(form: &Form, stored: &[String]) -> Markup {
    let is_stored = |name: &str| stored.iter().any(|other| other == name);
    let example = |name, example| if is_stored(name) { KEPT } else { example };
    let optional = if is_stored("oauth2") { "Unchanged" } else { "Optional" };
    let remove =
        |name, label: &str| html! { @if is_stored(name) { (form.checkbox("remove", name, html! { (label) }, "")) } };
    html! {
        details.fold open[CREDENTIALS.iter().any(|name| form.is_wrong(name))] {
            summary { "Authentication" span.help { "OAuth2 and certificates" } }
            .form {
                fieldset {
                    legend { (label("oauth2")) }
                    @if is_stored("oauth2") { p.help { "A blank field keeps what is stored. Give the client secret again for another URL." } }
                    .halves {
                        (form.text("token_url", label("token_url"), example("oauth2", "https://example.com/oauth/token"), ""))
                        (form.text("scope", "Scope", optional, ""))
                        (form.text("client_id", label("client_id"), example("oauth2", ""), ""))
                        (form.text("client_secret", label("client_secret"), example("oauth2", ""), ""))
                        (form.text("audience", "Audience", optional, ""))
                        (form.text("resource", "Resource", optional, ""))
                    }
                    (form.error("oauth2", label("oauth2")))
                    @if is_stored("oauth2") {
                        .actions { @for name in OAUTH2_OPTIONS { (form.checkbox("remove", name, html! { "Remove the " (name) }, "")) } }
                    }
                    (remove("oauth2", "Remove OAuth2"))
                }
                .halves {
                    (form.lines("client_certificate", label("client_certificate"), example("client_certificate", "PEM, for mutual TLS")))
                    (form.lines("client_key", label("client_key"), example("client_certificate", "PEM")))
                }
                (remove("client_certificate", "Remove the client certificate"))
                (form.lines("ca_certificate", label("ca_certificate"), example("ca_certificate", "PEM, if your server's is not from a public authority")))
                (remove("ca_certificate", "Remove the trusted certificate"))
            }
        }
    }
}
