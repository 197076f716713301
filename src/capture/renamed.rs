//! What the columns that a watch names are called now, where that differs.

use super::table::{Column, Table};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Default, Serialize, Deserialize)]
pub struct Renamed(BTreeMap<String, String>);

impl Renamed {
    pub fn follow<'a>(&mut self, names: impl Iterator<Item = &'a String>, old: &str, new: &str) {
        for name in names {
            if name == new {
                self.0.remove(name);
            } else if name == old || self.0.get(name).is_some_and(|present| present == old) {
                self.0.insert(name.clone(), new.to_owned());
            }
        }
    }

    /// A column that takes over a name also takes over its job. One that is gone is noted, once.
    pub fn find<'a>(&self, name: &str, table: &'a Table, problems: &mut Vec<String>) -> Option<&'a Column> {
        let column = table.column(name).or_else(|| table.column(self.0.get(name)?));
        let problem = format!("Column \"{name}\" was renamed or dropped.");
        if column.is_none() && !problems.contains(&problem) {
            problems.push(problem);
        }
        column
    }
}
