//! A watch is a dependency of its table: renames are followed, and a change to its meaning is refused.
//!
//! Postgres's own dependencies would refuse a harmless change of type, and let `CASCADE` remove the watch.
//! So event triggers look at the watches that a statement could touch, before it runs and after.

mod drops;
pub mod names;
mod retyping;
mod witness;

use super::binding::{self, Reading};
use super::commit;
use super::stored::{Stored, Trigger};
use crate::invalid::quoted;
use crate::postgres::ddl::{Effect, Scope, Statement};
use crate::postgres::error::{Error, Result, code};
use crate::postgres::privilege::as_extension;
use crate::postgres::trigger::CommandId;
use crate::postgres::{Oid, extension, transaction};
use std::cell::RefCell;
use std::collections::BTreeMap;
use witness::Witness;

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
    let Some(scope) = statement.scope().filter(|_| !extension::is_in_own_script()) else { return Ok(()) };
    let is_examined = is_examined(&scope.effect);
    let alters_table = matches!(scope.effect, Effect::AltersTable { .. });
    let watches = match is_examined || (alters_table && commit::is_waiting()) {
        true => in_scope(&scope, scope.relation.as_slice()),
        false => Vec::new(),
    };
    // What waits for commit is about the table as it is now.
    if alters_table && watches.iter().any(|(_, is_own)| *is_own) {
        commit::flush()?;
    }
    let witness = |(trigger, _): (Trigger, _)| Ok((trigger.oid.to_u32(), Witness::before(trigger, &scope.effect)?));
    let witnesses = watches.into_iter().filter(|_| is_examined).map(witness).collect::<Result<_>>()?;
    let running = Running { statement: statement.id(), scope, first_command: transaction::next_command(), witnesses };
    RUNNING.with_borrow_mut(|all| all.push(running));
    Ok(())
}

fn after_drop(statement: Statement) -> Result<()> {
    let running = RUNNING.with_borrow(|all| {
        let running = all.iter().find(|running| running.statement == statement.id())?;
        Some((running.first_command, running.scope.effect == Effect::Drops { tables: true }))
    });
    running.map_or(Ok(()), |(first_command, drops_tables)| drops::follow(first_command, drops_tables))
}

fn after_migration(statement: Statement) -> Result<()> {
    let Some(Running { scope, mut witnesses, .. }) = take_running(statement) else { return Ok(()) };
    match scope.effect {
        Effect::CreatesTrigger => return bind_all(scope.relation.map(Trigger::on_table).unwrap_or_default()),
        // A restore grants last, and the owner may have needed that to read the SQL.
        Effect::Grants => return bind_all(Trigger::unbound()),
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
        for (trigger, is_own) in watches {
            let witness =
                witnesses.remove(&trigger.oid.to_u32()).filter(|witness| witness.is_of(&trigger, &scope.effect));
            witness.unwrap_or_else(|| Witness::unseen(trigger.clone())).follow(trigger, &scope.effect, is_own)?;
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
            | AltersTable { may_break: true }
            | Overloads
    )
}

/// The watches that the statement could touch, each with whether it does so through the watch's own table.
fn in_scope(scope: &Scope, relations: &[Oid]) -> Vec<(Trigger, bool)> {
    let schema = if let Effect::RenamesSchema { old, .. } = &scope.effect { Some(old.as_str()) } else { None };
    let own = Trigger::of_tables(relations, schema);
    // A definition holds the name quoted twice over, so only its longest plain part is looked for.
    let word = scope.name.as_ref().and_then(|name| {
        name.split(['"', '\\', '\'']).flat_map(|part| part.split(char::is_control)).max_by_key(|part| part.len())
    });
    let name = scope.name.as_deref().unwrap_or_default();
    let looks_outside = |trigger: &Trigger| match (trigger.stored(), &scope.effect) {
        (Some(_), Effect::RenamesLabel { .. }) => true,
        (Some(Stored::Table(watch)), effect) => {
            watch.binding.as_ref().filter(|binding| !binding.uses.is_empty()).is_some_and(|binding| {
                let also = match effect {
                    Effect::Overloads => binding.condition.as_ref(),
                    Effect::RenamesSchema { .. } => Some(&watch.search_path),
                    _ => None,
                };
                binding.uses.iter().chain(also).any(|sql| mentions(sql, name))
            })
        }
        (Some(Stored::Subscribers(watch)), Effect::Renames) => watch.subscribers.1 == name,
        (Some(Stored::Subscribers(watch)), Effect::RenamesSchema { .. }) => watch.subscribers.0 == name,
        _ => false,
    };
    let others = word.map(Trigger::mentioning).unwrap_or_default().into_iter().filter(looks_outside);
    let others: Vec<_> =
        others.filter(|other| own.iter().all(|own| own.oid != other.oid)).map(|other| (other, false)).collect();
    own.into_iter().map(|trigger| (trigger, true)).chain(others).collect()
}

/// Whether the SQL has the name as a whole word. An empty one stands for any.
fn mentions(sql: &str, name: &str) -> bool {
    let (name, is_letter) = (name.replace('"', "\"\""), |c: char| c.is_alphanumeric() || c == '_');
    let is_whole = |(at, _)| !sql[..at].ends_with(is_letter) && !sql[at + name.len()..].starts_with(is_letter);
    name.is_empty() || sql.match_indices(&name).any(is_whole)
}

/// Such as `the watch for "orders" on table "orders"`.
fn describe(trigger: &Trigger, stored: &Stored) -> String {
    format!("the watch for {} on table {}", quoted(stored.event()), quoted(&trigger.table_name.1))
}

fn refusal(trigger: &Trigger, stored: &Stored, why: String) -> Error {
    let function = if trigger.is_subscriber { "watch_subscribers" } else { "watch" };
    Error::new(code::DEPENDENT_OBJECTS, format!("this would break {}", describe(trigger, stored)))
        .detail(why)
        .hint(format!("In the same transaction, first redefine the watch with webhooks.{function}(), or webhooks.unwatch() the table and watch it again afterwards."))
}
