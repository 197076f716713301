//! Defining, silencing and removing watches. A mistake is refused here, so that no write meets it later.

mod backfill;
mod stored;
mod subjects;
mod subscribers;
mod table;

use crate::capture::commit;
use crate::capture::migration::names;
use crate::capture::stored::Trigger;
use crate::capture::subscribers::family::{self, Relative};
use crate::capture::table::{Column, Table};
use crate::invalid::quoted;
use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::error::{Error, Result, code};
use crate::postgres::privilege::has_privileges_of;
use crate::postgres::{Oid, guc};
use crate::routing::event_type;
use crate::settings;

const MAX_ANNOTATION_BYTES: usize = 8192;

sql_functions! {
    fn unwatch(relation: Oid, event: Text) -> Result<()> {
        let table = owned_table(relation, "relation")?;
        let event = event_type::fold(event.trim());
        let is_named = |trigger: &Trigger| {
            trigger.stored().is_some_and(|stored| event_type::fold(stored.event()) == event) || (trigger.is_subscriber && event == "subscriber")
        };
        let find = || Trigger::on_table(relation).into_iter().find(|trigger| event == "*" || is_named(trigger));
        if !names::forget(&table) && find().is_none() {
            return Err(Error::new(code::UNDEFINED_OBJECT, format!("table {} has no such watch", quoted(&table.name)))
                .hint("The view webhooks.watches lists the watches.")
                .parameter(if event == "*" { "relation" } else { "event" }));
        }
        commit::flush()?;
        std::iter::from_fn(find).for_each(remove);
        Ok(())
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

    fn annotate(context: Option<Jsonb>) -> Result<()> {
        let json = context.map(|json| json.0).unwrap_or_default();
        if json.len() > MAX_ANNOTATION_BYTES {
            let message = format!("context of {} bytes exceeds the limit of {MAX_ANNOTATION_BYTES} bytes", json.len());
            return Err(Error::new(code::LIMIT_EXCEEDED, message).hint("Give ids that the receiver can look up.").parameter("context"));
        }
        guc::set_for_transaction(settings::ANNOTATION_NAME, &json);
        Ok(())
    }

    fn flush_watches() -> Result<()> {
        commit::flush()
    }

    fn erase_waiting(account: Text, subject: Option<Text>) -> Result<()> {
        commit::erase(&account, subject.as_deref());
        Ok(())
    }
}

/// Any table of a subscriber watch stands for the whole watch.
fn remove(trigger: Trigger) {
    let family = Relative::new(trigger.clone()).and_then(|own| own.subscribers()).map(family::of).unwrap_or_default();
    match family.iter().any(|relative| relative.trigger.oid == trigger.oid) {
        true => family.iter().for_each(|relative| relative.trigger.remove()),
        false => trigger.remove(),
    }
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
