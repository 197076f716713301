//! A watch is a dependency of its table: renames are followed, and a change to its meaning is refused.
//!
//! Postgres's own dependencies would refuse a harmless change of type, and let `CASCADE` remove the watch.
//! So event triggers look at the watches that a statement could touch, before it runs and after.

mod drops;
pub mod index;
pub mod names;
mod retyping;
pub mod revoking;
pub mod unseen;
mod witness;

use super::binding::{self, Reading};
use super::commit;
use super::stored::{Stored, Trigger};
use super::words::mentions;
use crate::invalid::quoted;
use crate::postgres::ddl::{Effect, Reach, Scope, Statement};
use crate::postgres::error::{Error, Result, code};
use crate::postgres::privilege::as_extension;
use crate::postgres::trigger::CommandId;
use crate::postgres::{Oid, extension, transaction};
use index::Key;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use witness::Witness;

const KEY_JOB: &str = "Its subjects come from the primary key, so only unwatch() allows this.";

struct Running {
    statement: usize,
    scope: Scope,
    first_command: CommandId,
    witnesses: BTreeMap<u32, Witness>,
}

thread_local! {
    /// Statements nest.
    static RUNNING: RefCell<Vec<Running>> = const { RefCell::new(Vec::new()) };
}

event_trigger_function!(before_migration);
event_trigger_function!(after_drop);
event_trigger_function!(after_migration);

fn before_migration(statement: Statement) -> Result<()> {
    take_running(statement);
    if extension::is_in_own_script() {
        return Ok(());
    }
    if commit::has_work() || revoking::is_pending() {
        flush_before(statement.reach())?;
    }
    let Some(scope) = statement.scope() else { return Ok(()) };
    let watches = if is_examined(&scope.effect) { in_scope(&scope, scope.relation.as_slice()) } else { Vec::new() };
    let witness = |(trigger, _): (Trigger, _)| Ok((trigger.oid.to_u32(), Witness::before(trigger, &scope.effect)?));
    let witnesses = watches.into_iter().map(witness).collect::<Result<_>>()?;
    let running = Running { statement: statement.id(), scope, first_command: transaction::next_command(), witnesses };
    RUNNING.with_borrow_mut(|all| all.push(running));
    Ok(())
}

/// What waits for commit is about the tables as they are now.
fn flush_before(reach: Reach) -> Result<()> {
    match reach {
        Reach::Extension => commit::dismiss(),
        Reach::Tables(tables) if !commit::is_waiting() || !Trigger::is_any_on(&tables) => Ok(()),
        Reach::Tables(_) | Reach::AnyTable => commit::flush(),
    }
}

fn after_drop(statement: Statement) -> Result<()> {
    let first_command =
        RUNNING.with_borrow(|all| Some(all.iter().find(|running| running.statement == statement.id())?.first_command));
    first_command.map_or(Ok(()), drops::follow)
}

fn after_migration(statement: Statement) -> Result<()> {
    // Detaching concurrently ends the transaction, and with it what was noted before the statement.
    if !extension::is_in_own_script() {
        statement.memberships().into_iter().for_each(unseen::after_joining_or_leaving);
    }
    let Some(Running { scope, mut witnesses, .. }) = take_running(statement) else { return Ok(()) };
    match scope.effect {
        Effect::CreatesTrigger => {
            let triggers = scope.relation.map(Trigger::on_table).unwrap_or_default();
            if !triggers.is_empty() {
                index::outdate();
                revoking::look_again();
            }
            return bind_all(triggers);
        }
        // A restore grants last, and the owner may have needed that to read the SQL.
        Effect::Grants => return bind_all(index::find([Key::Unbound])),
        _ if !is_examined(&scope.effect) && scope.effect != Effect::CreatesTable => return Ok(()),
        _ => {}
    }
    // The statement may have waited for its lock while a name changed hands, or a watch was defined.
    let relations: Vec<Oid> = as_extension(|| query!("changed_relations").rows(&[], |row| row.next()));
    if scope.effect != Effect::CreatesTable {
        let mut watches = in_scope(&scope, &relations);
        let left: Vec<_> = witnesses.keys().map(|oid| Oid::from(*oid)).collect();
        let left =
            Trigger::by_ids(&left).into_iter().filter(|left| watches.iter().all(|(found, _)| found.oid != left.oid));
        watches.extend(Vec::from_iter(left.map(|trigger| (trigger, false))));
        let is_watched = watches.iter().any(|(_, is_own)| *is_own);
        for (trigger, is_own) in watches {
            let witness =
                witnesses.remove(&trigger.oid.to_u32()).filter(|witness| witness.is_of(&trigger, &scope.effect));
            witness.unwrap_or_else(|| Witness::unseen(trigger.clone())).follow(trigger, &scope.effect, is_own)?;
        }
        if is_watched && matches!(&scope.effect, Effect::AltersTable { recomputed, .. } if !recomputed.is_empty()) {
            unseen::warn_of_no_events("changing a watched table's values with USING", "UPDATE");
        }
    }
    names::warn_if_taken(&relations, &scope.effect);
    Ok(())
}

