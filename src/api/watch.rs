//! Defining and removing watches. A mistake is refused here, so that no write meets it later.

mod stored;
mod subscribers;

use super::checks::parse_account;
use crate::capture::definition::{Definition, Operation, Trigger};
use crate::capture::expression::Expressions;
use crate::capture::subscribers::family::{self, Relative};
use crate::capture::table::{Column, Table};
use crate::capture::{self, shortened};
use crate::invalid::quoted;
use crate::postgres::datum::Text;
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::privilege::{SAFE_PATH, as_extension, has_privileges_of};
use crate::postgres::{Oid, catalog, guc};
use crate::routing::event_type;
use crate::{outbox, settings};

type Names = Option<Vec<Option<String>>>;

const MAX_TRIGGER_NAME: usize = 63;
const SQL_HINT: &str = "A condition is one boolean expression over OLD and NEW. A payload function takes (old, new) of the table's row type.";

sql_functions! {
    #[expect(clippy::too_many_arguments, reason = "the SQL function's parameters")]
    fn watch(
        relation: Oid, columns: Names, exclude: Names, event: Option<Text>, operations: Names, changed: Names,
        condition: Option<String>, payload: Option<Oid>, account: Text, account_column: Option<Text>,
    ) -> Result<()> {
        let table = owned_table(relation, "relation")?;
        if columns.is_some() == payload.is_some() || columns.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::new(code::INVALID_PARAMETER, "give either columns or payload")
                .hint("List the columns to send, as in columns => '{id,status}', or pass '{*}' for all of them.")
                .parameter("columns"));
        }
        let is_all = columns.iter().flatten().flatten().any(|name| name.trim() == "*");
        let listed = columns.as_ref().filter(|_| !is_all).map(|_| column_names(&table, &columns, "columns")).transpose()?;
        let exclude = column_names(&table, &exclude, "exclude")?;
        let is_kept_back = |name: &String| exclude.contains(name) || listed.as_ref().is_some_and(|listed| !listed.contains(name));
        let definition = Definition {
            event: event_name(&table, event.as_deref())?,
            kept_back: table.columns.iter().map(|column| column.name.clone()).filter(is_kept_back).collect(),
            columns: if is_all { Some(vec!["*".into()]) } else { listed },
            exclude,
            operations: parse_operations(operations)?,
            changed: column_names(&table, &changed, "changed")?,
            search_path: definers_search_path(condition.is_some() || payload.is_some()),
            condition,
            payload: payload.map(function_name).transpose()?,
            account: parse_account(&account)?.to_owned(),
            account_column: account_column.map(|name| find_column(&table, &name, "account_column").map(|column| column.name.clone())).transpose()?,
            renamed: Default::default(),
        };
        check_definition(&table, &definition)?;
        if event.is_none() {
            warn_of_other_watches(&table, &definition.event);
        }
        Trigger::create(&table, &trigger_name(&definition.event), &definition.operations, "capture_row", &definition);
        Ok(())
    }

    fn unwatch(relation: Oid, event: Text) -> Result<()> {
        let table = owned_table(relation, "relation")?;
        let event = event_type::fold(event.trim());
        let is_named = |trigger: &Trigger| match trigger.definition::<Definition>() {
            Some(definition) => event_type::fold(&definition.event) == event,
            None => trigger.is_subscriber && event == "subscriber",
        };
        let find = || Trigger::on_table(relation).into_iter().find(|trigger| event == "*" || is_named(trigger));
        if find().is_none() {
            return Err(Error::new(code::UNDEFINED_OBJECT, format!("table {} has no such watch", quoted(&table.name)))
                .hint("The view webhooks.watches lists the watches.")
                .parameter(if event == "*" { "relation" } else { "event" }));
        }
        std::iter::from_fn(find).try_for_each(remove)
    }

    fn mute(for_session: Option<bool>) -> Result<()> {
        let set = if for_session == Some(true) { guc::set_for_session } else { guc::set_for_transaction };
        set(settings::MUTED_NAME, "on");
        Ok(())
    }

    fn unmute() -> Result<()> {
        guc::set_for_session(settings::MUTED_NAME, "off");
        Ok(())
    }
}

