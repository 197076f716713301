//! Triggers: a row change becomes an event.
//!
//! The application's write comes first. A mistake is refused when a watch is defined; after
//! that, no row and no schema change makes a trigger fail. A broken watch sends less instead.

pub mod definition;
pub mod expression;
pub mod renamed;
pub mod subscribers;
pub mod table;
mod watch;

pub use subscribers::{before_commit, savepoint_rolled_back, transaction_ended};

use crate::outbox::{self, Event};
use crate::postgres::Oid;
use crate::postgres::error::Result;
use crate::postgres::trigger::Firing;
use crate::settings;
use definition::Trigger;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cell::RefCell;
use std::hash::Hash;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use watch::Watch;

/// What is worked out once for a trigger, and kept until a table that it depends on changes.
trait Cached {
    fn is_current(&self) -> bool;
}

/// Not dropped at exit, when the memory of its plans may be gone.
struct Cache<K, V>(ManuallyDrop<RefCell<FxHashMap<K, Rc<V>>>>);

impl<K: Hash + Eq, V: Cached> Cache<K, V> {
    fn new() -> Self {
        Self(ManuallyDrop::default())
    }

    /// Nothing is borrowed while `build` or the caller runs, since users' code may fire triggers.
    fn get(&self, key: K, build: impl FnOnce() -> Result<Option<V>>) -> Result<Option<Rc<V>>> {
        if let Some(value) = self.0.borrow().get(&key).filter(|value| value.is_current()) {
            return Ok(Some(value.clone()));
        }
        let Some(value) = build()?.map(Rc::new) else { return Ok(None) };
        let mut entries = self.0.borrow_mut();
        if entries.len() == entries.capacity() {
            entries.retain(|_, value| value.is_current());
        }
        entries.insert(key, value.clone());
        Ok(Some(value))
    }
}

trigger_function!(capture_row);
trigger_function!(capture_subscriber);

fn capture_row(firing: &Firing) -> Result<()> {
    thread_local! {
        static WATCHES: Cache<Oid, Watch> = Cache::new();
    }
    if settings::MUTED.get() {
        return Ok(());
    }
    let build = || Trigger::find(firing.trigger).map_or(Ok(None), |trigger| Watch::load(&trigger, firing.relation));
    WATCHES.with(|watches| watches.get(firing.trigger, build))?.map_or(Ok(()), |watch| watch.fire(firing))
}

fn capture_subscriber(firing: &Firing) -> Result<()> {
    if settings::MUTED.get() { Ok(()) } else { subscribers::note_change(firing) }
}

/// What is wrong with a watch, if anything.
pub fn problem(trigger: Oid) -> Result<Option<String>> {
    let Some(trigger) = Trigger::find(trigger) else { return Ok(None) };
    let problems = match trigger.is_subscriber {
        true => subscribers::problems(trigger.relation)?,
        false => Watch::load(&trigger, trigger.relation)?
            .map(|watch| trigger.why_disabled().into_iter().chain(watch.problems).collect()),
    };
    let problems = problems.unwrap_or_else(|| vec!["Its trigger was not made by this extension.".into()]);
    Ok((!problems.is_empty()).then(|| problems.join(" ")))
}

/// Unlike `emit`, this refuses nothing: whatever a row holds, its event is stored, if its type is sent at all.
fn store(account: &str, kind: &str, subject: Option<&str>, data: &[u8]) {
    let account = shortened(account, outbox::MAX_ACCOUNT_BYTES);
    let subject = subject.map(|subject| shortened(subject, outbox::MAX_SUBJECT_BYTES));
    let data = str::from_utf8(data).expect("JSON made of text");
    let routing = outbox::routing(&account, kind);
    if routing.available {
        Event::new(&account, data, subject.as_deref()).store(&routing);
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
