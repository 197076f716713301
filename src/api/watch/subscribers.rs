//! `webhooks.watch_subscribers()`.

use super::{find_column, owned_table, subjects};
use crate::api::checks::parse_account;
use crate::capture::migration::names;
use crate::capture::stored::{Stored, Trigger};
use crate::capture::subscribers::family::{self, Relative};
use crate::capture::subscribers::layout::{Definition, Role, at, broken_rule, mapping_key};
use crate::capture::table::Table;
use crate::capture::{self, commit};
use crate::invalid::quoted;
use crate::postgres::Oid;
use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::error::{Error, Level, Result, code};
use crate::routing::event_type;
use std::collections::BTreeMap;

/// What a column that names the tenant tends to be called, before `_id` or `Id`.
const TENANT_WORDS: [&str; 8] =
    ["account", "tenant", "org", "organization", "organisation", "workspace", "team", "company"];
const HINT: &str = "Map your names as in columns => '{\"subscribers.email\": \"email_address\"}', or to null for a detail that you do not store.";

sql_functions! {
    #[expect(clippy::too_many_arguments, reason = "the SQL function's parameters")]
    fn watch_subscribers(
        subscribers: Oid, fields: Option<Oid>, subscriber_fields: Option<Oid>, tags: Option<Oid>, subscriber_tags: Option<Oid>,
        forms: Option<Oid>, form_submissions: Option<Oid>, columns: Option<Jsonb>, unsubscribed_status: Text, account: Text,
        subject: Option<Text>,
    ) -> Result<()> {
        let relations = [Some(subscribers), fields, subscriber_fields, tags, subscriber_tags, forms, form_submissions];
        check_pairs(&relations)?;
        let given = Role::ALL.into_iter().zip(relations).filter_map(|(role, relation)| Some((role, relation?)));
        let tables = given.map(|(role, relation)| Ok((role, owned_table(relation, role.name())?))).collect::<Result<Vec<_>>>()?;
        let (head, previous) = (&tables[0].1, family::of(subscribers));
        let known = previous.first().map(|relative| &relative.definition);
        let subject = subject.as_deref().map(|subject| event_type::parse(subject).map(str::to_owned)).transpose();
        let definition = Definition {
            group: known.map_or_else(|| format!("{:08x}", rand::random::<u32>()), |known| known.group.clone()),
            subscribers: (head.schema.clone(), head.name.clone()),
            subscribers_oid: subscribers.to_u32(),
            role: Role::Subscribers,
            mapping: map_columns(&tables, columns, account == "default")?,
            renamed: Default::default(),
            unsubscribed_status: unsubscribed_status.trim().to_owned(),
            account: parse_account(&account)?.to_owned(),
            bound: true,
            dropped: Vec::new(),
            dropped_tables: Vec::new(),
            subject: subject.map_err(|invalid| Error::invalid("subject", invalid))?.or_else(|| known?.subject.clone()),
        };
        if known.is_none() && definition.subject.is_none() {
            subjects::require_own(head, &Stored::Subscribers(definition.clone().into()), "subject")?;
        }
        commit::flush()?;
        replace_triggers(&tables, &previous, &definition);
        let faults = family::of(subscribers).first().map(|relative| capture::faults(&relative.trigger)).transpose()?;
        match faults.and_then(|mut faults| faults.pop()) {
            Some(fault) => Err(Error::new(code::INVALID_PARAMETER, "the tables cannot be watched").detail(fault).parameter("columns")),
            None => Ok(()),
        }
    }
}

/// Those that stay are replaced in place, so that they keep firing as they do. Those of dropped subscribers go.
fn replace_triggers(tables: &[(Role, Table)], previous: &[Relative], definition: &Definition) {
    let stays = |old: &&Relative| {
        tables.iter().any(|(role, table)| (*role, table.oid) == (old.definition.role, old.trigger.relation))
    };
    previous.iter().filter(|old| !stays(old)).for_each(|old| old.trigger.remove());
    for (role, table) in tables {
        let orphans = Trigger::on_table(table.oid)
            .into_iter()
            .filter_map(Relative::new)
            .filter(|old| old.subscribers().is_none());
        orphans.for_each(|orphan| orphan.trigger.remove());
        let kept =
            previous.iter().filter(stays).find(|old| old.definition.role == *role).map(|old| old.trigger.name.clone());
        let name = kept.unwrap_or_else(|| format!("webhooks_{}_{}", definition.group, role.name()));
        Trigger::create(table, &name, &Stored::Subscribers(Definition { role: *role, ..definition.clone() }.into()));
        names::forget(table);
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

fn map_columns(
    tables: &[(Role, Table)],
    json: Option<Jsonb>,
    is_default_account: bool,
) -> Result<BTreeMap<String, String>> {
    let invalid = |detail: String| {
        Error::new(code::INVALID_PARAMETER, "invalid value for columns").detail(detail).hint(HINT).parameter("columns")
    };
    let given: BTreeMap<String, Option<String>> = json
        .map_or(Ok(BTreeMap::new()), |json| serde_json::from_str(&json.0))
        .map_err(|_| invalid("It must be a JSON object of column names.".into()))?;
    let mut given: BTreeMap<_, _> = given.into_iter().map(|(key, name)| (key.trim().to_lowercase(), name)).collect();
    let (mut mapping, account_key) = (BTreeMap::<_, String>::new(), mapping_key(Role::Subscribers, at::ACCOUNT));
    if is_default_account && !given.contains_key(&account_key) && tables[0].1.column_as_typed("account").is_none() {
        warn_of_tenant_column(&tables[0].1);
    }
    for (role, table) in tables {
        for (position, default) in role.columns().iter().enumerate() {
            let key = mapping_key(*role, position);
            let is_detail = *role == Role::Subscribers && position != at::KEY;
            let column = match given.remove(&key) {
                Some(None) if is_detail || position == role.account_at() => None,
                None if is_detail && position == at::ACCOUNT => table.column_as_typed(default),
                None if position == role.account_at() => mapping.get(&account_key).and_then(|name| table.column(name)),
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

fn warn_of_tenant_column(table: &Table) {
    let is_tenant = |name: &&String| {
        TENANT_WORDS
            .contains(&name.to_lowercase().trim_end_matches("uuid").trim_end_matches("id").trim_end_matches('_'))
    };
    if let Some(name) = table.columns.iter().map(|column| &column.name).find(is_tenant) {
        let mapping = serde_json::json!({ "subscribers.account": name });
        Error::new(code::WARNING, format!("column {} is not used, so all subscribers go to the account \"default\"", quoted(name)))
            .hint(format!("If it names each subscriber's account, pass columns => '{mapping}'. If not, map subscribers.account to null."))
            .report(Level::Warning);
    }
}
