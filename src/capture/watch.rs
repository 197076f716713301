//! `webhooks.watch()` on one table, fitted to the table as it is now.

mod change;
mod columns;
mod data;
mod field;
mod firing;
mod net;

pub use firing::{finish_moves, fire};
pub use net::netting;

use super::binding::{self, Reading};
use super::cache::{Cache, Cached};
use super::definition::{Definition, Operation};
use super::expression::Expressions;
use super::migration::revoking;
use super::stored::Trigger;
use super::table::Table;
use crate::postgres::error::Result;
use crate::postgres::invalidation::Freshness;
use crate::postgres::record::Record;
use crate::postgres::render::{as_owner, with_standard_formats};
use crate::postgres::spi::Row;
use crate::postgres::{Oid, transaction};
use crate::routing::event_type;
use columns::Columns;
use std::cell::Cell;
use std::rc::Rc;

pub struct Watch {
    /// While there is one, it sends nothing.
    pub faults: Vec<String>,
    pub definition: Definition,
    pub table: Table,
    trigger: Oid,
    columns: Columns,
    expressions: Expressions,
    /// Whether any user's code may run.
    needs_owner: bool,
    event_types: [String; 3],
    freshness: Freshness,
    loaded_in: transaction::StatementId,
    has_warned: Cell<bool>,
}

impl Cached for Watch {
    /// Bringing a function back invalidates no table.
    fn is_current(&self) -> bool {
        self.expressions.are_current()
            && self.freshness.is_fresh()
            && (self.faults.is_empty() || self.loaded_in == transaction::current_statement())
    }
}

impl Watch {
    /// By the trigger that it was defined with, and not a partition's.
    pub fn cached(trigger: Oid) -> Result<Option<Rc<Self>>> {
        thread_local! {
            static WATCHES: Cache<Watch> = Cache::new();
        }
        WATCHES.with(|watches| {
            watches.get(trigger, || Trigger::find(trigger).map_or(Ok(None), |found| Self::load(&found)))
        })
    }

    pub fn load(trigger: &Trigger) -> Result<Option<Self>> {
        let freshness = Freshness::default();
        freshness.depend_on_schemas();
        freshness.depend_on_roles();
        let table = Table::read(trigger.relation, &freshness);
        // Read again now that a change to it would be noticed.
        let definition = Trigger::find(trigger.oid).and_then(|trigger| trigger.definition::<Definition>());
        let Some((table, mut definition)) = table.zip(definition) else { return Ok(None) };
        let event_types = Operation::ALL.map(|operation| definition.event_type(operation));
        // A trigger that was written by hand may not send what `emit` would refuse.
        if event_types
            .iter()
            .chain([&format!("{}.snapshot", definition.event)])
            .any(|kind| event_type::parse(kind).is_err())
        {
            return Ok(None);
        }
        let expressions = match binding::bind(&mut definition, &table, Reading::AsStored)? {
            Ok(()) => Expressions::compile(&table, &definition)?,
            Err(misfit) => Err(misfit),
        };
        let mut faults = Vec::from_iter(expressions.as_ref().err().map(binding::Misfit::describe));
        let columns = Columns::find(&table, &definition, &mut faults)?;
        Ok(Some(Self {
            needs_owner: definition.condition.is_some() || definition.payload.is_some() || !columns.are_plain,
            expressions: expressions.unwrap_or_default(),
            trigger: trigger.oid,
            loaded_in: transaction::current_statement(),
            has_warned: Cell::new(false),
            faults,
            definition,
            table,
            columns,
            event_types,
            freshness,
        }))
    }

    /// Warns once a statement if it is not.
    fn is_sound(&self) -> bool {
        let Some(why) = self.faults.first() else { return true };
        revoking::before_loss(|trigger| trigger.oid == self.trigger, why);
        if !self.has_warned.replace(true) {
            super::warn_of_faults(&self.definition.event, &self.table.name, &self.faults);
        }
        false
    }

    /// Runs work that reads a row's values.
    fn reading<T>(&self, work: impl FnOnce() -> T) -> T {
        match self.needs_owner {
            true => as_owner(self.table.owner, &self.definition.search_path, work),
            false => with_standard_formats(work),
        }
    }

    /// For a row that has the table's own layout.
    fn record<'a>(&self, row: Option<&'a Row>) -> Record<'a> {
        Record { row, ..Record::null(self.table.row_type) }
    }
}
