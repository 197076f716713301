//! A watch as it is stored: JSON in its trigger's one argument.

use super::table::Table;
use crate::postgres::Oid;
use crate::postgres::catalog::{identifier, literal};
use crate::postgres::privilege::as_extension;
use crate::postgres::spi::{Plan, Row};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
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

    pub fn past_tense(self) -> &'static str {
        ["created", "updated", "deleted"][self as usize]
    }
}

#[derive(Serialize, Deserialize)]
pub struct Definition {
    pub event: String,
    /// Names, or `*` alone. `None` when there is a payload function.
    pub columns: Option<Vec<String>>,
    pub exclude: Vec<String>,
    /// With `exclude`: every column and its place when the watch was defined, to notice renames.
    pub layout: Vec<(String, usize)>,
    pub operations: Vec<Operation>,
    pub changed: Vec<String>,
    pub condition: Option<String>,
    pub payload: Option<String>,
    /// The definer's, under which the condition and the payload function run.
    pub search_path: String,
    pub account: String,
    pub account_column: Option<String>,
}

pub struct Trigger {
    pub relation: Oid,
    pub name: String,
    pub is_subscriber: bool,
    argument: String,
}

impl Trigger {
    /// For a partition's trigger, the one that it was cloned from.
    pub fn find(oid: Oid) -> Option<Self> {
        as_extension(|| query!("trigger").latest_rows(&[&oid], Self::read).pop())
    }

    pub fn on_table(relation: Oid) -> Vec<Self> {
        as_extension(|| query!("triggers_of_table").latest_rows(&[&relation], Self::read))
    }

    /// Those in `namespace` come first.
    pub fn named_like(prefix: &str, namespace: Oid) -> Vec<Self> {
        as_extension(|| query!("triggers_of_group").latest_rows(&[&prefix, &namespace], Self::read))
    }

    pub fn definition<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.argument).ok()
    }

    /// Runs with the caller's rights.
    pub fn create(table: &Table, name: &str, operations: &[Operation], function: &str, definition: &impl Serialize) {
        let operations: Vec<_> = operations.iter().map(|operation| operation.sql()).collect();
        let argument = literal(&serde_json::to_string(definition).expect("plain fields"));
        run(&format!(
            "CREATE OR REPLACE TRIGGER {} AFTER {} ON {} FOR EACH ROW EXECUTE FUNCTION webhooks_internal.{function}({argument})",
            identifier(name),
            operations.join(" OR "),
            table.sql_name(),
        ));
    }

    /// Runs with the caller's rights.
    pub fn remove(&self) {
        if let Some(table) = Table::read(self.relation, &Default::default()) {
            run(&format!("DROP TRIGGER IF EXISTS {} ON {}", identifier(&self.name), table.sql_name()));
        }
    }

    fn read(row: &Row) -> Self {
        Self { relation: row.next(), name: row.next(), is_subscriber: row.next(), argument: row.next() }
    }
}

fn run(sql: &str) {
    Plan::new(sql, Vec::new()).rows(&[], |_| ());
}
