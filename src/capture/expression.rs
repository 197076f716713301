//! Users' SQL over `OLD` and `NEW`.

use super::definition::Definition;
use super::table::{Column, Table};
use crate::postgres::catalog::identifier;
use crate::postgres::error::Result;
use crate::postgres::privilege::SAFE_PATH;
use crate::postgres::render::as_owner;
use crate::postgres::spi::{Plan, Row};
use crate::postgres::trigger::{Projection, Record};
use crate::postgres::{guc, transaction};

/// The caller evaluates it as the table's owner.
pub struct Expression(Plan);

pub struct Expressions {
    /// Gives a row if it holds.
    pub condition: Option<Expression>,
    pub payload: Option<Expression>,
    /// Each parameter whose SQL does not fit the table, and why.
    pub broken: Vec<(&'static str, String)>,
}

impl Expressions {
    pub fn compile(table: &Table, definition: &Definition) -> Result<Self> {
        let mut broken = Vec::new();
        let mut compile = |parameter, statements: Option<Vec<String>>| -> Result<_> {
            let mut last = None;
            for sql in statements.unwrap_or_default() {
                match Expression::compile(&sql, table, &definition.search_path)? {
                    Ok(expression) => last = Some(expression),
                    Err(why) => {
                        broken.push((parameter, why));
                        return Ok(None);
                    }
                }
            }
            Ok(last)
        };
        // Only one whole expression parses in both of these places.
        let condition = definition.condition.as_ref().map(|sql| {
            let from = format!("FROM ({}) AS old, ({}) AS new", expanded(table, "$1"), expanded(table, "$2"));
            vec![format!("SELECT CASE WHEN {sql}\n THEN 1 END {from}"), format!("SELECT {from} WHERE ({sql}\n)")]
        });
        let payload = definition.payload.as_ref().map(|function| vec![format!("SELECT {function}($1, $2)")]);
        Ok(Self { condition: compile("condition", condition)?, payload: compile("payload", payload)?, broken })
    }

    pub fn are_current(&self) -> bool {
        self.condition.iter().chain(&self.payload).all(|expression| expression.0.is_current())
    }
}

impl Expression {
    /// Gives a virtual generated column of the row passed as `NEW`.
    pub fn generated(sql: &str, table: &Table) -> Result<Option<Self>> {
        Ok(Self::compile(&format!("SELECT {sql} FROM (SELECT ($2).*) AS new"), table, SAFE_PATH)?.ok())
    }

    pub fn evaluate<T>(&self, [old, new]: [Record; 2], read: impl FnMut(&Row) -> T) -> Option<T> {
        self.0.rows(&[&old, &new], read).into_iter().next()
    }

    /// The inner error says why the SQL does not fit the table.
    fn compile(sql: &str, table: &Table, search_path: &str) -> Result<std::result::Result<Self, String>> {
        let prepare = |sql: &str| Self(Plan::new(sql, vec![table.row_type; 2]));
        let projection = Projection { row_type: table.row_type, places: Vec::new() };
        let nothing = Record { projection: &projection, row: None };
        let settings = [
            (c"standard_conforming_strings", "on"),
            (c"transform_null_equals", "off"),
            (c"array_nulls", "on"),
            (c"plan_cache_mode", "force_generic_plan"),
        ];
        let compile = || {
            // Starting a statement checks the owner's privileges, and this one then evaluates nothing.
            prepare(&format!("{sql} LIMIT 0")).evaluate([nothing; 2], |_| ());
            prepare(sql)
        };
        transaction::attempt(|| as_owner(table.owner, search_path, || guc::with(&settings, compile)))
    }
}

/// Selects the columns of a row, with the virtual generated ones that it does not hold.
fn expanded(table: &Table, row: &str) -> String {
    let select = |column: &Column| match (&column.computed_from, identifier(&column.name)) {
        (Some(sql), name) => format!("CASE WHEN pg_catalog.num_nonnulls({row})::boolean THEN {sql} END AS {name}"),
        (None, name) => name,
    };
    format!("SELECT {} FROM (SELECT ({row}).*) AS stored", Vec::from_iter(table.columns.iter().map(select)).join(", "))
}
