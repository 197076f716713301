//! `webhooks.watch()`.

use super::{find_column, owned_table, subjects};
use crate::api::checks::parse_account;
use crate::capture::binding::{self, Misfit, Reading};
use crate::capture::definition::{Definition, Operation};
use crate::capture::expression::Expressions;
use crate::capture::migration::{names, unseen};
use crate::capture::renamed::Renamed;
use crate::capture::stored::{Stored, Trigger};
use crate::capture::table::Table;
use crate::capture::{commit, shortened};
use crate::invalid::quoted;
use crate::outbox;
use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::privilege::SAFE_PATH;
use crate::postgres::{Oid, catalog};
use crate::routing::event_type;
use std::collections::BTreeMap;

type Names = Option<Vec<Option<String>>>;

const MAX_TRIGGER_NAME: usize = 63;
const MAX_LABELS: usize = 16;
const SQL_HINT: &str =
    "A condition is one boolean expression over OLD and NEW. A payload function takes (old record, new record).";

sql_functions! {
    #[expect(clippy::too_many_arguments, reason = "the SQL function's parameters")]
    fn watch(
        relation: Oid, columns: Names, exclude: Names, event: Option<Text>, operations: Names, changed: Names,
        condition: Option<String>, payload: Option<Oid>, account: Text, account_column: Option<Text>,
        at_commit: Option<bool>, label_columns: Names, types: Option<Jsonb>, as_text: Names, context: Option<bool>,
    ) -> Result<()> {
        let table = owned_table(relation, "relation")?;
        if columns.is_some() == payload.is_some() || columns.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::new(code::INVALID_PARAMETER, "give either columns or payload")
                .hint("List the columns to send, as in columns => '{id,status}', or pass '{*}' for all of them.")
                .parameter("columns"));
        }
        let (is_named, event) = (event.is_some(), event_name(&table, event.as_deref())?);
        let others = Trigger::on_table(relation);
        let previous = others.iter().find(|other| other.name == trigger_name(&event)).and_then(Trigger::definition::<Definition>);
        let mut finder = Finder { table: &table, previous: previous.as_ref(), renamed: Renamed::default() };
        let is_all = columns.iter().flatten().flatten().any(|name| name.trim() == "*");
        let listed = columns.as_ref().filter(|_| !is_all).map(|_| finder.known_names(&columns, "columns")).transpose()?;
        let exclude = finder.present_names(&exclude, "exclude")?;
        let is_kept_back = |name: &String| {
            exclude.contains(name) || listed.as_ref().is_some_and(|listed| listed.iter().all(|known| finder.renamed.present(known) != name))
        };
        let mut definition = Definition {
            kept_back: table.columns.iter().map(|column| column.name.clone()).filter(is_kept_back).collect(),
            columns: if is_all { Some(vec!["*".into()]) } else { listed },
            operations: parse_operations(operations)?,
            changed: finder.known_names(&changed, "changed")?,
            search_path: definers_search_path(condition.is_some() || payload.is_some()),
            payload: payload.map(function_name).transpose()?,
            account: parse_account(&account)?.to_owned(),
            account_column: finder.known_names(&account_column.map(|name| vec![Some(name.into())]), "account_column")?.pop(),
            binding: None,
            dropped: Vec::new(),
            at_commit: at_commit == Some(true),
            label_columns: finder.known_names(&label_columns, "label_columns")?,
            types: parse_types(types)?,
            as_text: finder.known_names(&as_text, "as_text")?,
            context: context == Some(true),
            renamed: finder.renamed,
            event,
            exclude,
            condition,
        };
        check_options(&table, &definition)?;
        binding::bind(&mut definition, &table, Reading::AsTyped)?.map_err(misfit_error)?;
        Expressions::compile(&table, &definition)?.map_err(misfit_error)?;
        let (name, stored) = (trigger_name(&definition.event), Stored::Table(definition.into()));
        if !is_named && previous.is_none() {
            subjects::require_own(&table, &stored, "event")?;
            warn_of_other_watches(&table, &others);
        }
        commit::flush()?;
        Trigger::create(&table, &name, &stored);
        names::forget(&table);
        unseen::warn_of_children(&table);
        Ok(())
    }
}

/// Finds the columns that a call names.
struct Finder<'a> {
    table: &'a Table,
    previous: Option<&'a Definition>,
    renamed: Renamed,
}

impl Finder<'_> {
    /// A name that the replaced watch knew a column by still finds it, so that receivers keep their keys.
    fn known_names(&mut self, names: &Names, parameter: &str) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for name in names.iter().flatten().map(|name| name.as_deref().unwrap_or("NULL")) {
            let followed = self.previous.and_then(|previous| previous.renamed.find(name.trim(), self.table));
            let name = match (find_column(self.table, name, parameter), followed) {
                (Ok(column), _) => column.name.as_str(),
                (Err(_), Some(column)) => {
                    self.renamed.set(name.trim(), &column.name);
                    name.trim()
                }
                (Err(error), None) => return Err(error),
            };
            if !found.iter().any(|known| known == name) {
                found.push(name.to_owned());
            }
        }
        Ok(found)
    }

    fn present_names(&mut self, names: &Names, parameter: &str) -> Result<Vec<String>> {
        let known = self.known_names(names, parameter)?;
        Ok(known.iter().map(|known| self.renamed.present(known).to_owned()).collect())
    }
}

