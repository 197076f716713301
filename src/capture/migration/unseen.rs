//! Statements that change a watched table's rows and fire no row trigger. Whoever runs one is warned.

use crate::capture::commit;
use crate::capture::stored::Trigger;
use crate::capture::table::Table;
use crate::invalid::quoted;
use crate::postgres::ddl::partition::{self, Change, Membership};
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::privilege::as_extension;
use crate::postgres::transaction::{self, StatementId};
use crate::postgres::{Oid, catalog, extension};
use crate::settings;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

thread_local! {
    /// The partitions that were dropped with rows, and the tables that each was part of.
    static DROPPED: RefCell<HashMap<Oid, Vec<Oid>>> = RefCell::default();
}

pub fn before_truncate(table: Oid) -> Result<()> {
    thread_local! {
        static WARNED_IN: Cell<StatementId> = const { Cell::new(0) };
    }
    if catalog::extension().is_none() || extension::is_in_own_script() || !Trigger::is_any_on(&[table]) {
        return Ok(());
    }
    let statement = transaction::current_statement();
    if WARNED_IN.replace(statement) != statement {
        warn_of_no_events("TRUNCATE of a watched table", "DELETE");
    }
    commit::flush()
}

/// It runs no query, since the same statement may be half way through dropping this extension.
pub fn before_drop(relation: Oid) -> Result<()> {
    let ancestors = partition::ancestors(relation);
    if !ancestors.is_empty() && catalog::extension().is_some() {
        let has_rows = !settings::MUTED.get() && partition::may_have_rows(relation);
        DROPPED.with_borrow_mut(|dropped| dropped.insert(relation, if has_rows { ancestors } else { Vec::new() }));
    }
    Ok(())
}

/// A watch that has gone with its whole table has a warning of its own.
pub fn after_drop(tables: impl Iterator<Item = Oid>) {
    let ancestors =
        DROPPED.with_borrow_mut(|dropped| Vec::from_iter(tables.filter_map(|table| dropped.remove(&table)).flatten()));
    if Trigger::fires_for(&ancestors) {
        warn_of_no_events("dropping a partition of a watched table", "DELETE");
    }
}

pub fn after_joining_or_leaving(Membership { change, parent, child }: Membership) {
    if !Trigger::fires_for(&[parent]) {
        return;
    }
    match change {
        Change::Inherits => Table::read(parent, &Default::default()).iter().for_each(warn_of_children),
        _ if settings::MUTED.get() || !partition::may_have_rows(child) => {}
        Change::Attached => {
            warn_of_no_events("attaching a partition to a watched table", "INSERT or webhooks.backfill()")
        }
        Change::Detached => warn_of_no_events("detaching a partition of a watched table", "DELETE"),
    }
}

/// A write through the parent changes a child's rows, and fires only the child's triggers.
pub fn warn_of_children(table: &Table) {
    let children = as_extension(|| query!("unwatched_child").latest_rows(&[&table.oid], |row| row.next::<String>()));
    if let Some(child) = children.first() {
        Error::new(code::WARNING, format!("table {child} inherits from {}, and has no watch", quoted(&table.name)))
            .hint("Its rows make no events until it is watched too.")
            .report(Level::Warning);
    }
}

pub fn warn_of_no_events(change: &str, instead: &str) {
    if !settings::MUTED.get() {
        Error::new(code::WARNING, format!("{change} makes no events"))
            .hint(format!("Use {instead} if receivers must hear of it, or else call webhooks.mute() first."))
            .report(Level::Warning);
    }
}

pub fn forget() {
    let _ = DROPPED.try_with(|dropped| dropped.try_borrow_mut().map(|mut dropped| *dropped = HashMap::new()));
}
