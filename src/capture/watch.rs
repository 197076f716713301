//! `webhooks.watch()` on one table or partition, fitted to the table as it is now.

mod change;
mod columns;
mod field;

use super::Cached;
use super::definition::{Definition, Operation, Trigger};
use super::expression::Expressions;
use super::table::{Column, Table};
use crate::postgres::error::Result;
use crate::postgres::invalidation::Freshness;
use crate::postgres::trigger::Projection;
use crate::postgres::{Oid, catalog, transaction};
use crate::routing::event_type;
use columns::Columns;
use field::Field;

pub struct Watch {
    pub problems: Vec<String>,
    definition: Definition,
    table: Table,
    /// Users' SQL sees a partition's rows as rows of the watched table.
    projection: Projection,
    expressions: Expressions,
    /// Who runs users' code, if there is any to run.
    owner: Option<Oid>,
    event_types: [String; 3],
    sent: Vec<Field>,
    key: Vec<Field>,
    shown_key: Vec<Field>,
    decisive: Vec<Field>,
    account: Option<Field>,
    /// A lost condition, payload function or account column may have been what kept a row
    /// private, so such a watch sends keys only.
    sends_keys_only: bool,
    freshness: Freshness,
    loaded_in: transaction::StatementId,
}

impl Cached for Watch {
    /// Renaming a schema invalidates no table, and neither does bringing a function back.
    fn is_current(&self) -> bool {
        self.freshness.is_fresh()
            && self.expressions.are_current()
            && (self.expressions.broken.is_empty() || self.loaded_in == transaction::current_statement())
            && catalog::schema_name(self.table.namespace).is_some_and(|name| name == self.table.schema)
    }
}

impl Watch {
    pub fn load(trigger: &Trigger, partition: Oid) -> Result<Option<Self>> {
        let freshness = Freshness::default();
        let tables = Table::read(trigger.relation, &freshness).zip(Table::read(partition, &freshness));
        // A trigger that was written by hand may not send what `emit` would refuse.
        let definition = trigger
            .definition()
            .filter(|own: &Definition| event_type::parse(&own.event_type(Operation::Insert)).is_ok());
        let (Some(definition), Some((table, partition))) = (definition, tables) else { return Ok(None) };
        let Columns { sent, key, shown_key, decisive, account, mut problems } = Columns::find(&table, &definition);
        let expressions = Expressions::compile(&table, &definition)?;
        problems.extend(expressions.broken.iter().map(|(what, why)| format!("Its {what} does not work: {why}.")));
        let needs_owner = definition.condition.is_some()
            || definition.payload.is_some()
            || sent.iter().chain(&key).chain(&account).any(|column| !column.is_plain)
            || decisive.iter().any(|column| column.computed_from.is_some());
        let fields = |columns: &[&Column]| -> Result<Vec<_>> {
            columns.iter().filter_map(|column| Field::new(column, &table, &partition).transpose()).collect()
        };
        let places = table.columns.iter().filter_map(|own| Some((own.index, partition.column(&own.name)?.index)));
        Ok(Some(Self {
            sends_keys_only: !expressions.broken.is_empty() || account.is_some() != definition.account_column.is_some(),
            owner: needs_owner.then_some(table.owner),
            event_types: Operation::ALL.map(|operation| definition.event_type(operation)),
            projection: Projection { row_type: table.row_type, places: places.collect() },
            sent: fields(&sent)?,
            key: fields(&key)?,
            shown_key: fields(&shown_key)?,
            decisive: fields(&decisive)?,
            account: fields(account.as_slice())?.pop(),
            loaded_in: transaction::current_statement(),
            problems,
            definition,
            table,
            expressions,
            freshness,
        }))
    }
}
