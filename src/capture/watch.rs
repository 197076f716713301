//! `webhooks.watch()` at work on one table or partition.

use super::definition::{Definition, Operation, Trigger};
use super::expression::{Compiled, Expression};
use super::table::{Column, Table};
use super::{Cached, columns, max_stored_bytes, write_json};
use crate::postgres::Oid;
use crate::postgres::error::Result;
use crate::postgres::invalidation::Freshness;
use crate::postgres::privilege::as_role;
use crate::postgres::render::{StandardFormats, Value};
use crate::postgres::spi::Row;
use crate::postgres::trigger::Firing;
use crate::settings;

pub struct Watch {
    pub problems: Vec<String>,
    definition: Definition,
    freshness: Freshness,
    /// Who runs users' code, if there is any to run.
    owner: Option<Oid>,
    event_types: [String; 3],
    /// The data up to the record, after the operation.
    heading: Vec<u8>,
    sent: Vec<Field>,
    key: Vec<Field>,
    /// The part of the key that may be sent.
    shown_key: Vec<Field>,
    /// An update emits only if one of these changes.
    decisive: Vec<Field>,
    account: Option<Field>,
    condition: Option<Expression>,
    payload: Option<Expression>,
    /// A lost condition, payload function or account column may have been what kept a row
    /// private, so such a watch sends keys only.
    is_crippled: bool,
}

struct Field {
    /// The column's name as a JSON string.
    label: Vec<u8>,
    index: usize,
    computed: Option<Expression>,
}

#[derive(Clone, Copy)]
enum Side {
    Old,
    New,
}

struct Change {
    account: Option<String>,
    subject: Option<String>,
    data: Vec<u8>,
}

impl Cached for Watch {
    fn is_current(&self) -> bool {
        self.freshness.is_fresh() && self.condition.iter().chain(&self.payload).all(Expression::is_current)
    }
}

impl Watch {
    pub fn load(trigger: &Trigger, partition: Oid) -> Result<Option<Self>> {
        trigger.definition().map_or(Ok(None), |definition| Self::build(definition, trigger.relation, partition))
    }

