//! `webhooks.watch_subscribers()`. Triggers only note what changed. Just before commit the notes
//! are netted, and each event is built from the subscriber as it then stands.

mod events;
pub mod family;
mod group;
mod journal;
pub mod layout;
mod member;
mod notes;
mod snapshot;

pub use journal::{savepoint_rolled_back, transaction_ended};
pub use notes::note_change;

use crate::postgres::error::Result;
use crate::postgres::{Oid, catalog, transaction};
use group::{Group, Origin};
use journal::Changes;

pub fn before_commit() -> Result<()> {
    // Users' casts run here, and could change watched rows in turn.
    while let Some(pending) = journal::take().filter(|_| catalog::extension().is_some()) {
        pending.into_iter().try_for_each(|(origin, changes)| emit(&origin, changes))?;
    }
    Ok(())
}

/// Turns a table's notes into events now, because its watch is about to be removed.
pub fn settle(subscribers: Oid) -> Result<()> {
    journal::settle(subscribers).into_iter().try_for_each(|(origin, changes)| emit(&origin, changes))
}

/// `None` if the table has no such watch.
pub fn problems(subscribers: Oid) -> Result<Option<Vec<String>>> {
    Ok(Group::load(subscribers, false)?.map(|group| group.problems))
}

fn emit(origin: &Origin, changes: Changes) -> Result<()> {
    transaction::with_snapshot(|| {
        if let Some(group) = Group::locked(origin)? {
            events::emit(&group, changes);
        }
        Ok(())
    })
}
