//! One table of a subscriber watch as it is now, and reading rows from it.

use super::layout::{Definition, Role, at, broken_rule};
use crate::capture::renamed::missing;
use crate::capture::table::{Column, Table};
use crate::postgres::catalog::identifier;
use crate::postgres::datum::ToSql;
use crate::postgres::error::Result;
use crate::postgres::privilege::{SAFE_PATH, as_extension, as_role, past_forced_row_security};
use crate::postgres::render::{Value, as_owner};
use crate::postgres::spi::{Plan, Row};
use crate::postgres::{guc, snapshot, transaction};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// From this many keys on, a plan made for them costs less than it can save.
const MANY_KEYS: usize = 32;

/// A key that equal ids share however they are spelt, and this one's text where that differs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Id(String, Option<String>);

pub struct Member {
    role: Role,
    pub table: Table,
    /// In the role's order. `None` for one that was never there, or was dropped.
    pub columns: Vec<Option<Column>>,
    /// For each id, the column whose type and collation say which ids are equal.
    pub ids: Vec<Column>,
    /// By each id column. Empty if the table cannot be read.
    lookups: Vec<Plan>,
}

impl Id {
    pub fn new(key: String, text: String) -> Self {
        let text = (text != key).then_some(text);
        Self(key, text)
    }

    pub fn key(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn text(&self) -> &str {
        self.1.as_ref().unwrap_or(&self.0)
    }
}

impl Ord for Id {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Id {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Id {}

impl Member {
    /// `None` if its rows can no longer be identified.
    pub fn new(table: Table, mut definition: Definition, faults: &mut Vec<String>) -> Option<Self> {
        definition.bind(&table);
        let role = definition.role;
        let find = |at| {
            let known = definition.column(role, at)?;
            let column = definition.renamed.find(known, &table);
            faults.extend(match column {
                Some(column) => broken_rule(role, at, column).map(|rule| format!("Column \"{}\" {rule}.", column.name)),
                None => (!definition.dropped.contains(known)).then(|| missing(known)),
            });
            column.cloned()
        };
        let columns: Vec<_> = (0..role.columns().len()).map(find).collect();
        let ids = columns[..role.id_count()].iter().cloned().collect::<Option<_>>()?;
        Some(Self { role, table, columns, ids, lookups: Vec::new() })
    }

    pub fn has_account(&self) -> bool {
        self.columns[self.role.account_at()].is_some()
    }

    /// Whether a foreign key ties each row's first id to a row of the other table at all times.
    pub fn refers_to(&self, other: &Self) -> bool {
        let [own, referred] = [self, other].map(|member| member.ids[at::KEY].index as i32 + 1);
        let parameters: [&dyn ToSql; 4] = [&self.table.oid, &own, &other.table.oid, &referred];
        !as_extension(|| query!("has_foreign_key").latest_rows(&parameters, |_| ())).is_empty()
    }

    pub fn id(&self, at: usize, value: Value) -> Option<Id> {
        let (column, text) = (&self.ids[at], value.text()?);
        let digest = (!column.has_one_spelling).then(|| value.digest(column.collation)).flatten();
        Some(match digest {
            Some([high, low]) => Id::new(format!("{high:016x}{low:016x}"), text),
            None => Id(text, None),
        })
    }

    /// Tries the lookups, so that none fails at commit. Says why if they do not work.
    pub fn prepare(&mut self) -> Result<Option<String>> {
        let no_keys: Vec<&str> = Vec::new();
        let prepare = |at| {
            let plan = Plan::new(&self.lookup_sql(at), vec![no_keys.type_oid()]);
            plan.each_unnoticed(&[&no_keys], |_| ());
            plan
        };
        let prepared =
            transaction::attempt(|| self.reading(0, || (0..self.ids.len()).map(prepare).collect::<Vec<_>>()))?;
        let why =
            prepared.as_ref().err().map(|why| format!("Rows of \"{}\" cannot be looked up: {why}.", self.table.name));
        self.lookups = prepared.unwrap_or_default();
        Ok(why)
    }

    pub fn is_current(&self) -> bool {
        self.lookups.iter().all(Plan::is_current)
    }

    /// Reads the rows whose id column has one of these values.
    pub fn look_up(&self, by: usize, ids: &[&Id], mut each: impl FnMut(&Row)) {
        let Some(plan) = self.lookups.get(by).filter(|_| !ids.is_empty()) else { return };
        let keys: Vec<_> = ids.iter().map(|id| id.text()).collect();
        // A cast to JSON is the user's code, so row security applies to it.
        let read = || plan.each_unnoticed(&[&keys], |row| as_role(self.table.owner, || each(row)));
        self.reading(keys.len(), || snapshot::with_latest(read));
    }

    /// A kept plan may have been made while the table was nearly empty, so it must use an index.
    fn reading<T>(&self, key_count: usize, work: impl FnOnce() -> T) -> T {
        let mode = if key_count < MANY_KEYS { "force_generic_plan" } else { "force_custom_plan" };
        let settings = [
            (c"enable_seqscan", "off"),
            (c"enable_bitmapscan", "off"),
            (c"enable_indexscan", "on"),
            (c"jit", "off"),
            (c"plan_cache_mode", mode),
        ];
        as_owner(self.table.owner, SAFE_PATH, || guc::with(&settings, || past_forced_row_security(work)))
    }

    fn lookup_sql(&self, by: usize) -> String {
        let select = |(position, column): (usize, &Option<Column>)| match column {
            None => "NULL::text".to_owned(),
            Some(column) if (self.role, position) == (Role::Subscribers, at::REGISTERED_AT) && column.is_date() => {
                format!(r#"to_char({}, 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"#, identifier(&column.name))
            }
            Some(column) => identifier(&column.name),
        };
        let list: Vec<_> = self.columns.iter().enumerate().map(select).collect();
        let key = self.columns[by].as_ref().expect("checked when it was loaded");
        let (Column { key_type, equality_schema, .. }, name) = (key, identifier(&key.name));
        let collate = self.ids[by].loose_collation.as_ref().map(|name| format!("COLLATE {name}")).unwrap_or_default();
        let matches = match key.is_plain {
            true => format!("{name} {collate} = ANY ($1::{key_type}[])"),
            false => format!("{name}::{key_type} {collate} OPERATOR({equality_schema}.=) ANY ($1::{key_type}[])"),
        };
        format!("SELECT {}, tableoid, ctid FROM {} WHERE {matches}", list.join(", "), self.table.sql_name())
    }
}
