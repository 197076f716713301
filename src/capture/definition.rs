//! A watch as it is stored: JSON in its trigger's one argument.

use super::renamed::Renamed;
use super::table::Table;
use crate::postgres::Oid;
use crate::postgres::catalog::{identifier, literal};
use crate::postgres::datum::Jsonb;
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
}

/// A key of a later version might narrow what is sent, so it is never ignored.
#[derive(Serialize, Deserialize)]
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
    pub condition: Option<String>,
    pub payload: Option<String>,
    /// The definer's, under which the condition and the payload function run.
    pub search_path: String,
    pub account: String,
    pub account_column: Option<String>,
    /// Not for the columns that are sent, whose names are what receivers see.
    pub renamed: Renamed,
}

impl Definition {
    pub fn sends_all(&self) -> bool {
        self.columns.as_ref().is_some_and(|columns| columns == &["*"])
    }

    pub fn keeps_back(&self, column: &str) -> bool {
        self.exclude.iter().chain(&self.kept_back).any(|name| name == column)
    }

    pub fn follow_rename(&mut self, old: &str, new: &str) {
        self.renamed.follow(self.changed.iter().chain(&self.account_column), old, new);
        let is_kept_back = self.keeps_back(old);
        // The new name may be left over from a column that was dropped.
        self.kept_back.retain(|name| name != old && name != new);
        self.kept_back.extend(is_kept_back.then(|| new.to_owned()));
    }

    pub fn event_type(&self, operation: Operation) -> String {
        format!("{}.{}", self.event, ["created", "updated", "deleted"][operation as usize])
    }
}

#[derive(Clone)]
pub struct Trigger {
    pub relation: Oid,
    pub owner: Oid,
    pub namespace: Oid,
    /// The schema and the name.
    pub table_name: (String, String),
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

    pub fn mentioning(text: &str) -> Vec<Self> {
        as_extension(|| query!("triggers_of_group").latest_rows(&[&text], Self::read))
    }

    /// Says so if the trigger does not fire on its table, or on one of the partitions.
    pub fn why_disabled(&self) -> Option<String> {
        let table: String = as_extension(|| query!("trigger_disabled").first(&[&self.relation, &self.name]))?;
        Some(format!("Its trigger on {table} is disabled."))
    }

    pub fn definition<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.argument).ok()
    }

    /// Runs with the caller's rights. It replaces a watch of the same name, but no other trigger.
    pub fn create(table: &Table, name: &str, operations: &[Operation], function: &str, definition: &impl Serialize) {
        let operations: Vec<_> = operations.iter().map(|operation| operation.sql()).collect();
        let argument = literal(&Jsonb::of(definition).0);
        let replace =
            if Self::on_table(table.oid).iter().any(|trigger| trigger.name == name) { "OR REPLACE" } else { "" };
        run(&format!(
            "CREATE {replace} TRIGGER {} AFTER {} ON {} FOR EACH ROW EXECUTE FUNCTION webhooks_internal.{function}({argument})",
            identifier(name),
            operations.join(" OR "),
            table.sql_name(),
        ));
    }

    /// Runs with the caller's rights.
    pub fn remove(&self) {
        let (schema, table) = &self.table_name;
        run(&format!("DROP TRIGGER {} ON {}.{}", identifier(&self.name), identifier(schema), identifier(table)));
    }

    fn read(row: &Row) -> Self {
        Self {
            relation: row.next(),
            owner: row.next(),
            namespace: row.next(),
            table_name: (row.next(), row.next()),
            name: row.next(),
            is_subscriber: row.next(),
            argument: row.next(),
        }
    }
}

fn run(sql: &str) {
    Plan::new(sql, Vec::new()).rows(&[], |_| ());
}
