//! `webhooks.watch_subscribers()`.

use super::{find_column, owned_table};
use crate::api::checks::parse_account;
use crate::capture::definition::Trigger;
use crate::capture::subscribers::layout::{Definition, Role, at, mapping_key};
use crate::capture::subscribers::{family, problems};
use crate::capture::table::{Column, Table};
use crate::invalid::quoted;
use crate::postgres::Oid;
use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::error::{Error, Result, code};
use std::collections::BTreeMap;

const HINT: &str = "Map your names as in columns => '{\"subscribers.email\": \"email_address\"}', or to null for a detail that you do not store.";

sql_functions! {
    #[expect(clippy::too_many_arguments, reason = "the SQL function's parameters")]
    fn watch_subscribers(
        subscribers: Oid, fields: Option<Oid>, subscriber_fields: Option<Oid>, tags: Option<Oid>, subscriber_tags: Option<Oid>,
        forms: Option<Oid>, form_submissions: Option<Oid>, columns: Option<Jsonb>, unsubscribed_status: Text, account: Text,
    ) -> Result<()> {
        let relations = [Some(subscribers), fields, subscriber_fields, tags, subscriber_tags, forms, form_submissions];
        check_pairs(&relations)?;
        let given = Role::ALL.into_iter().zip(relations).filter_map(|(role, relation)| Some((role, relation?)));
        let tables = given.map(|(role, relation)| Ok((role, owned_table(relation, role.name())?))).collect::<Result<Vec<_>>>()?;
        let (group, mapping, account) = (format!("{:08x}", rand::random::<u32>()), map_columns(&tables, columns)?, parse_account(&account)?);
        let (_, head) = &tables[0];
        // Notes that wait for the commit stay, and become events of the new watch.
        family::of(subscribers).iter().for_each(|relative| relative.trigger.remove());
        for (role, table) in &tables {
            let definition = Definition {
                group: group.clone(),
                subscribers: (head.schema.clone(), head.name.clone()),
                subscribers_oid: subscribers.to_u32(),
                role: *role,
                mapping: mapping.clone(),
                renamed: Default::default(),
                unsubscribed_status: unsubscribed_status.trim().to_owned(),
                account: account.to_owned(),
            };
            Trigger::create(table, &format!("webhooks_{group}_{}", role.name()), role.operations(), "capture_subscriber", &definition);
        }
        match problems(subscribers)?.and_then(|mut problems| problems.pop()) {
            Some(problem) => Err(Error::new(code::INVALID_PARAMETER, "the tables cannot be watched").detail(problem).parameter("columns")),
            None => Ok(()),
        }
    }
}

fn check_pairs(relations: &[Option<Oid>]) -> Result<()> {
    for (given, missing) in Role::LINKS.into_iter().flat_map(|(link, names)| [(link, names), (names, link)]) {
        if relations[given as usize].is_some() && relations[missing as usize].is_none() {
            let message = format!("{} needs {} too", given.name(), missing.name());
            return Err(Error::new(code::INVALID_PARAMETER, message).parameter(missing.name()));
        }
    }
    Ok(())
}

fn map_columns(tables: &[(Role, Table)], json: Option<Jsonb>) -> Result<BTreeMap<String, String>> {
    let invalid = |detail: String| {
        Error::new(code::INVALID_PARAMETER, "invalid value for columns").detail(detail).hint(HINT).parameter("columns")
    };
    let given: BTreeMap<String, Option<String>> = json
        .map_or(Ok(BTreeMap::new()), |json| serde_json::from_str(&json.0))
        .map_err(|_| invalid("It must be a JSON object of column names.".into()))?;
    let mut given: BTreeMap<_, _> = given.into_iter().map(|(key, name)| (key.trim().to_lowercase(), name)).collect();
    let mut mapping = BTreeMap::new();
    for (role, table) in tables {
        for (position, default) in role.columns().iter().enumerate() {
            let key = mapping_key(*role, position);
            let is_detail = *role == Role::Subscribers && position != at::KEY;
            let column = match given.remove(&key) {
                Some(None) if is_detail => None,
                None if is_detail && position == at::ACCOUNT => table.column_as_typed(default),
                None if is_detail && position > at::ACCOUNT => None,
                name => Some(
                    find_column(table, name.flatten().as_deref().unwrap_or(default), "columns")
                        .map_err(|error| error.hint(HINT))?,
                ),
            };
            if let Some(column) = column {
                broken_rule(*role, position, column)
                    .map_or(Ok(()), |rule| Err(invalid(format!("Column {} {rule}.", quoted(&column.name)))))?;
                mapping.insert(key, column.name.clone());
            }
        }
    }
    match given.into_keys().next() {
        Some(unknown) => {
            Err(invalid(format!("{} is not a column that the watch reads from the tables given.", quoted(&unknown))))
        }
        None => Ok(mapping),
    }
}

fn broken_rule(role: Role, position: usize, column: &Column) -> Option<&'static str> {
    match (role, position, column.key_type.as_str()) {
        _ if column.computed_from.is_some() => Some("is a virtual generated column, whose changes cannot be seen"),
        (Role::Subscribers, at::FIELDS, "json" | "jsonb") => None,
        (Role::Subscribers, at::FIELDS, _) => Some("must be jsonb to hold the fields"),
        (Role::Subscribers, at::TAGS, "text[]" | "character varying[]") => None,
        (Role::Subscribers, at::TAGS, _) => Some("must be text[] to hold the tags"),
        (_, _, array) if position < role.id_count() && array.ends_with("[]") => {
            Some("is an array, so it cannot be an id")
        }
        _ => None,
    }
}
