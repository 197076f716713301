//! What a statement has dropped, also by `CASCADE`, and what that does to watches.

use super::{describe, names, refusal};
use crate::capture::MEND;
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
}

/// `DROP TABLE` always passes, whatever goes with it.
pub fn follow(first_command: CommandId, drops_tables: bool) -> Result<()> {
    let read = |row: &Row| Dropped { kind: row.next(), oid: row.next(), identity: row.next(), column: row.next() };
    let dropped = as_extension(|| query!("dropped_objects").rows(&[], read));
    if dropped.is_empty() {
        return Ok(());
    }
    let refuse = |trigger: &Trigger, stored: &Stored, why: String| {
        if !drops_tables {
            return Err(refusal(trigger, stored, why));
        }
        let message = format!("{} is now broken, and sends nothing", describe(trigger, stored));
        Error::new(code::WARNING, message).detail(why).hint(MEND).report(Level::Warning);
        Ok(())
    };
    for (table, column) in dropped.iter().filter_map(|object| Some((object.oid, object.column.as_ref()?))) {
        for trigger in Trigger::on_table(table) {
            let Some(mut stored) = trigger.stored() else { continue };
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
    // The setting quote_all_identifiers changes how Postgres spells them.
    let unquoted = |identity: &str| identity.replace('"', "");
    let identities: HashMap<_, _> = dropped
        .iter()
        .filter(|object| object.kind != "trigger")
        .map(|object| (unquoted(&object.identity), object))
        .collect();
    for trigger in Trigger::mentioning(r#""uses":[""#) {
        let Some(stored @ Stored::Table(watch)) = &trigger.stored() else { continue };
        let mut uses = watch.binding.iter().flat_map(|binding| &binding.uses);
        if let Some(object) = uses.find_map(|identity| identities.get(&unquoted(identity))) {
            refuse(&trigger, stored, format!("It uses {} {}.", object.kind, object.identity))?;
        }
    }
    end_with_tables(&dropped, first_command);
    Ok(())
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
