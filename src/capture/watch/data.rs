//! An event's `data`.

use super::Watch;
use super::field::{Field, changed};
use crate::capture::definition::Operation;
use crate::capture::expression::Expression;
use crate::capture::{max_stored_bytes, write_json};
use crate::postgres::error::Result;
use crate::postgres::record::Record;
use crate::settings;

impl Watch {
    /// The whole row if it fits, or else its key, or else neither. An empty `context` is null.
    pub(super) fn data(&self, operation: Operation, records: [Record; 2], context: Option<&str>) -> Result<Vec<u8>> {
        let fits = |data: &Vec<u8>| data.len() <= settings::max_payload_size();
        let context = context.map(|json| format!(r#","context":{}"#, if json.is_empty() { "null" } else { json }));
        let describe = |fields, ending: &[&str]| self.describe(operation, records, fields, ending);
        let context = context.as_deref().unwrap_or_default();
        let whole = match &self.expressions.payload {
            Some(payload) => self.call(payload, records)?,
            None => describe(&self.columns.sent, &[context, "}"])?,
        };
        if let Some(data) = whole.filter(fits) {
            return Ok(data);
        }
        let truncated = r#","truncated":true}"#;
        match describe(&self.columns.shown_key, &[context, truncated])?.filter(fits) {
            Some(data) => Ok(data),
            None => Ok(describe(&[], &[truncated])?.expect("no field is too large")),
        }
    }

    /// What the payload function gives. `None` if that is too large, or a virtual column cannot be computed.
    fn call(&self, payload: &Expression, records: [Record; 2]) -> Result<Option<Vec<u8>>> {
        let width = self.table.columns.last().map_or(0, |last| last.index + 1);
        let mut filled = [None, None];
        for (record, filled) in records.into_iter().zip(&mut filled) {
            let mut saved = Vec::new();
            for field in self.columns.computed.iter().filter(|_| record.row.is_some()) {
                if !field.save(&mut saved, record)? {
                    return Ok(None);
                }
            }
            *filled = (!saved.is_empty()).then(|| record.overlaid(width, &saved));
        }
        let records = [0, 1].map(|at| filled[at].as_ref().map_or(records[at], |row| self.record(Some(row))));
        Ok(payload.evaluate(records, |row| row.value(0).json(max_stored_bytes())).flatten())
    }

    /// `None` as soon as it is clear that the data cannot fit a payload.
    fn describe(
        &self,
        operation: Operation,
        records: [Record; 2],
        fields: &[Field],
        ending: &[&str],
    ) -> Result<Option<Vec<u8>>> {
        let (table, [old, new]) = (&self.table, records);
        let mut out = Vec::with_capacity(512);
        let heading =
            [(r#"{"type":"#, operation.sql()), (r#","schema":"#, &table.schema), (r#","table":"#, &table.name)];
        for (label, text) in heading {
            out.extend_from_slice(label.as_bytes());
            write_json(&mut out, text);
        }
        for (label, record) in [(r#","record":"#, new), (r#","old_record":"#, old)] {
            out.extend_from_slice(label.as_bytes());
            if !write_record(&mut out, record, fields)? {
                return Ok(None);
            }
        }
        out.extend_from_slice(br#","changed":"#);
        if old.row.is_some() && new.row.is_some() {
            let names = changed(&self.columns.sent, records).map(|field| Ok(&field?.name));
            write_json(&mut out, &names.collect::<Result<Vec<_>>>()?);
        } else {
            out.extend_from_slice(b"null");
        }
        ending.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        Ok(Some(out))
    }
}

fn write_record(out: &mut Vec<u8>, record: Record, fields: &[Field]) -> Result<bool> {
    if record.row.is_none() {
        out.extend_from_slice(b"null");
        return Ok(true);
    }
    let (max_stored, max_size) = (max_stored_bytes(), settings::max_payload_size());
    out.push(b'{');
    for (position, field) in fields.iter().enumerate() {
        out.extend_from_slice(if position == 0 { b"" } else { b"," });
        if !field.write_member(out, record, max_stored)? || out.len() > max_size {
            return Ok(false);
        }
    }
    out.push(b'}');
    Ok(true)
}
