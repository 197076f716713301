//! Reading the definitions that triggers hold, and bringing those of the last release up to date.

use super::subjects;
use crate::capture::binding::{Parsed, Reading};
use crate::capture::stored::{Stored, Trigger};
use crate::capture::subscribers::layout::Role;
use crate::capture::{self, migration};
use crate::invalid::quoted;
use crate::postgres::Oid;
use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::ddl::{Command, Effect, Scope, Statement};
use crate::postgres::error::{Error, Level, Result, code};

sql_functions! {
    fn watch_problem(trigger: Oid) -> Result<Option<String>> {
        Trigger::find(trigger).map_or(Ok(None), |trigger| capture::problem(&trigger))
    }

    /// Null unless the argument is one that we wrote. Columns that receivers do not see have their present names.
    fn describe_watch(definition: Text) -> Result<Option<Jsonb>> {
        let mut stored = serde_json::from_str::<Stored>(&definition).ok();
        if let Some(Stored::Table(watch)) = &mut stored {
            for name in watch.changed.iter_mut().chain(&mut watch.account_column) {
                *name = watch.renamed.present(name).to_owned();
            }
        }
        Ok(stored.map(|stored| Jsonb::of(&stored)).filter(|json| !json.0.contains("\\u0000")))
    }

    /// The update's last step for watches.
    fn bind_watches() -> Result<()> {
        let triggers = Trigger::unbound();
        for trigger in &triggers {
            warn_before_binding(trigger)?;
        }
        migration::bind_all(triggers)
    }

    /// Until the update, the last release's event trigger calls these two.
    fn follow_rename(relation: Oid, command: Command) -> Result<()> {
        if let Some(Scope { effect: Effect::RenamesColumn { old, new }, .. }) = command.0.and_then(Statement::scope) {
            query!("0.1.0/follow_rename").latest_rows(&[&relation, &old, &new], |_| ());
        }
        Ok(())
    }

    fn renamed_in_watch(definition: String, old: Text, new: Text) -> Result<String> {
        let Ok(mut stored) = serde_json::from_str::<Stored>(&definition) else { return Ok(definition) };
        let refuse = |job| Error::new(code::DEPENDENT_OBJECTS, format!("a watch knows another column as {}, which is {job}", quoted(&new)));
        stored.follow_rename(&old, &new).map_err(|job| refuse(job).hint("Redefine the watch first."))?;
        Ok(Jsonb::of(&stored).0)
    }
}

fn warn_before_binding(trigger: &Trigger) -> Result<()> {
    let Some((stored, table)) = trigger.stored().zip(trigger.table()) else { return Ok(()) };
    if matches!(&stored, Stored::Subscribers(watch) if watch.role != Role::Subscribers) {
        return Ok(());
    }
    let faults = capture::faults(trigger)?;
    if !faults.is_empty() {
        capture::warn_of_faults(stored.event(), &table.name, &faults);
    }
    let warn = |problem: &str, hint: String| {
        let message = format!("the watch for {} on table {} {problem}", quoted(stored.event()), table.sql_name());
        Error::new(code::WARNING, message).hint(hint).report(Level::Warning);
    };
    if let Some(Trigger { table_name: (schema, name), .. }) = subjects::rival(table.oid, &stored) {
        warn(
            "shares its subjects with another table's",
            format!("Unless {schema}.{name} never has the same keys, watch one of them under another name."),
        );
    }
    if let Stored::Table(watch) = &stored
        && let [Ok(stored), Ok(typed)] =
            [Parsed::new(watch, &table, Reading::AsStored)?, Parsed::new(watch, &table, Reading::AsTyped)?]
        && stored.condition(&table)? != typed.condition(&table)?
    {
        let hint = "It is kept so. To have it read as this session would, define the watch again.";
        warn("reads the dates in its condition month first and in UTC", hint.into());
    }
    Ok(())
}
