//! The triggers that hold watches, as the catalog has them.

use super::definition::{self, Operation};
use super::migration::index;
use super::renamed::Loss;
use super::subscribers::layout;
use super::table::{Column, Table};
use crate::postgres::catalog::{identifier, literal};
use crate::postgres::datum::Jsonb;
use crate::postgres::privilege::as_extension;
use crate::postgres::spi::{Plan, Row};
use crate::postgres::{Oid, guc, invalidation, transaction};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Stored {
    Table(Box<definition::Definition>),
    Subscribers(Box<layout::Definition>),
}

impl Stored {
    pub fn event(&self) -> &str {
        match self {
            Self::Table(watch) => &watch.event,
            Self::Subscribers(watch) => watch.subject(),
        }
    }

    /// Fails with why the watch would mean something else.
    pub fn follow_rename(&mut self, old: &str, new: &str) -> Result<(), String> {
        match self {
            Self::Table(watch) => watch.follow_rename(old, new),
            Self::Subscribers(watch) => {
                watch.follow_rename(old, new).map_err(|job| super::renamed::displaced(new, job))
            }
        }
    }

    pub fn drop_column(&mut self, column: &str) -> Loss {
        match self {
            Self::Table(watch) => watch.drop_column(column),
            Self::Subscribers(watch) => watch.drop_column(column),
        }
    }

    pub fn account_column<'a>(&self, table: &'a Table) -> Option<&'a Column> {
        match self {
            Self::Table(watch) => watch.renamed.find(watch.account_column.as_ref()?, table),
            Self::Subscribers(watch) => watch.renamed.find(watch.column(watch.role, watch.role.account_at())?, table),
        }
    }

    pub fn subject_columns<'a>(&self, table: &'a Table) -> Vec<&'a Column> {
        match self {
            Self::Table(_) => table.primary_key(),
            Self::Subscribers(watch) => {
                let id = watch.column(watch.role, layout::at::KEY).filter(|_| watch.role == layout::Role::Subscribers);
                Vec::from_iter(id.and_then(|known| watch.renamed.find(known, table)))
            }
        }
    }

    pub fn firing_operations(&self, table: &Table) -> Vec<Operation> {
        match self {
            Self::Table(watch) => watch.firing_operations(table),
            Self::Subscribers(watch) => watch.role.operations(table),
        }
    }
}

#[derive(Clone)]
pub struct Trigger {
    pub oid: Oid,
    pub relation: Oid,
    pub owner: Oid,
    pub namespace: Oid,
    /// The schema and the name.
    pub table_name: (String, String),
    pub name: String,
    pub is_subscriber: bool,
    pub argument: String,
}

impl Trigger {
    /// For a partition's trigger, the one that it was cloned from.
    pub fn find(oid: Oid) -> Option<Self> {
        by_index(|| query!("trigger").latest_rows(&[&oid], Self::read).pop())
    }

    pub fn on_table(relation: Oid) -> Vec<Self> {
        by_index(|| query!("triggers_of_table").latest_rows(&[&relation], Self::read))
    }

    /// Those whose definition holds the text.
    pub fn mentioning(text: &str) -> Vec<Self> {
        as_extension(|| query!("triggers_mentioning").latest_rows(&[&text], Self::read))
    }

    /// Those of the tables, of the tables that inherit from them or have their type, and of a schema's tables.
    pub fn of_tables(relations: &[Oid], schema: Option<&str>) -> Vec<Self> {
        by_index(|| query!("triggers_in_scope").latest_rows(&[&relations.to_vec(), &schema], Self::read))
    }

    /// Those of the tables that hold rows of these, however deep inside a column.
    pub fn holding_rows_of(relations: &[Oid]) -> Vec<Self> {
        by_index(|| query!("triggers_holding_rows").latest_rows(&[&relations.to_vec()], Self::read))
    }

    /// Whether a watch fires for one of these tables, also as a partition.
    pub fn fires_for(relations: &[Oid]) -> bool {
        !relations.is_empty()
            && !by_index(|| query!("any_trigger").latest_rows(&[&relations.to_vec()], |_| ())).is_empty()
    }