    fn build(definition: Definition, relation: Oid, partition: Oid) -> Result<Option<Self>> {
        let freshness = Freshness::default();
        let (Some(table), Some(partition)) = (Table::read(relation, &freshness), Table::read(partition, &freshness))
        else {
            return Ok(None);
        };
        let mut problems = Vec::new();
        let sent = columns::sent(&table, &definition, &mut problems);
        let changed = columns::named(&table, &definition.changed, &mut problems);
        let account = columns::named(&table, definition.account_column.as_slice(), &mut problems).pop();
        let key = table.primary_key();
        let shown_key: Vec<_> =
            key.iter().copied().filter(|column| !columns::may_be_excluded(column, &table, &definition)).collect();
        let decisive = match &definition.changed {
            names if !names.is_empty() && names.len() == changed.len() => changed,
            // When in doubt whether an update matters, it is sent.
            _ if definition.payload.is_some() || !problems.is_empty() => table.columns.iter().collect(),
            _ => sent.clone(),
        };
        let has_user_sql = definition.condition.is_some() || definition.payload.is_some();
        let is_plain = |column: &&Column| column.is_plain && column.computed_from.is_none();
        let needs_owner = has_user_sql
            || !sent.iter().chain(&key).chain(&account).all(is_plain)
            || decisive.iter().any(|column| column.computed_from.is_some());
        let mut heading = Vec::new();
        for (label, name) in [(r#"","schema":"#, &table.schema), (r#","table":"#, &table.name)] {
            heading.extend_from_slice(label.as_bytes());
            write_json(&mut heading, name);
        }
        as_role(table.owner, &definition.search_path.clone(), || {
            let mut usable = |what: &str, compiled: Option<Compiled>| {
                let compiled = compiled.transpose()?.transpose();
                Ok(compiled.unwrap_or_else(|why| {
                    problems.push(format!("Its {what} does not work: {why}."));
                    None
                }))
            };
            let condition = usable(
                "condition",
                definition.condition.as_ref().map(|sql| Expression::condition(sql, partition.row_type)),
            )?;
            let payload = usable(
                "payload function",
                definition.payload.as_ref().map(|name| Expression::payload(name, partition.row_type)),
            )?;
            let fields = |columns: &[&Column]| {
                columns
                    .iter()
                    .filter_map(|column| Field::new(column, &partition).transpose())
                    .collect::<Result<Vec<_>>>()
            };
            Ok(Some(Self {
                is_crippled: condition.is_some() != definition.condition.is_some()
                    || payload.is_some() != definition.payload.is_some()
                    || account.is_some() != definition.account_column.is_some(),
                owner: needs_owner.then_some(table.owner),
                event_types: Operation::ALL.map(|operation| format!("{}.{}", definition.event, operation.past_tense())),
                sent: fields(&sent)?,
                key: fields(&key)?,
                shown_key: fields(&shown_key)?,
                decisive: fields(&decisive)?,
                account: fields(account.as_slice())?.pop(),
                problems,
                definition,
                freshness,
                heading,
                condition,
                payload,
            }))
        })
    }

    pub fn fire(&self, firing: &Firing) {
        let operation = match (&firing.old, &firing.new) {
            (None, _) => Operation::Insert,
            (_, None) => Operation::Delete,
            _ => Operation::Update,
        };
        let describe = || {
            let _formats = StandardFormats::begin();
            self.describe(firing, operation)
        };
        let change = match self.owner {
            Some(owner) => as_role(owner, &self.definition.search_path, describe),
            None => describe(),
        };
        if let Some(Change { account, subject, data }) = change {
            let account = account.as_ref().unwrap_or(&self.definition.account);
            super::store(account, &self.event_types[operation as usize], subject.as_deref(), &data);
        }
    }

    fn describe(&self, firing: &Firing, operation: Operation) -> Option<Change> {
        if operation == Operation::Update && !self.decisive.iter().any(|field| field.has_changed(firing)) {
            return None;
        }
        if let Some(condition) = &self.condition {
            condition.evaluate(firing, |row| row.next()).filter(|holds: &bool| *holds)?;
        }
        let side = if operation == Operation::Delete { Side::Old } else { Side::New };
        let key: Vec<_> =
            self.key.iter().map(|field| field.read(firing, side, |value| value.text()).unwrap_or_default()).collect();
        let fits = |data: &Vec<u8>| data.len() <= settings::max_payload_size();
        let whole = match &self.payload {
            _ if self.is_crippled => None,
            Some(payload) => payload.evaluate(firing, |row| row.value(0).json(max_stored_bytes())).flatten(),
            None => self.data(firing, operation, &self.sent, false),
        };
        let truncated = |fields| self.data(firing, operation, fields, true).filter(fits);
        Some(Change {
            account: self.account.as_ref().and_then(|field| field.read(firing, side, |value| value.text())),
            subject: (!key.is_empty()).then(|| format!("{}:{}", self.definition.event, key.join(","))),
            data: whole
                .filter(fits)
                .or_else(|| truncated(&self.shown_key))
                .or_else(|| self.data(firing, operation, &[], true))?,
        })
    }

    /// `None` as soon as it is clear that the data cannot fit a payload.
    fn data(&self, firing: &Firing, operation: Operation, fields: &[Field], truncated: bool) -> Option<Vec<u8>> {
        let mut out = Vec::with_capacity(512);
        for part in [br#"{"type":""#, operation.sql().as_bytes(), &self.heading] {
            out.extend_from_slice(part);
        }
        for (label, side) in [(r#","record":"#, Side::New), (r#","old_record":"#, Side::Old)] {
            out.extend_from_slice(label.as_bytes());
            write_record(&mut out, firing, side, fields)?;
        }
        out.extend_from_slice(br#","changed":"#);
        if operation == Operation::Update {
            let changed: Vec<_> = self
                .sent
                .iter()
                .filter(|field| field.has_changed(firing))
                .map(|field| field.label.as_slice())
                .collect();
            out.push(b'[');
            out.extend(changed.join(&b','));
            out.push(b']');
        } else {
            out.extend_from_slice(b"null");
        }
        out.extend_from_slice(if truncated { br#","truncated":true}"# } else { b"}" });
        Some(out)
    }
}

fn write_record(out: &mut Vec<u8>, firing: &Firing, side: Side, fields: &[Field]) -> Option<()> {
    if side.row(firing).is_none() {
        out.extend_from_slice(b"null");
        return Some(());
    }
    let (max_stored, max_size) = (max_stored_bytes(), settings::max_payload_size());
    out.push(b'{');
    for (position, field) in fields.iter().enumerate() {
        out.extend_from_slice(if position == 0 { b"" } else { b"," });
        out.extend_from_slice(&field.label);
        out.push(b':');
        field.read(firing, side, |value| (value.write_json(out, max_stored) && out.len() <= max_size).then_some(()))?;
    }
    out.push(b'}');
    Some(())
}

impl Side {
    fn row(self, firing: &Firing) -> Option<&Row> {
        match self {
            Self::Old => firing.old.as_ref(),
            Self::New => firing.new.as_ref(),
        }
    }
}

impl Field {
    /// A partition may have its columns in another order.
    fn new(column: &Column, partition: &Table) -> Result<Option<Self>> {
        let Some(column) = partition.column(&column.name) else { return Ok(None) };
        let computed =
            column.computed_from.as_ref().map(|sql| Expression::generated(sql, partition.row_type)).transpose()?;
        let mut label = Vec::new();
        write_json(&mut label, &column.name);
        Ok(Some(Self { label, index: column.index, computed: computed.and_then(std::result::Result::ok) }))
    }

    fn read<T>(&self, firing: &Firing, side: Side, mut read: impl FnMut(Value) -> Option<T>) -> Option<T> {
        match (&self.computed, side) {
            (None, _) => read(side.row(firing)?.value(self.index)),
            (Some(computed), Side::New) => computed.evaluate(firing, |row| read(row.value(0)))?,
            (Some(computed), Side::Old) => computed.evaluate_on_old(firing, |row| read(row.value(0)))?,
        }
    }

    fn has_changed(&self, firing: &Firing) -> bool {
        let compared =
            self.read(firing, Side::Old, |old| self.read(firing, Side::New, |new| Some(!old.is_identical(new))));
        compared.unwrap_or_default()
    }
}
