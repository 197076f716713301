//! `webhooks.watch_subscribers()`. Triggers only note what changed. Just before commit the notes
//! are netted, and each event is built from the subscriber as it then stands.

mod events;
mod group;
mod journal;
pub mod layout;
mod notes;
mod snapshot;

pub use journal::{savepoint_rolled_back, transaction_ended};
pub use notes::note_change;

use super::definition::Trigger;
use crate::postgres::error::Result;
use crate::postgres::transaction;
use group::{Group, GroupKey};

pub fn before_commit() -> Result<()> {
    // Users' casts run here, and could change watched rows in turn.
    while let Some(groups) = journal::take() {
        for (key, changes) in groups {
            transaction::with_snapshot(|| {
                Group::cached(&key).map(|group| group.map(|group| events::emit(&group, changes)))
            })?;
        }
    }
    Ok(())
}

/// `None` if the trigger is not one of ours.
pub fn problems(trigger: &Trigger) -> Option<Vec<String>> {
    Some(Group::load(&GroupKey::of(trigger)?)?.problems)
}

/// Every trigger that was made together with this one.
pub fn siblings(trigger: &Trigger) -> Vec<Trigger> {
    GroupKey::of(trigger)
        .map(|key| key.triggers().into_iter().map(|(trigger, _)| trigger).collect())
        .unwrap_or_default()
}
