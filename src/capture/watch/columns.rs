//! Which of a table's present columns a watch uses.

use crate::capture::definition::Definition;
use crate::capture::renamed::Renamed;
use crate::capture::table::{Column, Table};

pub struct Columns<'a> {
    pub sent: Vec<&'a Column>,
    pub key: Vec<&'a Column>,
    /// The part of the key that may be sent.
    pub shown_key: Vec<&'a Column>,
    /// An update emits only if one of these changes.
    pub decisive: Vec<&'a Column>,
    pub account: Option<&'a Column>,
    pub problems: Vec<String>,
}

impl<'a> Columns<'a> {
    pub fn find(table: &'a Table, definition: &Definition) -> Self {
        let mut problems = Vec::new();
        let sent = sent(table, definition, &mut problems);
        let mut followed = |name: &String| definition.renamed.find(name, table, &mut problems);
        let changed: Vec<_> = definition.changed.iter().filter_map(&mut followed).collect();
        let account = definition.account_column.as_ref().and_then(followed);
        let key = table.primary_key();
        let is_shown = |column: &&Column| match definition.payload {
            Some(_) => !definition.keeps_back(&column.name),
            None => sent.iter().any(|sent| sent.index == column.index),
        };
        let shown_key = key.iter().copied().filter(is_shown).collect();
        let decisive = if !changed.is_empty() && changed.len() == definition.changed.len() {
            changed
        } else if definition.payload.is_some() || !problems.is_empty() {
            // When in doubt whether an update matters, it is sent.
            table.columns.iter().filter(|column| column.computed_from.is_none()).collect()
        } else {
            sent.clone()
        };
        Self { sent, key, shown_key, decisive, account, problems }
    }
}

fn sent<'a>(table: &'a Table, definition: &Definition, problems: &mut Vec<String>) -> Vec<&'a Column> {
    let Some(listed) = &definition.columns else { return Vec::new() };
    let mut columns =
        if definition.sends_all() { table.columns.iter().collect() } else { named(table, listed, problems) };
    columns.retain(|column| !definition.exclude.contains(&column.name));
    named(table, &definition.exclude, problems);
    for Column { name, .. } in columns.extract_if(.., |column| definition.kept_back.contains(&column.name)) {
        problems.push(format!("Column \"{name}\" is not sent, because it was kept back under another name."));
    }
    columns
}

fn named<'a>(table: &'a Table, names: &[String], problems: &mut Vec<String>) -> Vec<&'a Column> {
    names.iter().filter_map(|name| Renamed::default().find(name, table, problems)).collect()
}
