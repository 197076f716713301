//! Making the events that wait for commit, from each transaction's net changes.
//!
//! The work runs users' code and may read foreign tables, so it is a deferred trigger's, on a table of our own.

pub mod call;

use super::journal::{self, Entry, Origin};
use super::migration::revoking;
use super::subscribers::{self, DeletedNames};
use super::{moves, shortened, watch};
use crate::outbox::{MAX_ACCOUNT_BYTES, MAX_SUBJECT_BYTES};
use crate::postgres::error::Result;
use crate::postgres::sorter::Sorter;
use crate::postgres::trigger::Firing;
use crate::postgres::{Oid, catalog, memory, process, transaction};
use call::Occasion;
use std::collections::{BTreeMap, BTreeSet};

/// Takes one watch's entries in order, and makes their events.
pub trait Netting {
    fn take(&mut self, entry: Entry) -> Result<()>;
    fn finish(&mut self) -> Result<()>;
}

/// When each subject, or with `None` a whole account, was last erased.
#[derive(Default)]
pub struct Erasures(BTreeMap<(String, Option<String>), u64>);

impl Erasures {
    /// Entries with a lower number are erased.
    pub fn last(&self, account: &str, subject: &str) -> u64 {
        if self.0.is_empty() {
            return 0;
        }
        let (account, subject) = (shortened(account, MAX_ACCOUNT_BYTES), shortened(subject, MAX_SUBJECT_BYTES));
        let number = |subject| self.0.get(&(account.to_string(), subject)).copied().unwrap_or(0);
        number(None).max(number(Some(subject.into())))
    }
}

pub fn note(origin: Origin, key: &[u8], body: &[u8]) {
    journal::add(origin, key, body);
    call::queue();
}

/// What the transaction has done so far to this subject, or to the whole account, makes no event.
pub fn erase(account: &str, subject: Option<&str>) {
    if has_work() {
        journal::add(Origin::Erasure, b"", &serde_json::to_vec(&(account, subject)).expect("plain text"));
    }
}

trigger_function!(before_commit);

fn before_commit(_: &Firing) -> Result<()> {
    match call::occasion(has_work() || revoking::is_pending()) {
        Occasion::TooSoon => Ok(()),
        Occasion::Early => flush(),
        Occasion::Commit => revoking::before_commit().and_then(|()| flush_at_commit()),
    }
}

/// After the deferred triggers. It has events to make only before the extension is updated, which adds ours.
pub fn finish() -> Result<()> {
    if is_waiting() && catalog::extension().is_some() {
        transaction::with_snapshot(flush_at_commit)?;
    }
    journal::close();
    Ok(())
}

/// Before the extension is dropped.
pub fn dismiss() -> Result<()> {
    flush()?;
    call::dismiss();
    Ok(())
}

pub fn is_waiting() -> bool {
    journal::has_unread() || moves::is_any_held()
}

pub fn has_work() -> bool {
    is_waiting() || journal::has_sent_early()
}

/// Makes the events now, in a transaction that goes on.
pub fn flush() -> Result<()> {
    while is_waiting() {
        make_events(false)?;
    }
    if journal::has_sent_early() || revoking::is_pending() {
        call::queue();
    }
    Ok(())
}

fn flush_at_commit() -> Result<()> {
    make_events(true)?;
    while is_waiting() {
        make_events(true)?;
    }
    journal::close();
    Ok(())
}

/// Users' code runs here, and could change watched rows in turn.
fn make_events(is_commit: bool) -> Result<()> {
    memory::with_scratch(|| {
        watch::finish_moves()?;
        if has_work() { net_entries(is_commit) } else { Ok(()) }
    })
}

fn net_entries(is_commit: bool) -> Result<()> {
    let (mut sorter, mut erasures) = (Sorter::new(), Erasures::default());
    let (mut deleted, mut groups) = (BTreeMap::<u32, DeletedNames>::new(), BTreeSet::new());
    journal::read(is_commit, |entry, bytes| match entry.origin {
        Origin::Rows(_) => sorter.add(bytes),
        Origin::Subscribers(subscribers) | Origin::SentEarly(subscribers) => {
            groups.insert(subscribers.to_u32());
            sorter.add(&Entry { origin: Origin::Subscribers(subscribers), ..entry }.with_parts(|parts| parts.concat()));
        }
        Origin::DeletedName(subscribers) => deleted.entry(subscribers.to_u32()).or_default().add(entry),
        Origin::Erasure => {
            memory::expect(4 * bytes.len());
            erasures.0.insert(serde_json::from_slice(entry.body).expect("an entry of ours"), entry.number);
        }
    });
    // Whoever has a subscriber's turn must not come to wait for a migration.
    groups.into_iter().map(Oid::from).try_for_each(subscribers::lock_tables)?;
    for (subscribers, names) in &deleted {
        names.unlink(Oid::from(*subscribers), |entry| sorter.add(&entry.with_parts(|parts| parts.concat())))?;
    }
    let nothing = DeletedNames::default();
    let mut current: Option<(Origin, Option<Box<dyn Netting>>)> = None;
    sorter.finish(|bytes| {
        process::check_for_interrupts();
        let entry = Entry::parse(bytes);
        if let Some((_, Some(mut netting))) = current.take_if(|(origin, _)| *origin != entry.origin) {
            netting.finish()?;
        }
        if current.is_none() {
            let netting = match entry.origin {
                Origin::Subscribers(table) => {
                    // Payload functions have run by now, and what they have changed needs a further round.
                    let is_last = is_commit && !is_waiting();
                    subscribers::netting(table, deleted.get(&table.to_u32()).unwrap_or(&nothing), &erasures, is_last)?
                }
                Origin::Rows(trigger) => watch::netting(trigger, &erasures)?,
                Origin::DeletedName(_) | Origin::Erasure | Origin::SentEarly(_) => None,
            };
            current = Some((entry.origin, netting));
        }
        current.iter_mut().flat_map(|(_, netting)| netting).try_for_each(|netting| netting.take(entry))
    })?;
    current.and_then(|(_, netting)| netting).map_or(Ok(()), |mut netting| netting.finish())
}
