//! The frame around every page.

use super::controls::Button;
use crate::serve::pages::visit::Visit;
use maud::{DOCTYPE, Markup, html};

const ACCOUNT_TABS: &[(&str, &str)] =
    &[("Settings", ""), ("Deliveries", "/deliveries"), ("Activity", "/activity"), ("Event catalog", "/catalog")];
const OPERATOR_TABS: &[(&str, &str)] = &[
    ("Overview", ""),
    ("Accounts", "/accounts"),
    ("Failing", "/failing"),
    ("Notices", "/notices"),
    ("Watches", "/watches"),
    ("Tokens", "/tokens"),
    ("Retract", "/retract"),
];

pub fn page(visit: &Visit, title: &str, content: Markup) -> Markup {
    let site = &visit.site;
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                meta name="robots" content="noindex";
                title { (title) " · " (site.options.title) }
                link rel="icon" href=(site.asset_url("icon.svg"));
                link rel="stylesheet" href=(site.asset_url("style.css"));
                script type="module" src=(site.asset_url("script.mjs")) {}
            }
            body {
                header.top {
                    a.skip href="#main" { "Skip to content" }
                    (bar(visit))
                    (tabs(visit))
                }
                main id="main" tabindex="-1" { (content) }
                aside id="toasts" aria-label="Messages" aria-live="polite" {}
            }
        }
    }
}

fn bar(visit: &Visit) -> Markup {
    html! {
        .bar {
            a.brand href=(visit.site.url("/")) { (mark()) (visit.site.options.title) }
            @if visit.viewer().is_some() {
                @if visit.is_operator() { a.crumb href=(visit.site.url("/operator/accounts")) { "Operator" } }
                @if let Some(account) = visit.named("account") { span.crumb { bdi { (account) } } }
                .bar-end {
                    @if !visit.can_manage() { span.badge { "Read only" } }
                    (Button::new("Sign out", visit.site.url("/logout")).class("quiet"))
                }
            }
        }
    }
}

fn tabs(visit: &Visit) -> Markup {
    let (root, tabs) = match visit.named("account") {
        Some(_) if visit.viewer().is_some() => (visit.url(""), ACCOUNT_TABS),
        None if visit.is_operator() => (visit.site.url("/operator"), OPERATOR_TABS),
        _ => return html! {},
    };
    let current = tabs.iter().rposition(|(_, rest)| visit.path.starts_with(&format!("{root}{rest}"))).unwrap_or(0);
    html! {
        nav.tabs aria-label="Pages" {
            @for (position, (label, rest)) in tabs.iter().enumerate() {
                a href={ (root) (rest) } aria-current=[(position == current).then_some("page")] { (label) }
            }
        }
    }
}

fn mark() -> Markup {
    html! {
        svg.mark viewBox="0 0 24 24" aria-hidden="true" {
            rect width="24" height="24" rx="6" {}
            path d="M6 12h3l2-4.5 2.5 9 2-4.5H18" {}
        }
    }
}
