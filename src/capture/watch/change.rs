//! A changed row as an event.

use super::Watch;
use super::field::Field;
use crate::capture::definition::Operation;
use crate::capture::{max_stored_bytes, store, write_json};
use crate::postgres::error::Result;
use crate::postgres::render::{as_owner, with_standard_formats};
use crate::postgres::trigger::{Firing, Record};
use crate::settings;

struct Change<'a> {
    watch: &'a Watch,
    operation: Operation,
    /// `OLD` and `NEW`.
    records: [Record<'a>; 2],
}

struct Event {
    account: Option<String>,
    subject: Option<String>,
    data: Vec<u8>,
}

impl Watch {
    pub fn fire(&self, firing: &Firing) -> Result<()> {
        let operation = match (&firing.old, &firing.new) {
            (None, _) => Operation::Insert,
            (_, None) => Operation::Delete,
            _ => Operation::Update,
        };
        let change = Change { watch: self, operation, records: firing.records(&self.projection) };
        let event = match self.owner {
            Some(owner) => as_owner(owner, &self.definition.search_path, || change.event()),
            None => with_standard_formats(|| change.event()),
        };
        if let Some(Event { account, subject, data }) = event? {
            let account = account.as_ref().unwrap_or(&self.definition.account);
            store(account, &self.event_types[operation as usize], subject.as_deref(), &data);
        }
        Ok(())
    }
}

impl Change<'_> {
    fn event(&self) -> Result<Option<Event>> {
        if !self.is_wanted()? {
            return Ok(None);
        }
        let Watch { key, account, definition, .. } = self.watch;
        let latest = self.records[usize::from(self.operation != Operation::Delete)];
        let key: Vec<_> = key.iter().filter_map(|field| field.text(latest).transpose()).collect::<Result<_>>()?;
        Ok(Some(Event {
            account: account.as_ref().map_or(Ok(None), |field| field.text(latest))?,
            subject: (!key.is_empty()).then(|| format!("{}:{}", definition.event, key.join(","))),
            data: self.data()?,
        }))
    }

    fn is_wanted(&self) -> Result<bool> {
        if self.operation == Operation::Update && self.changed(&self.watch.decisive).next().transpose()?.is_none() {
            return Ok(false);
        }
        let condition = self.watch.expressions.condition.as_ref();
        Ok(condition.is_none_or(|condition| condition.evaluate(self.records, |_| ()).is_some()))
    }

    /// The whole row if it fits, or else its key, or else neither.
    fn data(&self) -> Result<Vec<u8>> {
        let fits = |data: &Vec<u8>| data.len() <= settings::max_payload_size();
        let whole = match &self.watch.expressions.payload {
            _ if self.watch.sends_keys_only => None,
            Some(payload) => payload.evaluate(self.records, |row| row.value(0).json(max_stored_bytes())).flatten(),
            None => self.describe(&self.watch.sent, "}")?,
        };
        if let Some(data) = whole.filter(fits) {
            return Ok(data);
        }
        let truncated = |fields| self.describe(fields, r#","truncated":true}"#);
        match truncated(&self.watch.shown_key)?.filter(fits) {
            Some(data) => Ok(data),
            None => Ok(truncated(&[])?.expect("no field is too large")),
        }
    }

    /// `None` as soon as it is clear that the data cannot fit a payload.
    fn describe(&self, fields: &[Field], ending: &str) -> Result<Option<Vec<u8>>> {
        let (table, [old, new]) = (&self.watch.table, self.records);
        let mut out = Vec::with_capacity(512);
        let heading =
            [(r#"{"type":"#, self.operation.sql()), (r#","schema":"#, &table.schema), (r#","table":"#, &table.name)];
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
        if self.operation == Operation::Update {
            let labels: Vec<_> = self.changed(&self.watch.sent).collect::<Result<_>>()?;
            out.extend([b"[", &labels.join(&b',')[..], b"]"].concat());
        } else {
            out.extend_from_slice(b"null");
        }
        out.extend_from_slice(ending.as_bytes());
        Ok(Some(out))
    }

    /// The labels of those fields that the update changed.
    fn changed<'a>(&self, fields: &'a [Field]) -> impl Iterator<Item = Result<&'a [u8]>> {
        let label = |field: &'a Field| Ok(field.has_changed(self.records)?.then_some(&field.label[..]));
        fields.iter().map(label).filter_map(Result::transpose)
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
        out.extend_from_slice(&field.label);
        out.push(b':');
        if field.read(record, |value| Ok(Some(value.write_json(out, max_stored))))? != Some(true)
            || out.len() > max_size
        {
            return Ok(false);
        }
    }
    out.push(b'}');
    Ok(true)
}
