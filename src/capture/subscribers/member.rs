//! One table of a subscriber watch as it is now, and reading rows from it.

use super::layout::{Definition, Role, at};
use crate::capture::table::{Column, Table};
use crate::postgres::catalog::identifier;
use crate::postgres::datum::ToSql;
use crate::postgres::error::Result;
use crate::postgres::privilege::{SAFE_PATH, past_forced_row_security};
use crate::postgres::render::{Value, as_owner};
use crate::postgres::spi::{Plan, Row};
use crate::postgres::{guc, transaction};

/// From this many keys on, a plan made for them costs less than it can save.
const MANY_KEYS: usize = 32;

pub struct Member {
    role: Role,
    pub table: Table,
    /// In the role's order. `None` for one that was never there, or is gone.
    pub columns: Vec<Option<Column>>,
    /// By each id column. Empty if the table cannot be read.
    lookups: Vec<Plan>,
}

impl Member {
    /// `None` if its rows can no longer be identified.
    pub fn new(table: Table, definition: &Definition, problems: &mut Vec<String>) -> Option<Self> {
        let role = definition.role;
        let find = |at| {
            let column = definition.renamed.find(definition.column(role, at)?, &table, problems);
            column.filter(|column| column.computed_from.is_none()).cloned()
        };
        let mut columns: Vec<_> = (0..role.columns().len()).map(find).collect();
        if let (None, 1, [only]) = (&columns[at::KEY], role.id_count(), table.primary_key().as_slice()) {
            columns[at::KEY] = Some((*only).clone());
        }
        let is_identified = columns[..role.id_count()].iter().all(Option::is_some);
        is_identified.then(|| Self { role, table, columns, lookups: Vec::new() })
    }

    pub fn id_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns[..self.role.id_count()].iter().flatten()
    }

    /// An id as text that is the same for equal ids.
    pub fn id(&self, at: usize, value: Value) -> Option<String> {
        let text = value.text()?;
        Some(if self.columns[at].as_ref()?.ignores_case() { text.to_lowercase() } else { text })
    }

    /// Tries the lookups, so that none fails at commit. Returns why they do not work.
    pub fn prepare(&mut self, compare_as_text: bool) -> Result<Option<String>> {
        let no_keys: Vec<&str> = Vec::new();
        let prepare = |key| {
            let plan = Plan::new(&self.lookup_sql(key, compare_as_text), vec![no_keys.type_oid()]);
            plan.rows(&[&no_keys], |_| ());
            plan
        };
        let prepared = transaction::attempt(|| self.reading(0, || self.id_columns().map(prepare).collect::<Vec<_>>()))?;
        let why = prepared.as_ref().err().cloned();
        self.lookups = prepared.unwrap_or_default();
        Ok(why)
    }

    pub fn is_readable(&self) -> bool {
        !self.lookups.is_empty()
    }

    pub fn is_current(&self) -> bool {
        self.lookups.iter().all(Plan::is_current)
    }

    /// Reads the rows whose id column has one of these values.
    pub fn look_up<T>(&self, by: usize, keys: &[&str], read: impl FnMut(&Row) -> T) -> Vec<T> {
        let Some(plan) = self.lookups.get(by).filter(|_| !keys.is_empty()) else { return Vec::new() };
        self.reading(keys.len(), || plan.rows(&[&keys.to_vec()], read))
    }

    /// A kept plan may have been made while the table was nearly empty, so it must use an index.
    fn reading<T>(&self, key_count: usize, work: impl FnOnce() -> T) -> T {
        let mode = if key_count < MANY_KEYS { "force_generic_plan" } else { "force_custom_plan" };
        let settings = [(c"enable_seqscan", "off"), (c"jit", "off"), (c"plan_cache_mode", mode)];
        as_owner(self.table.owner, SAFE_PATH, || guc::with(&settings, || past_forced_row_security(work)))
    }

    fn lookup_sql(&self, key: &Column, compare_as_text: bool) -> String {
        let select = |(position, column): (usize, &Option<Column>)| match column {
            None => "NULL::text".to_owned(),
            Some(column) if (self.role, position) == (Role::Subscribers, at::REGISTERED_AT) && column.is_date() => {
                format!(r#"to_char({}, 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"#, identifier(&column.name))
            }
            Some(column) => identifier(&column.name),
        };
        let list: Vec<_> = self.columns.iter().enumerate().map(select).collect();
        let Column { key_type, equality_schema, .. } = key;
        let name = identifier(&key.name);
        let matches = match (compare_as_text, key.is_plain) {
            (true, _) if key.ignores_case() => format!("lower(concat({name})) = ANY ($1)"),
            (true, _) if key_type == "bpchar" => format!("rtrim(concat({name})) = ANY ($1)"),
            (true, _) => format!("concat({name}) = ANY ($1)"),
            (false, true) => format!("{name} = ANY ($1::{key_type}[])"),
            (false, false) => format!("{name}::{key_type} OPERATOR({equality_schema}.=) ANY ($1::{key_type}[])"),
        };
        format!("SELECT {} FROM {} WHERE {matches}", list.join(", "), self.table.sql_name())
    }
}