pub fn forget() {
    let _ = RUNNING.try_with(|all| all.try_borrow_mut().map(|mut all| all.clear()));
}

/// Brings the watches that an earlier release stored up to date. One that is broken stays as it is.
pub fn bind_all(triggers: Vec<Trigger>) -> Result<()> {
    for trigger in triggers {
        let Some((mut stored, table)) = trigger.stored().zip(trigger.table()) else { continue };
        let is_bound = match &mut stored {
            Stored::Table(watch) => binding::bind(watch, &table, Reading::AsStored)?.is_ok(),
            Stored::Subscribers(watch) => {
                watch.bind(&table);
                true
            }
        };
        if is_bound {
            trigger.rewrite(&stored);
        }
    }
    Ok(())
}

fn take_running(statement: Statement) -> Option<Running> {
    RUNNING.with_borrow_mut(|all| {
        all.iter().position(|running| running.statement == statement.id()).map(|at| all.remove(at))
    })
}

fn is_examined(effect: &Effect) -> bool {
    use Effect::*;
    matches!(
        effect,
        RenamesColumn { .. }
            | RenamesSchema { .. }
            | RenamesLabel { .. }
            | Renames
            | AltersTable { may_break: true, .. }
            | Overloads
    )
}

/// The watches that the statement could touch, each with whether it does so through the watch's own table.
fn in_scope(scope: &Scope, relations: &[Oid]) -> Vec<(Trigger, bool)> {
    let schema = if let Effect::RenamesSchema { old, .. } = &scope.effect { Some(old.as_str()) } else { None };
    let own = Trigger::of_tables(relations, schema);
    let named = scope.name.iter().flat_map(|name| using(name, &scope.effect));
    let overloaded = scope.new_function_name.iter().flat_map(|name| using(name, &Effect::Overloads));
    let holders = matches!(scope.effect, Effect::AltersTable { .. } | Effect::RenamesColumn { .. })
        .then(|| Trigger::holding_rows_of(relations));
    let others = named.chain(overloaded).chain(holders.unwrap_or_default());
    let mut seen = HashSet::new();
    let all = own.into_iter().map(|trigger| (trigger, true)).chain(others.map(|other| (other, false)));
    all.filter(|(trigger, _)| seen.insert(trigger.oid)).collect()
}

/// The watches that may use something of this name, outside their own table.
fn using(name: &str, effect: &Effect) -> Vec<Trigger> {
    let has_name = |trigger: &Trigger| match (trigger.stored(), effect) {
        (Some(_), Effect::RenamesLabel { .. }) => true,
        (Some(Stored::Table(watch)), effect) => {
            watch.binding.as_ref().filter(|binding| !binding.uses.is_empty()).is_some_and(|binding| {
                let also = match effect {
                    Effect::Overloads => binding.condition.as_ref(),
                    Effect::RenamesSchema { .. } => Some(&watch.search_path),
                    _ => None,
                };
                binding.uses.iter().chain(also).any(|sql| mentions(sql, &name.replace('"', "\"\"")))
            })
        }
        (Some(Stored::Subscribers(watch)), Effect::Renames) => watch.subscribers.1 == name,
        (Some(Stored::Subscribers(watch)), Effect::RenamesSchema { .. }) => watch.subscribers.0 == name,
        _ => false,
    };
    let word = index::longest_word(name);
    let candidates = match effect {
        // Any watch's account or key could have the type.
        Effect::RenamesLabel { .. } => Trigger::mentioning(""),
        Effect::Overloads | Effect::RenamesSchema { .. } => index::find([Key::Uses(word.clone()), Key::Spells(word)]),
        _ => index::find([Key::Uses(word)]),
    };
    candidates.into_iter().filter(has_name).collect()
}

/// Such as `the watch for "orders" on table "orders"`.
fn describe(trigger: &Trigger, stored: &Stored) -> String {
    format!("the watch for {} on table {}", quoted(stored.event()), quoted(&trigger.table_name.1))
}

fn refusal(trigger: &Trigger, stored: &Stored, why: String) -> Error {
    let function = if trigger.is_subscriber { "watch_subscribers" } else { "watch" };
    Error::new(code::DEPENDENT_OBJECTS, format!("this would break {}", describe(trigger, stored))).detail(why).hint(
        format!(
            "In the same transaction, first redefine the watch with webhooks.{function}(), or webhooks.unwatch() the table and watch it again afterwards."
        ),
    )
}
