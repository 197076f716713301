//! What a watch meant before a statement, to hold it to afterwards.

use super::{names, refusal, retyping};
use crate::capture;
use crate::capture::binding::{Parsed, Reading};
use crate::capture::definition::Definition;
use crate::capture::stored::{Stored, Trigger};
use crate::capture::subscribers::layout::{Role, at};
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
            _ if changes_owner(effect) && !capture::faults(&witness.trigger)?.is_empty() => witness.was_sound = false,
            Some((Stored::Table(watch), table)) => {
                witness.parsed = parse(&watch, table)?.ok();
                witness.was_sound = witness.parsed.is_some() && lost_key(&watch, table).is_none();
            }
            _ if alters_table(effect) => {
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

    /// Dropping a column changes the definition in between.
    pub fn is_of(&self, trigger: &Trigger, effect: &Effect) -> bool {
        self.trigger.argument == trigger.argument || alters_table(effect)
    }

    /// `is_own` says that the statement changed the watch's own table.
    pub fn follow(self, trigger: Trigger, effect: &Effect, is_own: bool) -> Result<()> {
        let Some((mut stored, table)) = trigger.stored().zip(trigger.table()) else { return Ok(()) };
        if let (Effect::RenamesColumn { old, new }, true) = (effect, is_own)
            && let Err(why) = stored.follow_rename(old, new)
        {
            return Err(refusal(&trigger, &stored, why));
        }
        if trigger.table_name != self.trigger.table_name {
            names::leave(&self.trigger, &stored);
        }
        let fault = match &mut stored {
            Stored::Table(watch) => self.follow_sql(watch, &table, effect)?.or_else(|| lost_key(watch, &table)),
            Stored::Subscribers(watch) => {
                if let Some(head) = self.subscribers.and_then(|head| Table::read(head, &Default::default())) {
                    (watch.subscribers, watch.subscribers_oid) = ((head.schema, head.name), head.oid.to_u32());
                }
                let status =
                    watch.column(Role::Subscribers, at::STATUS).and_then(|known| watch.renamed.find(known, &table));
                if let Effect::RenamesLabel { of, old, new } = effect
                    && status.is_some_and(|column| column.base_type == *of)
                    && watch.unsubscribed_status.to_lowercase() == old.trim().to_lowercase()
                {
                    watch.unsubscribed_status = new.trim().to_owned();
                }
                let faults = alters_table(effect).then(|| subscribers::faults(&trigger)).transpose()?;
                faults.flatten().and_then(|mut faults| faults.pop())
            }
        };
        let fault = fault.or_else(|| {
            let before = self.table.as_ref()?;
            let replaced = (!trigger.is_subscriber && has_changed_key(before, &table)).then(|| super::KEY_JOB.into());
            replaced.or_else(|| retyping::changed_spelling(&stored, before, &table, effect, is_own))
        });
        let refuse = |why| {
            let remedy =
                if changes_owner(effect) { " If its table's owner lacks a privilege, grant that first." } else { "" };
            Err(refusal(&trigger, &stored, format!("{why}{remedy}")))
        };
        if let Some(why) = fault.filter(|_| self.was_sound) {
            return refuse(why);
        }
        trigger.rewrite(&stored);
        // Only starting its statements shows whether the owner may run them.
        let unusable = (self.was_sound && changes_owner(effect)).then(|| capture::faults(&trigger)).transpose()?;
        unusable.and_then(|mut faults| faults.pop()).map_or(Ok(()), refuse)
    }

    /// Says what is wrong with the watch's SQL now.
    fn follow_sql(&self, watch: &mut Definition, table: &Table, effect: &Effect) -> Result<Option<String>> {
        if let Effect::RenamesSchema { old, new } = effect {
            let [old, new] = [old, new].map(|name| format!(", {}, ", identifier(name)));
            watch.search_path = format!(", {}", watch.search_path).replace(&old, &new).split_off(2);
        }
        if let Some(parsed) = &self.parsed {
            if let Some(why) = retyping::outdated_text(watch, parsed, table, effect).filter(|_| self.was_sound) {
                return Ok(Some(why));
            }
            if !alters_table(effect) {
                parsed.write_names(watch, table)?;
            }
            if alters_table(effect) || matches!(effect, Effect::RenamesColumn { .. }) {
                recompile(parsed);
            }
        }
        let mut now = parse(watch, table)?;
        let Some((before, earlier)) = self.table.as_ref().zip(self.parsed.as_ref()) else {
            return Ok(now.map_or_else(Some, |now| retyping::outdated_text(watch, &now, table, effect)));
        };
        if now.is_err()
            && let Some(mut loosened) = retyping::with_untyped_constants(watch, earlier, before, table)?
            && let Ok(parsed) = parse(&loosened, table)?
        {
            parsed.write_names(&mut loosened, table)?;
            (*watch, now) = (loosened, Ok(parsed));
        }
        Ok(now.map_or_else(Some, |now| {
            retyping::outdated_cast(watch, earlier, before, table)
                .or_else(|| retyping::changed_arithmetic(earlier, &now))
        }))
    }
}

/// In every open session, PL/pgSQL would go on expecting the old types of a record's fields, and fail the write.
fn recompile(parsed: &Parsed) {
    let functions: Vec<_> = parsed.functions().map(|function| function.oid).collect();
    if !functions.is_empty() {
        as_extension(|| query!("touch_functions").latest_rows(&[&functions], |_| ()));
    }
}

fn alters_table(effect: &Effect) -> bool {
    matches!(effect, Effect::AltersTable { .. })
}

fn changes_owner(effect: &Effect) -> bool {
    matches!(effect, Effect::AltersTable { changes_owner: true, .. })
}

fn lost_key(watch: &Definition, table: &Table) -> Option<String> {
    (watch.at_commit && table.primary_key().is_empty()).then(|| "It emits at commit, which needs a primary key.".into())
}

fn has_changed_key(before: &Table, now: &Table) -> bool {
    let [before, now] =
        [before, now].map(|table| Vec::from_iter(table.primary_key().iter().map(|column| column.index)));
    !before.is_empty() && before != now
}

/// It plans nothing, since a function's body is its author's concern.
fn parse(watch: &Definition, table: &Table) -> Result<std::result::Result<Parsed, String>> {
    Ok(Parsed::new(watch, table, Reading::AsStored)?.map_err(|misfit| misfit.describe()).and_then(|parsed| {
        let flaw = watch.binding.as_ref().and_then(|binding| parsed.flaw(binding, table));
        flaw.map_or(Ok(parsed), |why| Err(format!("Its SQL would not work as it did: {why}.")))
    }))
}
