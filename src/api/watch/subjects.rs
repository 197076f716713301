//! A subject stands for one row. Rows of two tables would share an order, and be erased together.

use crate::capture::stored::{Stored, Trigger};
use crate::capture::subscribers::layout::{Role, at};
use crate::capture::table::Table;
use crate::invalid::quoted;
use crate::postgres::Oid;
use crate::postgres::error::{Error, Result, code};

/// The one account of all its events, unless a column gives it.
fn only_account(stored: &Stored) -> Option<&String> {
    match stored {
        Stored::Table(watch) => watch.account_column.is_none().then_some(&watch.account),
        Stored::Subscribers(watch) => watch.column(Role::Subscribers, at::ACCOUNT).is_none().then_some(&watch.account),
    }
}

/// Another table's watch whose subjects could be this one's.
pub fn rival(table: Oid, stored: &Stored) -> Option<Trigger> {
    let is_rival = |other: &Stored| {
        let is_head = !matches!(other, Stored::Subscribers(watch) if watch.role != Role::Subscribers);
        is_head
            && other.event() == stored.event()
            && only_account(other).zip(only_account(stored)).is_none_or(|(other, own)| other == own)
    };
    let mut others = Trigger::mentioning(stored.event()).into_iter().filter(|other| other.relation != table);
    others.find(|other| {
        !other.table_name.0.starts_with("pg_temp_") && other.stored().is_some_and(|other| is_rival(&other))
    })
}

/// For a watch whose subjects nobody chose. `parameter` is the one that chooses them.
pub fn require_own(table: &Table, stored: &Stored, parameter: &str) -> Result<()> {
    let Some(Trigger { table_name: (schema, name), .. }) = rival(table.oid, stored) else { return Ok(()) };
    Err(Error::new(code::DUPLICATE_OBJECT, format!("table {}.{} is already watched as {}", quoted(&schema), quoted(&name), quoted(stored.event())))
        .detail("Rows of the two tables with equal keys would share a subject.")
        .hint(format!("Pass {parameter} => a name of its own, or remove the other watch. Pass the same name only if the tables never share a key."))
        .parameter(parameter))
}
