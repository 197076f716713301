//! A table's watch as it is stored: JSON in its trigger's one argument.

use super::binding::Binding;
use super::renamed::{Loss, Renamed, displaced};
use super::table::Table;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Not;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

impl Operation {
    pub const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];

    pub fn sql(self) -> &'static str {
        ["INSERT", "UPDATE", "DELETE"][self as usize]
    }
}

/// A key of a later version might narrow what is sent, so it is never ignored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub event: String,
    /// Names, or `*` alone. `None` when there is a payload function.
    pub columns: Option<Vec<String>>,
    pub exclude: Vec<String>,
    /// The columns that were excluded or not listed, by the names that they have now.
    pub kept_back: Vec<String>,
    pub operations: Vec<Operation>,
    pub changed: Vec<String>,
    /// As it was typed, until a rename outdates that.
    pub condition: Option<String>,
    pub payload: Option<String>,
    /// The definer's, under which users' functions run.
    pub search_path: String,
    pub account: String,
    pub account_column: Option<String>,
    pub renamed: Renamed,
    /// Storage format 1 has none of the following.
    pub binding: Option<Binding>,
    /// The listed columns that were dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub at_commit: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub label_columns: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<Operation, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub as_text: Vec<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub context: bool,
}

impl Definition {
    pub fn sends_all(&self) -> bool {
        self.columns.as_ref().is_some_and(|columns| columns == &["*"])
    }

    pub fn listed(&self) -> &[String] {
        self.columns.as_deref().filter(|_| !self.sends_all()).unwrap_or_default()
    }

    pub fn keeps_back(&self, column: &str) -> bool {
        self.exclude.iter().chain(&self.kept_back).any(|name| name == column)
    }

    pub fn sends(&self, operation: Operation) -> bool {
        self.operations.contains(&operation)
    }

    pub fn event_type(&self, operation: Operation) -> String {
        let usual = || format!("{}.{}", self.event, ["created", "updated", "deleted"][operation as usize]);
        self.types.get(&operation).cloned().unwrap_or_else(usual)
    }

    /// An update can move a row to another account, and one between partitions fires as a delete and an insert.
    pub fn firing_operations(&self, table: &Table) -> Vec<Operation> {
        let is_needed = |operation: &Operation| match operation {
            _ if self.at_commit || self.sends(*operation) => true,
            Operation::Update => self.account_column.is_some(),
            _ => table.is_partitioned,
        };
        Operation::ALL.into_iter().filter(is_needed).collect()
    }

    /// The columns that decide whether and where an event goes, each with what it is to the watch.
    pub fn decisive_columns(&self) -> impl Iterator<Item = (&String, &'static str)> {
        let read = self.binding.iter().flat_map(|binding| &binding.reads);
        (self.account_column.iter().map(|name| (name, "its account column")))
            .chain(read.map(|name| (name, "read by its condition")))
            .chain(self.changed.iter().map(|name| (name, "listed in changed")))
            .chain(self.label_columns.iter().map(|name| (name, "a label")))
    }

    fn names_in_a_string(&self, column: &str) -> bool {
        self.binding.as_ref().is_some_and(|binding| binding.names_in_a_string(column))
    }

    /// Fails with why the watch would mean something else.
    pub fn follow_rename(&mut self, old: &str, new: &str) -> Result<(), String> {
        if let Some((_, job)) = self.decisive_columns().find(|(known, _)| self.renamed.is_displaced(known, old, new)) {
            return Err(displaced(new, job));
        }
        if let Some(name) = [old, new].into_iter().find(|name| self.names_in_a_string(name)) {
            return Err(format!("Its condition reads whole rows, and has \"{name}\" in a string."));
        }
        let is_kept_back = self.keeps_back(old);
        let listed = self.listed().iter().filter(|known| !self.dropped.contains(known));
        let known: Vec<_> =
            self.decisive_columns().map(|(known, _)| known).chain(listed).chain(&self.as_text).collect();
        let mut renamed = self.renamed.clone();
        renamed.follow(&known, old, new, !is_kept_back);
        self.renamed = renamed;
        // The new name may be left over from a column that was dropped.
        self.kept_back.retain(|name| name != old && name != new);
        self.kept_back.extend(is_kept_back.then(|| new.to_owned()));
        Ok(())
    }

    pub fn drop_column(&mut self, column: &str) -> Loss {
        if let Some((_, job)) = self.decisive_columns().find(|(known, _)| self.renamed.present(known) == column) {
            return Loss::Meaning(job);
        }
        if self.names_in_a_string(column) {
            return Loss::Meaning("named in a string of its condition");
        }
        let is_sent = |known: &&String| self.renamed.present(known) == column && !self.keeps_back(column);
        let lost = self.listed().iter().find(is_sent).cloned();
        self.kept_back.retain(|name| name != column);
        let Some(known) = lost else { return Loss::Nothing };
        self.renamed.forget(&known);
        self.dropped.retain(|name| *name != known);
        self.dropped.push(known.clone());
        Loss::Column(known)
    }

    /// Storage format 1 recorded no drops, and no renames of listed columns. One that is missing was dropped
    /// for certain if no column of unknown origin could be it.
    pub fn account_for_columns(&mut self, table: &Table) {
        self.renamed.prefer_namesakes(table);
        self.kept_back.retain(|name| table.column(name).is_some());
        let is_listed = |name: &String| self.listed().iter().any(|known| self.renamed.present(known) == name);
        if table.columns.iter().all(|column| is_listed(&column.name) || self.keeps_back(&column.name)) {
            let is_gone =
                |known: &&String| self.renamed.find(known, table).is_none_or(|column| self.keeps_back(&column.name));
            self.dropped = self.listed().iter().filter(is_gone).cloned().collect();
        }
    }
}
