//! The `webhooks.*` settings.

use crate::delivery::address::Nat64Prefixes;
use crate::delivery::origins::AllowedOrigins;
use crate::delivery::transport::proxy::Proxy;
use crate::postgres::guc::{self, Check, TextSetting};
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};
use std::ffi::CStr;
use std::path::PathBuf;

pub static ENABLED: GucSetting<bool> = GucSetting::<bool>::new(true);
pub static MAX_CONCURRENCY: GucSetting<i32> = GucSetting::<i32>::new(4096);
pub static MAX_WORKERS: GucSetting<i32> = GucSetting::<i32>::new(0);
pub static MAX_PAYLOAD_SIZE: GucSetting<i32> = GucSetting::<i32>::new(8 << 20);
pub static MUTED: GucSetting<bool> = GucSetting::<bool>::new(false);
pub static KEEP_EVENTS: GucSetting<i32> = GucSetting::<i32>::new(30 * 24 * 60 * 60);
static PROXY_RESOLVES_NAMES: GucSetting<bool> = GucSetting::<bool>::new(false);
static NAT64_PREFIX: TextSetting = TextSetting::new();
static ALLOWED_ORIGINS: TextSetting = TextSetting::new();
static ANNOTATION: TextSetting = TextSetting::new();
static CA_FILE: TextSetting = TextSetting::new();
static KEY_FILE: TextSetting = TextSetting::new();
static PROXY: TextSetting = TextSetting::new();

pub const MUTED_NAME: &CStr = c"webhooks.muted";
pub const ANNOTATION_NAME: &CStr = c"webhooks.annotation";

pub fn define() {
    use GucContext::Sighup;
    let none = GucFlags::default();
    GucRegistry::define_bool_guc(c"webhooks.enabled", c"Lets this server send webhooks.", c"", &ENABLED, Sighup, none);
    guc::define_session_flag(MUTED_NAME, c"Set by webhooks.mute().", &MUTED);
    guc::define_transaction_text(ANNOTATION_NAME, c"Set by webhooks.annotate().", &ANNOTATION);
    let number = |name, description, setting, range: std::ops::RangeInclusive<i32>, flags| {
        GucRegistry::define_int_guc(name, description, c"", setting, *range.start(), *range.end(), Sighup, flags);
    };
    number(c"webhooks.max_concurrency", c"Requests in flight for one database.", &MAX_CONCURRENCY, 1..=65_536, none);
    number(
        c"webhooks.max_workers",
        c"Worker processes for all databases, or 0 for half of the free slots.",
        &MAX_WORKERS,
        0..=262_143,
        none,
    );
    number(
        c"webhooks.max_payload_size",
        c"The largest data of one event.",
        &MAX_PAYLOAD_SIZE,
        1024..=64 << 20,
        GucFlags::UNIT_BYTE,
    );
    number(
        c"webhooks.keep_events",
        c"How long to keep events that no delivery needs.",
        &KEEP_EVENTS,
        0..=i32::MAX,
        GucFlags::UNIT_S,
    );
    ALLOWED_ORIGINS
        .define::<AllowedOrigins>(c"webhooks.allowed_origins", c"Origins that internal endpoints may reach.");
    CA_FILE.define::<()>(c"webhooks.ca_file", c"Certificate authorities trusted beside the system's.");
    KEY_FILE.define::<()>(c"webhooks.key_file", c"The file that holds the key, in place of the key table.");
    PROXY.define::<Proxy>(c"webhooks.proxy", c"An HTTP CONNECT proxy for requests to public hosts.");
    GucRegistry::define_bool_guc(
        c"webhooks.proxy_resolves_names",
        c"Gives the proxy host names, and leaves it to refuse private addresses.",
        c"",
        &PROXY_RESOLVES_NAMES,
        Sighup,
        none,
    );
    NAT64_PREFIX
        .define::<Nat64Prefixes>(c"webhooks.nat64_prefix", c"Prefixes whose addresses this network turns into IPv4.");
    guc::reserve_prefix(c"webhooks");
}

impl Check for AllowedOrigins {
    fn check(value: &str) -> Result<(), String> {
        Self::parse(value).map(drop)
    }
}

impl Check for Proxy {
    fn check(value: &str) -> Result<(), String> {
        Self::parse(value).map(drop)
    }
}

impl Check for Nat64Prefixes {
    fn check(value: &str) -> Result<(), String> {
        Self::parse(value).map(drop)
    }
}

pub fn nat64_prefixes() -> Nat64Prefixes {
    Nat64Prefixes::parse(&NAT64_PREFIX.get()).expect("checked when it was set")
}

pub fn allowed_origins() -> AllowedOrigins {
    AllowedOrigins::parse(&ALLOWED_ORIGINS.get()).expect("checked when it was set")
}

pub fn proxy() -> Option<Proxy> {
    let mut proxy = Proxy::parse(&PROXY.get()).expect("checked when it was set")?;
    proxy.resolves_names = PROXY_RESOLVES_NAMES.get();
    Some(proxy)
}

/// JSON, or empty.
pub fn annotation() -> String {
    ANNOTATION.get_own()
}

pub fn ca_file() -> Option<PathBuf> {
    path(&CA_FILE)
}

pub fn key_file() -> Option<PathBuf> {
    path(&KEY_FILE)
}

pub fn max_payload_size() -> usize {
    MAX_PAYLOAD_SIZE.get() as usize
}

fn path(setting: &TextSetting) -> Option<PathBuf> {
    let text = setting.get();
    Some(text.trim()).filter(|path| !path.is_empty()).map(PathBuf::from)
}