    /// The same, or for a table that inherits from one.
    pub fn is_any_on(relations: &[Oid]) -> bool {
        Self::fires_for(relations) || (!relations.is_empty() && !Self::of_tables(relations, None).is_empty())
    }

    pub fn by_ids(triggers: &[Oid]) -> Vec<Self> {
        if triggers.is_empty() {
            return Vec::new();
        }
        by_index(|| query!("triggers_by_id").latest_rows(&[&triggers.to_vec()], Self::read))
    }

    /// All but those that are known to use nothing outside their own table.
    pub fn looking_outside() -> Vec<Self> {
        as_extension(|| query!("triggers_looking_outside").latest_rows(&[], Self::read))
    }

    /// Those that are still in storage format 1.
    pub fn unbound() -> Vec<Self> {
        as_extension(|| query!("unbound_triggers").latest_rows(&[], Self::read))
    }

    /// Says so if the trigger does not fire on its table, or on one of the partitions.
    pub fn why_disabled(&self) -> Option<String> {
        let table: String = as_extension(|| query!("trigger_disabled").first(&[&self.relation, &self.name]))?;
        Some(format!("Its trigger on {table} is disabled."))
    }

    pub fn definition<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.argument).ok()
    }

    pub fn stored(&self) -> Option<Stored> {
        self.definition().filter(|stored| matches!(stored, Stored::Subscribers(_)) == self.is_subscriber)
    }

    pub fn table(&self) -> Option<Table> {
        Table::read(self.relation, &Default::default())
    }

    /// Runs with the caller's rights. It replaces a watch of the same name, but no other trigger.
    pub fn create(table: &Table, name: &str, stored: &Stored) {
        let operations: Vec<_> = stored.firing_operations(table).into_iter().map(Operation::sql).collect();
        let function = if matches!(stored, Stored::Table(_)) { "capture_row" } else { "capture_subscriber" };
        let replaced = Self::on_table(table.oid).into_iter().find(|trigger| trigger.name == name);
        // Replacing a trigger resets when it fires, on every partition.
        let modes = replaced.as_ref().map(|trigger| {
            as_extension(|| query!("trigger_modes").latest_rows(&[&trigger.oid], |row| row.next::<String>()))
        });
        run(&format!(
            "CREATE {} TRIGGER {} AFTER {} ON {} FOR EACH ROW EXECUTE FUNCTION webhooks_internal.{function}({})",
            if replaced.is_some() { "OR REPLACE" } else { "" },
            identifier(name),
            operations.join(" OR "),
            table.sql_name(),
            literal(&Jsonb::of(stored).0),
        ));
        modes.into_iter().flatten().for_each(|statement| run(&statement));
        index::outdate();
    }

    /// Writes the catalog directly, because replacing the trigger would lock out writers and fire event triggers.
    pub fn rewrite(&self, stored: &Stored) {
        let argument = Jsonb::of(stored).0;
        let Some(table) = self.table().filter(|_| argument != self.argument) else { return };
        let events: i16 =
            stored.firing_operations(&table).iter().map(|operation| [4, 16, 8][*operation as usize]).sum();
        let tables =
            as_extension(|| query!("rewrite_trigger").latest_rows(&[&self.oid, &argument, &events], |row| row.next()));
        tables.into_iter().for_each(invalidation::announce);
        index::outdate();
        transaction::see_own_changes();
    }

    /// Runs with the caller's rights.
    pub fn remove(&self) {
        let (schema, table) = &self.table_name;
        run(&format!("DROP TRIGGER {} ON {}.{}", identifier(&self.name), identifier(schema), identifier(table)));
    }

    pub fn read(row: &Row) -> Self {
        Self {
            oid: row.next(),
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

/// For the lookups that any migration makes. Planning one costs far more than running it, and the catalog's
/// statistics may be from before there were watches.
pub fn by_index<T>(look_up: impl FnOnce() -> T) -> T {
    let settings = [
        (c"plan_cache_mode", "force_generic_plan"),
        (c"enable_seqscan", "off"),
        (c"enable_hashjoin", "off"),
        (c"enable_mergejoin", "off"),
        (c"jit", "off"),
    ];
    as_extension(|| guc::with(&settings, look_up))
}

fn run(sql: &str) {
    Plan::new(sql, Vec::new()).rows(&[], |_| ());
}
