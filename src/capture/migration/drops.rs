//! What a statement has dropped, also by `CASCADE`, and what that does to watches.

use super::index::{self, Key};
use super::{KEY_JOB, describe, names, refusal, unseen};
use crate::capture::renamed::Loss;
use crate::capture::stored::{Stored, Trigger};
use crate::invalid::quoted;
use crate::postgres::Oid;
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::privilege::as_extension;
use crate::postgres::snapshot::Snapshot;
use crate::postgres::spi::Row;
use crate::postgres::trigger::CommandId;
use std::collections::{HashMap, HashSet};

struct Dropped {
    kind: String,
    oid: Oid,
    identity: String,
    column: Option<String>,
    column_number: i32,
}

/// A watch that has gone with its table is in nobody's way.
pub fn follow(first_command: CommandId) -> Result<()> {
    let read = |row: &Row| Dropped {
        kind: row.next(),
        oid: row.next(),
        identity: row.next(),
        column: row.next(),
        column_number: row.next(),
    };
    let dropped = as_extension(|| query!("dropped_objects").rows(&[], read));
    if dropped.is_empty() {
        return Ok(());
    }
    let refuse = |trigger: &Trigger, stored: &Stored, why: String| Err(refusal(trigger, stored, why));
    for (object, column) in dropped.iter().filter_map(|object| Some((object, object.column.as_ref()?))) {
        for trigger in Trigger::on_table(object.oid) {
            let Some(mut stored) = trigger.stored() else { continue };
            if !trigger.is_subscriber && was_in_key(object, first_command) {
                refuse(&trigger, &stored, KEY_JOB.into())?;
            }
            match stored.drop_column(column) {
                Loss::Meaning(job) => refuse(&trigger, &stored, format!("Column {} is {job}.", quoted(column)))?,
                Loss::Column(known) => Error::new(
                    code::WARNING,
                    format!("{} no longer sends {}", describe(&trigger, &stored), quoted(&known)),
                )
                .hint("A new column of that name would be sent in its place.")
                .report(Level::Warning),
                Loss::Nothing => {}
            }
            trigger.rewrite(&stored);
        }
    }
    let objects = || dropped.iter().filter(|object| object.kind != "trigger");
    let identities: HashMap<_, _> = objects().map(|object| (Key::needs(&object.identity), object)).collect();
    for trigger in index::find(objects().map(|object| Key::needs(&object.identity))) {
        let Some(stored @ Stored::Table(watch)) = &trigger.stored() else { continue };
        let mut uses = watch.binding.iter().flat_map(|binding| &binding.uses);
        if let Some(object) = uses.find_map(|identity| identities.get(&Key::needs(identity))) {
            refuse(&trigger, stored, format!("It uses {} {}.", object.kind, object.identity))?;
        }
    }
    end_with_tables(&dropped, first_command);
    unseen::after_drop(
        objects().filter(|object| matches!(&*object.kind, "table" | "foreign table")).map(|table| table.oid),
    );
    Ok(())
}

fn was_in_key(column: &Dropped, first_command: CommandId) -> bool {
    let before = Snapshot::Before(first_command);
    !as_extension(|| query!("is_key_column").rows_in(before, &[&column.oid, &column.column_number], |_| ())).is_empty()
}

fn end_with_tables(dropped: &[Dropped], first_command: CommandId) {
    let of_kind =
        |kind: &'static str| dropped.iter().filter(move |object| object.kind == kind).map(|object| object.oid);
    let (triggers, tables): (Vec<_>, HashSet<_>) = (of_kind("trigger").collect(), of_kind("table").collect());
    if triggers.is_empty() || tables.is_empty() {
        return;
    }
    let triggers =
        as_extension(|| query!("triggers_by_id").rows_in(Snapshot::Before(first_command), &[&triggers], Trigger::read));
    for trigger in triggers.iter().filter(|trigger| tables.contains(&trigger.relation)) {
        let Some(stored) = trigger.stored() else { continue };
        names::leave(trigger, &stored);
        Error::new(code::WARNING, format!("{} ends with the table", describe(trigger, &stored)))
            .hint("If another table takes its place, watch that one in the same transaction.")
            .report(Level::Warning);
        if let Stored::Subscribers(lost) = &stored {
            for head in Trigger::mentioning(&lost.group).into_iter().filter(|head| head.table_name == lost.subscribers)
            {
                if let Some(Stored::Subscribers(mut watch)) = head.stored() {
                    watch.dropped_tables.push(lost.role);
                    head.rewrite(&Stored::Subscribers(watch));
                }
            }
        }
    }
}
