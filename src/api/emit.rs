//! `webhooks.emit()`.

use super::checks::{check_length, parse_account};
use crate::delivery::envelope;
use crate::id::{EndpointKey, Id};
use crate::invalid::quoted;
use crate::outbox::{self, Event, Routing, wakeup};
use crate::postgres::datum::{Jsonb, Text, Time};
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::privilege::as_extension;
use crate::postgres::transaction;
use crate::routing::event_type;
use crate::routing::labels::Labels;
use crate::settings;
use std::time::Duration;

const MAX_KEY_BYTES: usize = 1024;
/// A leap year, and a day for a change of time zone.
const MAX_WAIT: Duration = Duration::from_secs(367 * 24 * 60 * 60);

sql_functions! {
    #[expect(clippy::too_many_arguments, reason = "the SQL function's parameters")]
    fn emit_text(r#type: Text, data: Text, account: Text, subject: Option<Text>, labels: Option<Jsonb>, idempotency_key: Option<Text>, endpoint: Option<Text>, send_at: Option<Time>) -> Result<Id> {
        check_text(&data)?;
        emit_json(r#type, data, account, subject, labels, idempotency_key, endpoint, send_at)
    }

    #[expect(clippy::too_many_arguments, reason = "the SQL function's parameters")]
    fn emit_jsonb(r#type: Text, data: Jsonb, account: Text, subject: Option<Text>, labels: Option<Jsonb>, idempotency_key: Option<Text>, endpoint: Option<Text>, send_at: Option<Time>) -> Result<Id> {
        emit_json(r#type, data.0.into(), account, subject, labels, idempotency_key, endpoint, send_at)
    }

    #[expect(clippy::too_many_arguments, reason = "the SQL function's parameters")]
    fn emit_json(r#type: Text, data: Text, account: Text, subject: Option<Text>, labels: Option<Jsonb>, idempotency_key: Option<Text>, endpoint: Option<Text>, send_at: Option<Time>) -> Result<Id> {
        store(None, r#type, data, account, subject, labels, idempotency_key, endpoint, send_at)
    }
}

/// `origin` is the id and the time of an event that was emitted in another database.
#[expect(clippy::too_many_arguments, reason = "the SQL function's parameters")]
pub(super) fn store(
    origin: Option<(Id, Time)>,
    r#type: Text,
    data: Text,
    account: Text,
    subject: Option<Text>,
    labels: Option<Jsonb>,
    idempotency_key: Option<Text>,
    endpoint: Option<Text>,
    send_at: Option<Time>,
) -> Result<Id> {
    transaction::require_writable(c"webhooks.emit()");
    check_size(&data)?;
    let kind = event_type::parse(&r#type).map_err(|invalid| Error::invalid("type", invalid))?;
    let labels = labels.map(|json| Labels::parse(&json.0).map(|labels| (json, labels)));
    let labels = labels.transpose().map_err(|invalid| Error::invalid("labels", invalid))?;
    let (account, subject, idempotency_key) =
        (parse_account(&account)?, subject.as_deref(), idempotency_key.as_deref());
    check_length("subject", subject.unwrap_or_default(), outbox::MAX_SUBJECT_BYTES)?;
    let routing =
        outbox::routing_to(account, kind, endpoint.map(|endpoint| find_endpoint(account, &endpoint)).transpose()?);
    check_catalog(&routing, subject)?;
    let mut event = Event { labels, idempotency_key, ..Event::new(account, &data, subject) };
    if let Some(send_at) = send_at {
        check_time(send_at, event.created_at)?;
        event.schedule(send_at);
    }
    if let Some((id, time)) = origin {
        (event.id, event.source_time) = (id, Some(time));
    }
    let id = event.id;
    match idempotency_key.map(|key| claim(account, key, id, kind)).transpose()? {
        Some(first) if first != id => return Ok(first),
        _ => event.store(&routing),
    }
    wakeup::warn_unless_preloaded();
    Ok(id)
}

pub(super) fn check_text(data: &str) -> Result<()> {
    check_size(data)?;
    envelope::check_json(data).map_err(|error| {
        Error::new(code::INVALID_TEXT, "data is not valid JSON")
            .detail(format!("The parser says: {error}."))
            .hint("Give JSON such as '{\"order\": 42}', or build it with to_json() or json_build_object().")
            .parameter("data")
    })
}

pub(super) fn find_endpoint(account: &str, id: &str) -> Result<EndpointKey> {
    as_extension(|| query!("find_endpoint").latest_rows(&[&account, &id.trim()], |row| row.next())).pop().ok_or_else(
        || {
            Error::new(code::UNDEFINED_OBJECT, format!("endpoint {} does not exist", quoted(id.trim())))
                .detail(format!("The account is {}.", quoted(account)))
                .hint("The view webhooks.endpoints lists the endpoints and their accounts.")
                .parameter("endpoint")
        },
    )
}

fn check_time(send_at: Time, now: Time) -> Result<()> {
    if send_at <= now.after(MAX_WAIT) {
        return Ok(());
    }
    Err(Error::new(code::INVALID_PARAMETER, "invalid value for send_at")
        .detail("It may be at most a year ahead.")
        .parameter("send_at"))
}

fn check_size(data: &str) -> Result<()> {
    let limit = settings::max_payload_size();
    if data.len() <= limit {
        return Ok(());
    }
    Err(Error::new(code::LIMIT_EXCEEDED, format!("data of {} bytes exceeds the limit of {limit} bytes", data.len()))
        .hint("Send an id that the receiver can look up, or raise \"webhooks.max_payload_size\".")
        .parameter("data"))
}

fn check_catalog(routing: &Routing, subject: Option<&str>) -> Result<()> {
    if !routing.available {
        return Err(Error::new(code::WRONG_STATE, format!("event type {} is not available", quoted(&routing.name)))
            .hint("Call webhooks.define_event_type() with available => true to start sending it.")
            .parameter("type"));
    }
    if routing.versioned && subject.is_none() {
        return Err(Error::new(
            code::NULL_NOT_ALLOWED,
            format!("event type {} is versioned, so it needs a subject", quoted(&routing.name)),
        )
        .hint("Pass subject => the id of what the event is about.")
        .parameter("subject"));
    }
    Ok(())
}

/// Returns the id of the first event with this key. Concurrent callers meet on the unique index.
fn claim(account: &str, key: &str, id: Id, kind: &str) -> Result<Id> {
    check_length("idempotency_key", key, MAX_KEY_BYTES)?;
    // Usually a missing value in the application, and it would swallow every later such event.
    if key.is_empty() {
        return Err(Error::new(code::INVALID_PARAMETER, "idempotency_key must not be empty")
            .hint("Pass null for no key.")
            .parameter("idempotency_key"));
    }
    let (first, first_kind): (Id, Option<String>) = as_extension(|| {
        // The winner's row is visible only to a later statement, and may be purged before that.
        loop {
            let claimed = query!("idempotency_claim").first(&[&account, &key, &id]).map(|own| (own, None));
            let winner = || query!("idempotency_winner").rows(&[&account, &key], |row| (row.next(), row.next())).pop();
            if let Some(first) = claimed.or_else(winner) {
                break first;
            }
        }
    });
    // A retry would have the same type. The first one's is not named, since an emitter may not read events.
    if first_kind.is_some_and(|first_kind| event_type::fold(&first_kind) != event_type::fold(kind)) {
        Error::new(
            code::WARNING,
            format!("no {} event was stored, because its idempotency_key was used for another type", quoted(kind)),
        )
        .hint("If these are two events, make the type part of the key.")
        .report(Level::Warning);
    }
    Ok(first)
}
