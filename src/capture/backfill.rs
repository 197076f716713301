//! Going through a table's existing rows in the order of its key, a few at a time.
//!
//! A row is locked while its snapshot is made, so the snapshot comes between the row's other events.

use super::table::{Column, Table};
use crate::postgres::catalog::identifier;
use crate::postgres::datum::ToSql;
use crate::postgres::error::Result;
use crate::postgres::privilege::SAFE_PATH;
use crate::postgres::render::STANDARD_SETTINGS;
use crate::postgres::spi::{Plan, Row};
use crate::postgres::{guc, memory};
use std::collections::BTreeSet;

/// The text of each of its columns.
pub type Key = Vec<String>;

/// The table's rows, read with the caller's rights.
pub struct Rows<'a> {
    pub table: &'a Table,
    /// A `FOR` clause that conflicts with every write that makes an event about the row.
    pub lock: &'static str,
    /// The account column, the account of a row that has null there, and the one that is wanted.
    pub account: Option<(&'a Column, &'a str, &'a str)>,
}

impl Rows<'_> {
    /// It locks nothing, since it may pass over many rows of other accounts.
    pub fn keys_after(&self, after: Option<&Key>, count: i32) -> Vec<Key> {
        let (key, after) = (self.table.primary_key(), after.cloned().unwrap_or_default());
        let bounds = key.iter().enumerate().map(|(at, column)| format!("$1[{}]::{}", at + 1, column.key_type));
        let names = list(key.iter().map(|column| identifier(&column.name)));
        let mut conditions = vec!["true".to_owned()];
        if !after.is_empty() {
            conditions.push(format!("({}) > ({})", list(key.iter().map(|column| operand(column))), list(bounds)));
        }
        let (column, fallback, wanted) =
            self.account.map_or((None, "", ""), |(column, fallback, wanted)| (Some(column), fallback, wanted));
        conditions.extend(
            column.map(|column| format!(r#"coalesce({}::text COLLATE "C", $2) = $3"#, identifier(&column.name))),
        );
        let sql = format!(
            "SELECT {names} FROM {} WHERE {} ORDER BY {names} LIMIT {count}",
            self.source(),
            conditions.join(" AND ")
        );
        self.run(&sql, &[&after, &fallback, &wanted], |row| {
            (0..key.len()).filter_map(|at| row.value(at).text()).collect()
        })
    }

    /// Gives `each` the rows with all the table's columns, and returns the keys that were locked or gone.
    pub fn lock(&self, keys: Vec<Key>, may_wait: bool, mut each: impl FnMut(&Row) -> Result<()>) -> Result<Vec<Key>> {
        let (key, table) = (self.table.primary_key(), self.table);
        let select = |column: &Column| match (&column.computed_from, format!("t.{}", identifier(&column.name))) {
            (Some(_), name) => format!("CASE WHEN false THEN {name} END"),
            (None, name) => name,
        };
        let width = key.len();
        let wanted =
            key.iter().enumerate().map(|(at, column)| format!("$1[n.n * {width} + {}]::{}", at + 1, column.key_type));
        let sql = format!(
            "SELECT found.*, n.n FROM generate_series(0, $2 - 1) n (n), LATERAL (SELECT {} FROM {} t WHERE ({}) = ({}) {} {}) found",
            list(table.columns.iter().map(select)),
            self.source(),
            list(key.iter().map(|column| format!("t.{}", operand(column)))),
            list(wanted),
            self.lock,
            if may_wait { "" } else { "SKIP LOCKED" },
        );
        let read = |row: &Row| {
            memory::with_scratch(|| each(row))?;
            Ok(row.value(table.columns.len()).text().and_then(|number| number.parse::<usize>().ok()))
        };
        let found = self
            .run(&sql, &[&keys.concat(), &(keys.len() as i32)], read)
            .into_iter()
            .collect::<Result<BTreeSet<_>>>()?;
        Ok(keys.into_iter().enumerate().filter(|(at, _)| !found.contains(&Some(*at))).map(|(_, key)| key).collect())
    }

    /// A child made with `INHERITS` is not watched with its parent.
    fn source(&self) -> String {
        format!("{}{}", if self.table.is_partitioned { "" } else { "ONLY " }, self.table.sql_name())
    }

    fn run<T>(&self, sql: &str, parameters: &[&dyn ToSql], read: impl FnMut(&Row) -> T) -> Vec<T> {
        let schemas: String =
            self.table.primary_key().iter().map(|column| format!(", {}", column.equality_schema)).collect();
        let path = SAFE_PATH.replace(", pg_temp", &format!("{schemas}, pg_temp"));
        let settings = [(c"search_path", &*path), (c"enable_seqscan", "off"), (c"jit", "off")];
        let types = parameters.iter().map(|value| value.type_oid()).collect();
        guc::with(&settings, || guc::with(&STANDARD_SETTINGS, || Plan::new(sql, types).rows(parameters, read)))
    }
}

/// A domain over an enum has no operators until it is cast.
fn operand(column: &Column) -> String {
    let name = identifier(&column.name);
    if column.is_plain { name } else { format!("{name}::{}", column.key_type) }
}

fn list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}
