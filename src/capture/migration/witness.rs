//! What a watch meant before a statement, to hold it to afterwards.

use super::{names, refusal};
use crate::capture::binding::{Parsed, Reading};
use crate::capture::definition::Definition;
use crate::capture::stored::{Stored, Trigger};
use crate::capture::subscribers::{self, family::Relative};
use crate::capture::table::Table;
use crate::postgres::Oid;
use crate::postgres::catalog::identifier;
use crate::postgres::ddl::Effect;
use crate::postgres::error::Result;
use crate::postgres::privilege::as_extension;

pub struct Witness {
    trigger: Trigger,
    /// A watch that was broken already stops no migration.
    was_sound: bool,
    parsed: Option<Parsed>,
    table: Option<Table>,
    subscribers: Option<Oid>,
}

impl Witness {
    pub fn before(trigger: Trigger, effect: &Effect) -> Result<Self> {
        let mut witness = Self { table: trigger.table(), ..Self::unseen(trigger) };
        match witness.trigger.stored().zip(witness.table.as_ref()) {
            Some((Stored::Table(watch), table)) => {
                witness.parsed = parse(&watch, table)?.ok();
                witness.was_sound = witness.parsed.is_some();
            }
            _ if changes_types(effect) => {
                witness.was_sound = subscribers::faults(&witness.trigger)?.is_some_and(|faults| faults.is_empty());
            }
            _ => witness.subscribers = Relative::new(witness.trigger.clone()).and_then(|own| own.subscribers()),
        }
        Ok(witness)
    }

    /// For a watch that was defined while the statement waited.
    pub fn unseen(trigger: Trigger) -> Self {
        Self { trigger, was_sound: true, parsed: None, table: None, subscribers: None }
    }

    pub fn is_of(&self, trigger: &Trigger) -> bool {
        self.trigger.argument == trigger.argument
    }

    /// `is_own` says that the statement changed the watch's own table.
    pub fn follow(self, trigger: Trigger, effect: &Effect, is_own: bool) -> Result<()> {
        let Some((mut stored, table)) = trigger.stored().zip(trigger.table()) else { return Ok(()) };
        if let (Effect::RenamesColumn { old, new }, true) = (effect, is_own)
            && let Err(job) = stored.follow_rename(old, new)
        {
            return Err(refusal(
                &trigger,
                &stored,
                format!("The watch knows another column as \"{new}\", which is {job}."),
            ));
        }
        if trigger.table_name != self.trigger.table_name {
            names::leave(&self.trigger, &stored);
        }
        let fault = match &mut stored {
            Stored::Table(watch) => self.follow_sql(watch, &table, effect)?,
            Stored::Subscribers(watch) => {
                if let Some(head) = self.subscribers.and_then(|head| Table::read(head, &Default::default())) {
                    (watch.subscribers, watch.subscribers_oid) = ((head.schema, head.name), head.oid.to_u32());
                }
                changes_types(effect)
                    .then(|| subscribers::faults(&trigger))
                    .transpose()?
                    .flatten()
                    .and_then(|mut faults| faults.pop())
            }
        };
        match fault.filter(|_| self.was_sound) {
            Some(why) => return Err(refusal(&trigger, &stored, why)),
            None => trigger.rewrite(&stored),
        }
        Ok(())
    }

    /// Says what is wrong with the watch's SQL now.
    fn follow_sql(&self, watch: &mut Definition, table: &Table, effect: &Effect) -> Result<Option<String>> {
        if let Effect::RenamesSchema { old, new } = effect {
            let [old, new] = [old, new].map(|name| format!(", {}, ", identifier(name)));
            watch.search_path = format!(", {}", watch.search_path).replace(&old, &new).split_off(2);
        }
        match &self.parsed {
            Some(parsed) if changes_types(effect) => {
                recompile(parsed.functions().map(|function| function.oid).collect())
            }
            Some(parsed) => parsed.write_names(watch, table),
            None => {}
        }
        Ok(parse(watch, table)?.err().or_else(|| self.retyped_column(watch, table)))
    }

    /// A cast in the condition may still parse, and then fail on every row or never match.
    fn retyped_column(&self, watch: &Definition, table: &Table) -> Option<String> {
        let is_text = |category: &str| matches!(category, "S" | "E");
        watch.binding.as_ref()?.reads.iter().find_map(|known| {
            let now = watch.renamed.find(known, table)?;
            let before = self.table.as_ref()?.columns.iter().find(|column| column.index == now.index)?;
            (before.category != now.category && !(is_text(&before.category) && is_text(&now.category))).then(|| {
                format!("Its condition reads column \"{}\" as {}, not as {}.", now.name, before.key_type, now.key_type)
            })
        })
    }
}

/// In every open session, PL/pgSQL would go on expecting the old types of a record's fields, and fail the write.
fn recompile(functions: Vec<Oid>) {
    as_extension(|| query!("touch_functions").latest_rows(&[&functions], |_| ()));
}

fn changes_types(effect: &Effect) -> bool {
    matches!(effect, Effect::AltersTable { .. })
}

/// It plans nothing, since a function's body is its author's concern.
fn parse(watch: &Definition, table: &Table) -> Result<std::result::Result<Parsed, String>> {
    Ok(Parsed::new(watch, table, Reading::AsStored)?.map_err(|misfit| misfit.describe()).and_then(|parsed| {
        let stranger = watch.binding.as_ref().and_then(|binding| parsed.stranger(binding, table));
        stranger.map_or(Ok(parsed), |why| Err(format!("Its SQL would change: {why}.")))
    }))
}
