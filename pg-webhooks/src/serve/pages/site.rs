//! What all pages share: the flags that fit them into a host application, the assets, and the protective headers.

use crate::serve::App;
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

const STYLE: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/controls.css"),
    include_str!("assets/data.css"),
    include_str!("assets/phone.css")
);
const SCRIPT: &str = include_str!("assets/script.mjs");
const ICON: &str = include_str!("assets/icon.svg");

#[derive(clap::Args)]
#[group(id = "pages")]
#[command(next_help_heading = "Pages")]
pub struct Options {
    /// The path that the pages are served under, such as /settings/webhooks
    #[arg(long, env = "WEBHOOKS_BASE_PATH", default_value = "/", value_parser = base_path)]
    pub base_path: String,
    /// The name in the pages' heading and title
    #[arg(long, env = "WEBHOOKS_TITLE", default_value = "Webhooks")]
    pub title: String,
    /// The colour of buttons and links, in hex
    #[arg(long, env = "WEBHOOKS_ACCENT", default_value = "#4f46e5", value_parser = colour)]
    accent: u32,
    /// The profile of the endpoints that are added on the pages
    #[arg(long, env = "WEBHOOKS_PROFILE", default_value = "default")]
    pub profile: String,
    /// An origin that may show the pages in a frame, such as https://app.example.com. It can be repeated
    #[arg(long, env = "WEBHOOKS_ALLOW_FRAME", value_name = "ORIGIN", value_delimiter = ',', value_parser = origin)]
    pub allow_frame: Vec<String>,
}

pub struct Site {
    pub app: Arc<App>,
    pub options: Options,
    style: String,
    /// Changes with the assets, so that browsers can keep them for good.
    version: String,
    policy: HeaderValue,
}

impl Site {
    pub fn new(app: Arc<App>, options: Options) -> Self {
        let style = format!("{STYLE}:root{{--accent:#{:06x};--on-accent:{}}}", options.accent, text_on(options.accent));
        let version = format!("{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one((&style, SCRIPT, ICON)));
        let framers = if options.allow_frame.is_empty() { "'none'".into() } else { options.allow_frame.join(" ") };
        let policy = format!(
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
             form-action 'self'; base-uri 'none'; frame-ancestors {framers}"
        );
        Self { app, options, style, version, policy: policy.try_into().expect("checked origins") }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.options.base_path)
    }

    pub fn asset_url(&self, name: &str) -> String {
        self.url(&format!("/assets/{name}?{}", self.version))
    }
}

pub async fn asset(State(site): State<Arc<Site>>, Path(name): Path<String>, RawQuery(version): RawQuery) -> Response {
    let (kind, text) = match name.as_str() {
        "style.css" => ("text/css; charset=utf-8", site.style.as_str()),
        "script.mjs" => ("text/javascript; charset=utf-8", SCRIPT),
        "icon.svg" => ("image/svg+xml", ICON),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    // During an upgrade, the page may have come from another version of the program.
    let caching = if version.as_ref() == Some(&site.version) { "max-age=31536000, immutable" } else { "no-store" };
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, caching)], text.to_owned()).into_response()
}

pub async fn protect(State(site): State<Arc<Site>>, mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, site.policy.clone());
    // With no-referrer, browsers would send our own forms with `Origin: null`.
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}

/// Black or white, whichever has more contrast by WCAG's formula.
fn text_on(colour: u32) -> &'static str {
    let [_, red, green, blue] = colour.to_be_bytes().map(|part| match f64::from(part) / 255.0 {
        part if part <= 0.04045 => part / 12.92,
        part => ((part + 0.055) / 1.055).powf(2.4),
    });
    if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 { "#000" } else { "#fff" }
}

/// With a slash before each part and none after, so the root is empty.
fn base_path(text: &str) -> Result<String, &'static str> {
    let parts = Vec::from_iter(text.trim().split('/').filter(|part| !part.is_empty()));
    let is_plain = |part: &&str| {
        !matches!(*part, "." | "..") && part.chars().all(|next| next.is_ascii_alphanumeric() || "-_.~".contains(next))
    };
    match parts.first() {
        Some(&("v1" | "healthz" | "metrics" | "openapi.json")) => Err("the API has that path"),
        _ if parts.iter().all(is_plain) => Ok(parts.iter().flat_map(|part| ["/", part]).collect()),
        _ => Err("give a path of letters, digits and -_.~, such as /settings/webhooks"),
    }
}

fn colour(text: &str) -> Result<u32, &'static str> {
    let digits: Option<Vec<u32>> =
        text.trim().trim_start_matches('#').chars().map(|digit| digit.to_digit(16)).collect();
    match digits {
        Some(digits) if digits.len() == 3 => Ok(digits.iter().fold(0, |sum, digit| sum * 256 + digit * 17)),
        Some(digits) if digits.len() == 6 => Ok(digits.iter().fold(0, |sum, digit| sum * 16 + digit)),
        _ => Err("give 3 or 6 hex digits, such as #0a7d55"),
    }
}

fn origin(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_end_matches('/').to_ascii_lowercase();
    let host = text.strip_prefix("https://").or(text.strip_prefix("http://")).unwrap_or_default();
    let host = host.strip_prefix("*.").unwrap_or(host).trim_end_matches(":*");
    let is_host = host.chars().all(|next| next.is_ascii_alphanumeric() || "-.:".contains(next));
    match is_host && !host.is_empty() && format!("http://{host}").parse::<Uri>().is_ok() {
        true => Ok(text),
        false => Err("give a scheme and a host with no path, such as https://app.example.com"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_read_as_people_type_them() {
        assert_eq!([base_path(" a/b/ "), base_path("/")], [Ok("/a/b".into()), Ok(String::new())]);
        assert_eq!([colour("#0A7D55"), colour(" fc0")], [Ok(0x0a7d55), Ok(0xffcc00)]);
        assert_eq!(origin(" HTTPS://*.Example.com:8443/"), Ok("https://*.example.com:8443".into()));
        assert_eq!([text_on(0xffcc00), text_on(0x4f46e5)], ["#000", "#fff"]);
    }

    #[test]
    fn flags_cannot_carry_syntax() {
        assert!(["/{a}", "/a;b", "/..", "/v1/x"].iter().all(|text| base_path(text).is_err()));
        assert!(["red", "#12345", "#fff;}"].iter().all(|text| colour(text).is_err()));
        assert!(
            ["*", "https://*", "a.com", "https://a.com/b", "https://a; x"].iter().all(|text| origin(text).is_err())
        );
    }
}
