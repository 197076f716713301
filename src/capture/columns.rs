//! Which columns a watch sends, as its table is now.

use super::definition::Definition;
use super::table::{Column, Table};

/// Finds the named columns, and notes each that is gone.
pub fn named<'a>(table: &'a Table, names: &[String], problems: &mut Vec<String>) -> Vec<&'a Column> {
    let find = |name: &String| {
        let column = table.column(name);
        let problem = format!("Column \"{name}\" was renamed or dropped.");
        if column.is_none() && !problems.contains(&problem) {
            problems.push(problem);
        }
        column
    };
    names.iter().filter_map(find).collect()
}

pub fn sent<'a>(table: &'a Table, definition: &Definition, problems: &mut Vec<String>) -> Vec<&'a Column> {
    let mut columns = match &definition.columns {
        None => Vec::new(),
        Some(names) if names == &["*"] => table.columns.iter().collect(),
        Some(names) => named(table, names, problems),
    };
    columns.retain(|column| !definition.exclude.contains(&column.name));
    named(table, &definition.exclude, problems);
    for column in columns.extract_if(.., |column| may_be_excluded(column, table, definition)) {
        problems.push(format!(
            "Column \"{}\" is not sent, because it may be an excluded column under a new name.",
            column.name
        ));
    }
    columns
}

/// Names are all that a dump keeps, so a rename has to be told from the order of the columns.
/// While columns have only been added, nothing is in doubt.
pub fn may_be_excluded(column: &Column, table: &Table, definition: &Definition) -> bool {
    let layout = &definition.layout;
    let only_added = layout.len() <= table.columns.len()
        && layout.iter().zip(&table.columns).all(|((name, _), now)| *name == now.name);
    if only_added {
        return definition.exclude.contains(&column.name);
    }
    let is_new_name = !layout.iter().any(|(name, _)| *name == column.name);
    let has_excluded_place =
        layout.iter().any(|(name, index)| *index == column.index && definition.exclude.contains(name));
    is_new_name || has_excluded_place || definition.exclude.contains(&column.name)
}