/// Any table of a subscriber watch stands for the whole watch.
fn remove(trigger: Trigger) -> Result<()> {
    let subscribers = Relative::new(trigger.clone()).and_then(|own| own.subscribers());
    let family = subscribers.map(family::of).unwrap_or_default();
    let is_member =
        |other: &Relative| (other.trigger.relation, &other.trigger.name) == (trigger.relation, &trigger.name);
    match subscribers.filter(|_| family.iter().any(is_member)) {
        Some(subscribers) => {
            capture::subscribers::settle(subscribers)?;
            family.iter().for_each(|relative| relative.trigger.remove());
        }
        None => trigger.remove(),
    }
    Ok(())
}

fn function_name(function: Oid) -> Result<String> {
    as_extension(|| query!("function_name").first(&[&function])).ok_or_else(|| {
        Error::new(code::INVALID_PARAMETER, "payload must be a function that returns one value")
            .hint(SQL_HINT)
            .parameter("payload")
    })
}

fn owned_table(relation: Oid, parameter: &str) -> Result<Table> {
    let refuse = |code, message| Err(Error::new(code, message).parameter(parameter));
    match Table::read(relation, &Default::default()) {
        None => refuse(code::UNDEFINED_OBJECT, format!("relation {} does not exist", relation.to_u32())),
        Some(table) if !table.is_ordinary || table.schema == "webhooks_internal" => {
            refuse(code::WRONG_OBJECT_TYPE, format!("{} is not a table that can be watched", quoted(&table.name)))
        }
        Some(table) if !has_privileges_of(table.owner) => {
            refuse(code::INSUFFICIENT_PRIVILEGE, format!("must be owner of table {}", quoted(&table.name)))
        }
        Some(table) => Ok(table),
    }
}

fn find_column<'a>(table: &'a Table, name: &str, parameter: &str) -> Result<&'a Column> {
    table.column_as_typed(name).ok_or_else(|| {
        Error::new(
            code::UNDEFINED_COLUMN,
            format!("column {} of table {} does not exist", quoted(name), quoted(&table.name)),
        )
        .parameter(parameter)
    })
}

fn column_names(table: &Table, names: &Names, parameter: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for name in names.iter().flatten() {
        let name = &find_column(table, name.as_deref().unwrap_or("NULL"), parameter)?.name;
        if !found.contains(name) {
            found.push(name.clone());
        }
    }
    Ok(found)
}

fn event_name(table: &Table, given: Option<&str>) -> Result<String> {
    let from_table = || table.name.replace(|c| !event_type::is_name_character(c), "_");
    let event = given.map_or_else(from_table, |event| event.trim().to_owned());
    event_type::parse(&format!("{event}.created")).map_err(|invalid| Error::invalid("event", invalid))?;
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

/// Users' SQL keeps the meaning that it had when it was written, whoever writes the row.
fn definers_search_path(has_user_sql: bool) -> String {
    if !has_user_sql {
        return SAFE_PATH.to_owned();
    }
    let schemas: String = catalog::search_path().iter().map(|schema| format!("{schema}, ")).collect();
    format!("{schemas}pg_temp")
}

fn check_definition(table: &Table, definition: &Definition) -> Result<()> {
    let is_key = |name: &String| table.column(name).is_some_and(|column| column.key_position.is_some());
    if definition.payload.is_some() && !definition.exclude.iter().all(is_key) {
        return Err(Error::new(code::INVALID_PARAMETER, "exclude has no effect on a payload function")
            .detail("It can only keep the primary key out of truncated events.")
            .hint("Leave the columns out in the function.")
            .parameter("exclude"));
    }
    for operation in &definition.operations {
        let routing = outbox::routing(&definition.account, &definition.event_type(*operation));
        if !routing.available {
            return Err(Error::new(
                code::WRONG_STATE,
                format!("event type {} is not available", quoted(&routing.name)),
            )
            .parameter("event"));
        }
    }
    match Expressions::compile(table, definition)?.broken.pop() {
        Some((parameter, why)) => Err(Error::new(code::INVALID_PARAMETER, format!("invalid {parameter}: {why}"))
            .hint(SQL_HINT)
            .parameter(parameter)),
        None => Ok(()),
    }
}

/// The default event is the table's name, so after a rename a call that used to replace the watch adds one.
fn warn_of_other_watches(table: &Table, event: &str) {
    let others = Trigger::on_table(table.oid);
    if others.iter().all(|other| other.name != trigger_name(event))
        && let Some(other) = others.iter().find_map(Trigger::definition::<Definition>)
    {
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
