//! Triggers: a row change becomes an event.
//!
//! The application's write comes first. A mistake is refused when a watch is defined, and so is a migration
//! that would change its meaning. A watch that is broken all the same sends nothing, and warns the writer.

pub mod backfill;
pub mod binding;
mod cache;
pub mod commit;
pub mod definition;
pub mod expression;
mod journal;
pub mod migration;
mod moves;
mod order;
pub mod renamed;
pub mod stored;
pub mod subscribers;
pub mod table;
pub mod watch;
mod words;

use crate::id::Id;
use crate::invalid::quoted;
use crate::outbox::{self, Event, Routing};
use crate::postgres::datum::Jsonb;
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::transaction::SavepointId;
use crate::postgres::trigger::Firing;
use crate::postgres::{ddl::access, ddl::rights, executor};
use crate::routing::labels::Labels;
use crate::settings;
use migration::{revoking, unseen};
use std::borrow::Cow;
use stored::Trigger;
use watch::Watch;

pub const MEND: &str = "Define the watch again for the table as it is now, then call webhooks.backfill() for the rows that receivers missed.";

trigger_function!(capture_row);
trigger_function!(capture_subscriber);

fn capture_row(firing: &Firing) -> Result<()> {
    if settings::MUTED.get() { Ok(()) } else { watch::fire(firing) }
}

fn capture_subscriber(firing: &Firing) -> Result<()> {
    if settings::MUTED.get() { Ok(()) } else { subscribers::note_change(firing) }
}

pub fn listen() {
    executor::listen();
    rights::listen(revoking::around);
    access::listen(access::Listener { before_truncate: unseen::before_truncate, before_drop: unseen::before_drop });
}

pub fn savepoint_rolled_back(savepoint: SavepointId) {
    journal::savepoint_rolled_back(savepoint);
    moves::savepoint_rolled_back(savepoint);
    commit::call::savepoint_rolled_back(savepoint);
    revoking::savepoint_rolled_back(savepoint);
}

pub fn transaction_ended() {
    journal::forget();
    moves::forget();
    order::forget();
    commit::call::forget();
    migration::forget();
    revoking::forget();
    unseen::forget();
}

/// Why a watch sends nothing. Any trigger of a subscriber watch stands for all of it.
pub fn faults(trigger: &Trigger) -> Result<Vec<String>> {
    let faults = match trigger.is_subscriber {
        true => subscribers::faults(trigger)?,
        false => Watch::load(trigger)?.map(|watch| watch.faults),
    };
    Ok(faults.unwrap_or_else(|| vec!["Its trigger was not made by this extension.".into()]))
}

/// Its faults, and any trigger that does not fire.
pub fn problem(trigger: &Trigger) -> Result<Option<String>> {
    let family = subscribers::family::of(trigger.relation).into_iter().map(|relative| relative.trigger);
    let triggers = if trigger.is_subscriber { family.collect() } else { vec![trigger.clone()] };
    let problems: Vec<_> = triggers.iter().filter_map(Trigger::why_disabled).chain(faults(trigger)?).collect();
    Ok((!problems.is_empty()).then(|| problems.join(" ")))
}

pub fn warn_of_faults(event: &str, table: &str, faults: &[String]) {
    let message = format!("the watch for {} on table {} is broken, and sends nothing", quoted(event), quoted(table));
    Error::new(code::WARNING, message).detail(faults.join(" ")).hint(MEND).report(Level::Warning);
}

/// An event that a watch has made.
pub struct Captured {
    pub account: String,
    pub kind: String,
    pub subject: Option<String>,
    pub labels: Option<Jsonb>,
    pub data: Vec<u8>,
}

impl Captured {
    /// Unlike `emit`, this refuses nothing: whatever a row holds, its event is stored, if its type is sent at all.
    fn store(self) -> Option<Id> {
        let routing = outbox::routing(&shortened(&self.account, outbox::MAX_ACCOUNT_BYTES), &self.kind);
        self.store_as(&routing, false)
    }

    /// If it is for one endpoint, that one's filter still applies.
    pub fn store_as(self, routing: &Routing, is_versioned: bool) -> Option<Id> {
        let account = shortened(&self.account, outbox::MAX_ACCOUNT_BYTES);
        let subject = self.subject.as_ref().map(|subject| shortened(subject, outbox::MAX_SUBJECT_BYTES));
        let data = str::from_utf8(&self.data).expect("JSON made of text");
        let labels = self.labels.and_then(|json| Labels::parse(&json.0).ok().map(|labels| (json, labels)));
        let passes =
            |only| routing.matches(only, None, labels.as_ref().map_or(&Labels::default(), |(_, labels)| labels));
        if !routing.available || (routing.only_endpoint.is_some() && !routing.subscribers.iter().any(passes)) {
            return None;
        }
        let event = Event { labels, is_versioned, ..Event::new(&account, data, subject.as_deref()) };
        let id = event.id;
        event.store(routing);
        Some(id)
    }
}

/// Keeps long texts distinct by ending them with a digest.
pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}~{:016x}", &text[..text.floor_char_boundary(limit - 17)], outbox::digest(text)).into()
}

/// A stored value this large cannot fit a payload, and expanding it could fail the write.
fn max_stored_bytes() -> usize {
    (settings::max_payload_size() * 4).min(128 << 20)
}

fn write_json(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("writing to memory succeeds");
}
