//! Making the events that wait for commit, from each transaction's net changes.
//!
//! The work runs users' code and may read foreign tables, so it is a deferred trigger's, on a table of our own.

use super::journal::{self, Entry, Origin};
use super::subscribers::{self, DeletedNames};
use super::{moves, shortened, watch};
use crate::outbox::{MAX_ACCOUNT_BYTES, MAX_SUBJECT_BYTES};
use crate::postgres::error::Result;
use crate::postgres::privilege::{as_extension, unrestricted};
use crate::postgres::sorter::Sorter;
use crate::postgres::transaction::{self, SavepointId};
use crate::postgres::trigger::Firing;
use crate::postgres::{Oid, catalog, extension, guc, memory, process};
use std::cell::Cell;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
enum Call {
    NotQueued,
    Queueing,
    QueuedIn(SavepointId),
}

thread_local! {
    static CALL: Cell<Call> = const { Cell::new(Call::NotQueued) };
}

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
    queue_call();
}

/// What the transaction has done so far to this subject, or to the whole account, makes no event.
pub fn erase(account: &str, subject: Option<&str>) {
    if journal::has_unread() {
        journal::add(Origin::Erasure, b"", &serde_json::to_vec(&(account, subject)).expect("plain text"));
    }
}

pub fn queue_call() {
    if CALL.get() != Call::NotQueued || !extension::is_updated() {
        return;
    }
    let queue = || {
        CALL.set(Call::Queueing);
        let place: Option<String> = query!("commit_call").first(&[]);
        query!("commit_call_done").run(&[&place]);
        CALL.get() == Call::Queueing
    };
    let settings = [(c"enable_seqscan", "off"), (c"enable_tidscan", "on")];
    unrestricted(|| {
        as_extension(|| {
            guc::with(&settings, || {
                // It has fired at once, after SET CONSTRAINTS ALL IMMEDIATE.
                if !queue() {
                    query!("commit_call_defer").run(&[]);
                    queue();
                }
            })
        })
    });
    CALL.set(Call::QueuedIn(transaction::current_savepoint()));
}

trigger_function!(before_commit);

fn before_commit(_: &Firing) -> Result<()> {
    if CALL.replace(Call::NotQueued) == Call::Queueing { Ok(()) } else { flush() }
}

/// After the deferred triggers. It has events to make only before the extension is updated, which adds ours.
pub fn finish() -> Result<()> {
    if is_waiting() && catalog::extension().is_some() {
        transaction::with_snapshot(flush)?;
    }
    journal::close();
    Ok(())
}

pub fn savepoint_rolled_back(savepoint: SavepointId) {
    if !matches!(CALL.get(), Call::QueuedIn(queued) if queued < savepoint) {
        forget();
    }
}

pub fn forget() {
    CALL.set(Call::NotQueued);
}

pub fn is_waiting() -> bool {
    journal::has_unread() || moves::is_any_held()
}

/// Users' code runs here, and could change watched rows in turn.
pub fn flush() -> Result<()> {
    while is_waiting() {
        memory::with_scratch(|| {
            watch::finish_moves()?;
            if journal::has_unread() { make_events() } else { Ok(()) }
        })?;
    }
    Ok(())
}

fn make_events() -> Result<()> {
    let (mut sorter, mut erasures) = (Sorter::new(), Erasures::default());
    let mut deleted = BTreeMap::<u32, DeletedNames>::new();
    journal::read(|entry, bytes| match entry.origin {
        Origin::Rows(_) | Origin::Subscribers(_) => sorter.add(bytes),
        Origin::DeletedName(subscribers) => deleted.entry(subscribers.to_u32()).or_default().add(entry),
        Origin::Erasure => {
            memory::expect(4 * bytes.len());
            erasures.0.insert(serde_json::from_slice(entry.body).expect("an entry of ours"), entry.number);
        }
    });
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
                    subscribers::netting(table, deleted.get(&table.to_u32()).unwrap_or(&nothing), &erasures)?
                }
                Origin::Rows(trigger) => watch::netting(trigger, &erasures)?,
                Origin::DeletedName(_) | Origin::Erasure => None,
            };
            current = Some((entry.origin, netting));
        }
        current.iter_mut().flat_map(|(_, netting)| netting).try_for_each(|netting| netting.take(entry))
    })?;
    current.and_then(|(_, netting)| netting).map_or(Ok(()), |mut netting| netting.finish())
}