fn function_name(function: Oid) -> Result<String> {
    binding::function_name(function).ok_or_else(|| {
        Error::new(code::INVALID_PARAMETER, "payload must be a function that returns one value")
            .hint(SQL_HINT)
            .parameter("payload")
    })
}

fn misfit_error(Misfit(parameter, why): Misfit) -> Error {
    Error::new(code::INVALID_PARAMETER, format!("invalid {parameter}: {why}")).hint(SQL_HINT).parameter(parameter)
}

fn event_name(table: &Table, given: Option<&str>) -> Result<String> {
    let from_table = || table.name.replace(|c| !event_type::is_name_character(c), "_");
    let event = given.map_or_else(from_table, |event| event.trim().to_owned());
    event_type::parse(&format!("{event}.snapshot")).map_err(|invalid| Error::invalid("event", invalid))?;
    Ok(event)
}

fn parse_operations(given: Names) -> Result<Vec<Operation>> {
    let Some(given) = given else { return Ok(Operation::ALL.into()) };
    let names = |operation: Operation, name: &Option<String>| {
        name.as_ref().is_some_and(|name| name.trim().eq_ignore_ascii_case(operation.sql()))
    };
    if given.is_empty() || !given.iter().all(|name| Operation::ALL.iter().any(|operation| names(*operation, name))) {
        return Err(Error::new(code::INVALID_PARAMETER, "invalid value for operations")
            .detail("It must list one or more of: INSERT, UPDATE, DELETE.")
            .parameter("operations"));
    }
    Ok(Operation::ALL.into_iter().filter(|operation| given.iter().any(|name| names(*operation, name))).collect())
}

fn parse_types(json: Option<Jsonb>) -> Result<BTreeMap<Operation, String>> {
    let invalid = || {
        Error::new(code::INVALID_PARAMETER, "invalid value for types")
            .detail("It must be a JSON object whose keys are INSERT, UPDATE or DELETE.")
            .hint("Give each operation's event type, as in {\"UPDATE\": \"order.paid\"}.")
            .parameter("types")
    };
    let given: BTreeMap<String, String> =
        json.map_or(Ok(BTreeMap::new()), |json| serde_json::from_str(&json.0)).map_err(|_| invalid())?;
    let parse = |(name, kind): (String, String)| {
        let operation = Operation::ALL.into_iter().find(|operation| name.trim().eq_ignore_ascii_case(operation.sql()));
        Ok((
            operation.ok_or_else(invalid)?,
            event_type::parse(&kind).map_err(|why| Error::invalid("types", why))?.to_owned(),
        ))
    };
    given.into_iter().map(parse).collect()
}

/// Users' SQL keeps the meaning that it had when it was written, whoever writes the row.
fn definers_search_path(has_user_sql: bool) -> String {
    if !has_user_sql {
        return SAFE_PATH.to_owned();
    }
    let schemas: String = catalog::search_path().iter().map(|schema| format!("{schema}, ")).collect();
    format!("{schemas}pg_temp")
}

fn check_options(table: &Table, definition: &Definition) -> Result<()> {
    let is_key = |name: &String| table.column(name).is_some_and(|column| column.key_position.is_some());
    let (has_payload, in_function) = (definition.payload.is_some(), "Let the function build the data as it should be.");
    let rules = [
        (
            has_payload && !definition.exclude.iter().all(is_key),
            "exclude",
            "exclude has no effect on a payload function",
            "Leave the columns out in the function. With one, exclude only keeps the primary key out of truncated events.",
        ),
        (
            has_payload && !definition.as_text.is_empty(),
            "as_text",
            "as_text has no effect on a payload function",
            in_function,
        ),
        (
            has_payload && definition.context,
            "context",
            "context cannot be added to a payload function's data",
            in_function,
        ),
        (
            definition.at_commit && table.primary_key().is_empty(),
            "at_commit",
            "at_commit needs a table with a primary key",
            "Add one, so that a row's changes can be told from those of others.",
        ),
        (
            definition.label_columns.len() > MAX_LABELS,
            "label_columns",
            "label_columns may list at most 16 columns",
            "List only those that endpoints filter by.",
        ),
        (
            !definition.types.keys().all(|operation| definition.sends(*operation)),
            "types",
            "types names an operation that the watch does not send",
            "Add it to operations, or leave it out of types.",
        ),
    ];
    if let Some((_, parameter, message, hint)) = rules.into_iter().find(|(is_broken, ..)| *is_broken) {
        return Err(Error::new(code::INVALID_PARAMETER, message).hint(hint).parameter(parameter));
    }
    for operation in &definition.operations {
        let routing = outbox::routing(&definition.account, &definition.event_type(*operation));
        if !routing.available {
            let message = format!("event type {} is not available", quoted(&routing.name));
            return Err(Error::new(code::WRONG_STATE, message).parameter("event"));
        }
    }
    Ok(())
}

/// The default event is the table's name, so after a rename a call that used to replace the watch adds one.
fn warn_of_other_watches(table: &Table, others: &[Trigger]) {
    if let Some(other) = others.iter().find_map(Trigger::definition::<Definition>) {
        Error::new(
            code::WARNING,
            format!("table {} also has a watch for {}", quoted(&table.name), quoted(&other.event)),
        )
        .hint("Both emit. To replace that one, pass its name as event, or remove it with webhooks.unwatch().")
        .report(Level::Warning);
    }
}

fn trigger_name(event: &str) -> String {
    shortened(&format!("webhooks_{}", event_type::fold(event)), MAX_TRIGGER_NAME).into_owned()
}
