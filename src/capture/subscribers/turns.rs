//! Transactions that tell of the same subscriber take turns to read it and commit, so the later sees both changes.
//!
//! A turn is an entry in a unique index, since the lock table has no room for a large transaction's. Nothing can
//! deadlock: all take their turns in one order, and only when they need no other lock to commit.

use super::member::Id;
use crate::capture::commit::call::as_ours;
use crate::capture::order::digest;
use crate::invalid::quoted;
use crate::postgres::error::{Error, Result, code};
use crate::postgres::snapshot::Snapshot;
use crate::postgres::{Oid, extension, guc, transaction};
use std::collections::BTreeSet;

/// A prepared transaction keeps its turns, and its coordinator may be waiting for this one. Postgres cannot see
/// such a deadlock, and `statement_timeout` does not cover a commit. So this stands in for a `lock_timeout` of 0.
const PREPARED_WAIT_MS: u32 = 10_000;

/// The turns last until the transaction ends. Several calls must follow the order of the journal's entries.
pub fn take<'a>(subscribers: Oid, ids: impl Iterator<Item = &'a Id>) -> Result<()> {
    let in_order = BTreeSet::from_iter(ids.map(|id| (id.key().len(), id.key())));
    let digests: Vec<_> = in_order.into_iter().map(|(_, key)| digest((subscribers, key)).cast_signed()).collect();
    if digests.is_empty() || !extension::is_updated() {
        return Ok(());
    }
    let take_within = |milliseconds: u32| {
        guc::with(&[(c"lock_timeout", &milliseconds.to_string())], || {
            let places: Vec<String> = query!("take_turns").rows(&[&digests], |row| row.next());
            query!("take_turns_done").run(&[&places]);
        })
    };
    as_ours(|| {
        // Any other holder is committing already, so waiting for it must not fail the application's write.
        if guc::get(c"max_prepared_transactions") == "0" {
            take_within(0);
            return Ok(());
        }
        let limit = guc::get(c"lock_timeout").parse().ok().filter(|limit| *limit > 0).unwrap_or(PREPARED_WAIT_MS);
        let (step, mut waited) = (limit.clamp(100, 1000), 0);
        while !transaction::unless_blocked(|| take_within(step))? {
            let Some(holder) = prepared_holder(&digests) else { continue };
            waited += step;
            if waited >= limit {
                return Err(gave_up(&holder, waited));
            }
        }
        Ok(())
    })
}

/// The name of a prepared transaction that has one of the turns. No ordinary snapshot sees its rows.
fn prepared_holder(digests: &Vec<i64>) -> Option<String> {
    let find = || query!("prepared_turns").rows_in(Snapshot::Any, &[digests], |row| row.next()).pop();
    guc::with(&[(c"enable_bitmapscan", "off"), (c"enable_indexscan", "on"), (c"jit", "off")], find)
}

fn gave_up(holder: &str, waited: u32) -> Error {
    let message = format!("gave up after {waited} ms of waiting for prepared transaction {}", quoted(holder));
    Error::new(code::LOCK_NOT_AVAILABLE, message)
        .detail("It changed the same subscriber, so the events of this transaction would lack its change.")
        .hint("Commit it or roll it back and try again, or make both changes in one transaction. lock_timeout sets the wait.")
}
