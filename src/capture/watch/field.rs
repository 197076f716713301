//! Reading one column of a changed row.

use crate::capture::expression::Expression;
use crate::capture::table::{Column, Table};
use crate::capture::write_json;
use crate::postgres::error::Result;
use crate::postgres::record::{self, Record};
use crate::postgres::render::Value;
use crate::postgres::transaction;

pub struct Field {
    /// What receivers know the column by.
    pub name: String,
    /// The same as JSON, with its colon.
    member: Vec<u8>,
    index: usize,
    as_text: bool,
    computed: Option<Expression>,
}

impl Field {
    pub fn new(name: &str, column: &Column, as_text: bool, table: &Table) -> Result<Self> {
        let computed =
            column.computed_from.as_ref().map(|sql| Expression::generated(sql, table)).transpose()?.flatten();
        let mut member = Vec::new();
        write_json(&mut member, name);
        member.push(b':');
        Ok(Self { name: name.to_owned(), member, index: column.index, as_text, computed })
    }

    pub fn text(&self, record: Record) -> Result<Option<String>> {
        self.read(record, |value| Ok(value.text()))
    }

    /// False if the value is too large, or cannot be computed.
    pub fn write_member(&self, out: &mut Vec<u8>, record: Record, max_stored: usize) -> Result<bool> {
        out.extend_from_slice(&self.member);
        let start = out.len();
        let is_written = self.read(record, |value| Ok(Some(value.write_json(out, max_stored))))? == Some(true);
        if is_written && self.as_text && out[start] != b'"' && out[start..] != *b"null" {
            let json = out.split_off(start);
            write_json(out, &String::from_utf8_lossy(&json));
        }
        Ok(is_written)
    }

    /// False if the value cannot be computed.
    pub fn save(&self, saved: &mut Vec<u8>, record: Record) -> Result<bool> {
        let save = |value: Value| {
            record::save_value(saved, self.index, value);
            Ok(Some(()))
        };
        Ok(self.read(record, save)?.is_some())
    }

    /// `None` also if the value cannot be computed. Postgres lets such a row be written.
    fn read<T>(&self, record: Record, mut read: impl FnMut(Value) -> Result<Option<T>>) -> Result<Option<T>> {
        let Some(value) = record.value(self.index) else { return Ok(None) };
        let Some(computed) = &self.computed else { return read(value) };
        let outcome = transaction::attempt(|| computed.evaluate([record; 2], |row| read(row.value(0))))?;
        outcome.ok().flatten().unwrap_or(Ok(None))
    }
}

/// Those of the fields that an update changed.
pub fn changed<'a>(fields: &'a [Field], [old, new]: [Record; 2]) -> impl Iterator<Item = Result<&'a Field>> {
    let if_changed = move |field: &'a Field| {
        let is_identical = field.read(old, |old| field.read(new, |new| Ok(Some(old.is_identical(new)))))?;
        Ok((is_identical != Some(true)).then_some(field))
    };
    fields.iter().map(if_changed).filter_map(Result::transpose)
}
