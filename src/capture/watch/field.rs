//! Reading one column of a changed row.

use crate::capture::expression::Expression;
use crate::capture::table::{Column, Table};
use crate::capture::write_json;
use crate::postgres::error::Result;
use crate::postgres::render::Value;
use crate::postgres::transaction;
use crate::postgres::trigger::Record;

pub struct Field {
    /// The column's name as a JSON string.
    pub label: Vec<u8>,
    /// Its place in the partition, whose columns may be in another order.
    index: usize,
    computed: Option<Expression>,
}

impl Field {
    pub fn new(column: &Column, table: &Table, partition: &Table) -> Result<Option<Self>> {
        let Some(Column { name, index, computed_from, .. }) = partition.column(&column.name) else { return Ok(None) };
        let computed = computed_from.as_ref().map(|sql| Expression::generated(sql, table)).transpose()?.flatten();
        let mut label = Vec::new();
        write_json(&mut label, name);
        Ok(Some(Self { label, index: *index, computed }))
    }

    /// `None` also if the value cannot be computed. Postgres lets such a row be written.
    pub fn read<T>(&self, record: Record, mut read: impl FnMut(Value) -> Result<Option<T>>) -> Result<Option<T>> {
        let Some(row) = record.row else { return Ok(None) };
        let Some(computed) = &self.computed else { return read(row.value(self.index)) };
        let outcome = transaction::attempt(|| computed.evaluate([record; 2], |row| read(row.value(0))))?;
        outcome.ok().flatten().unwrap_or(Ok(None))
    }

    pub fn text(&self, record: Record) -> Result<Option<String>> {
        self.read(record, |value| Ok(value.text()))
    }

    pub fn has_changed(&self, [old, new]: [Record; 2]) -> Result<bool> {
        let identical = self.read(old, |old| self.read(new, |new| Ok(Some(old.is_identical(new)))))?;
        Ok(identical != Some(true))
    }
}
