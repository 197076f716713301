//! Users' SQL over `OLD` and `NEW`. The caller runs it as the table's owner.

use super::definition::Definition;
use super::table::Table;
use crate::postgres::Oid;
use crate::postgres::error::Result;
use crate::postgres::privilege::as_role;
use crate::postgres::spi::{Plan, Row};
use crate::postgres::transaction;
use crate::postgres::trigger::Firing;

const OLD_AND_NEW: &str = "FROM (SELECT ($1).*) AS old, (SELECT ($2).*) AS new";

pub struct Expression(Plan);

/// The inner error says why the SQL does not fit the table.
pub type Compiled = Result<std::result::Result<Expression, String>>;

impl Expression {
    /// Only one whole expression parses in both of these places.
    pub fn condition(sql: &str, row_type: Oid) -> Compiled {
        match Self::compile(&format!("SELECT {OLD_AND_NEW} WHERE ({sql}\n)"), row_type)? {
            Ok(_) => {
                Self::compile(&format!("SELECT CASE WHEN {sql}\n THEN true ELSE false END {OLD_AND_NEW}"), row_type)
            }
            broken => Ok(broken),
        }
    }

    pub fn payload(function: &str, row_type: Oid) -> Compiled {
        Self::compile(&format!("SELECT {function}($1, $2)"), row_type)
    }

    /// Gives a virtual generated column of the row passed as `NEW`.
    pub fn generated(sql: &str, row_type: Oid) -> Compiled {
        Self::compile(&format!("SELECT {sql} FROM (SELECT ($2).*) AS new"), row_type)
    }

    pub fn is_current(&self) -> bool {
        self.0.is_current()
    }

    pub fn evaluate<T>(&self, firing: &Firing, read: impl FnMut(&Row) -> T) -> Option<T> {
        let [old, new] = firing.records();
        self.0.rows(&[&old, &new], read).into_iter().next()
    }

    pub fn evaluate_on_old<T>(&self, firing: &Firing, read: impl FnMut(&Row) -> T) -> Option<T> {
        let [old, new] = firing.records();
        self.0.rows(&[&new, &old], read).into_iter().next()
    }

    fn compile(sql: &str, row_type: Oid) -> Compiled {
        transaction::attempt(|| Self(Plan::new(sql, vec![row_type; 2])))
    }
}

/// The parameter whose SQL does not fit the table, and why.
pub fn first_broken_expression(table: &Table, definition: &Definition) -> Result<Option<(&'static str, String)>> {
    as_role(table.owner, &definition.search_path, || {
        let condition =
            definition.condition.iter().map(|sql| ("condition", Expression::condition(sql, table.row_type)));
        let payload = definition.payload.iter().map(|name| ("payload", Expression::payload(name, table.row_type)));
        for (parameter, compiled) in condition.chain(payload) {
            if let Err(why) = compiled? {
                return Ok(Some((parameter, why)));
            }
        }
        Ok(None)
    })
}
