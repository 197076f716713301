//! Statements that take from a table's owner a privilege that its watch needs.
//!
//! Going on without the privilege would leak what was revoked. So the statement is refused if its role could mend the
//! watch. Any other role is only warned, or defining a watch would make a grant impossible to take back.

use super::{describe, refusal};
use crate::capture::stored::{Stored, Trigger};
use crate::capture::subscribers::layout::Role;
use crate::capture::watch::Watch;
use crate::postgres::ddl::rights;
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::{catalog, extension, guc, transaction};

pub fn around(run: &dyn Fn()) -> Result<()> {
    let mut sound = Vec::new();
    if is_guarded() {
        for trigger in Trigger::mentioning("") {
            if fault(&trigger)?.is_none() {
                sound.push(trigger.oid);
            }
        }
    }
    run();
    if sound.is_empty() {
        return Ok(());
    }
    transaction::see_own_changes();
    // `DROP OWNED` may have dropped this extension.
    for trigger in if is_guarded() { Trigger::by_ids(&sound) } else { Vec::new() } {
        let Some((stored, why)) = fault(&trigger)? else { continue };
        if rights::may_act_as(trigger.owner) {
            let why = format!("{why} Its table's owner needs the privilege, so first grant it in another way.");
            return Err(refusal(&trigger, &stored, why));
        }
        Error::new(code::WARNING, format!("this breaks {}, which now sends nothing", describe(&trigger, &stored)))
            .detail(why)
            .hint(crate::capture::MEND)
            .report(Level::Warning);
    }
    Ok(())
}

/// A dump has these settings. It revokes what Postgres grants by default, and only then grants what was there.
fn is_guarded() -> bool {
    let is_restore = guc::get(c"check_function_bodies") == "off" && guc::get(c"search_path").is_empty();
    !is_restore && catalog::extension().is_some() && !extension::is_in_own_script() && extension::is_updated()
}

/// A script may revoke many times, so a table's watch is loaded again only if a statement has touched it.
fn fault(trigger: &Trigger) -> Result<Option<(Stored, String)>> {
    let Some(stored) = trigger.stored() else { return Ok(None) };
    let fault = match &stored {
        Stored::Table(_) => Watch::cached(trigger.oid)?.and_then(|watch| watch.faults.first().cloned()),
        Stored::Subscribers(watch) if watch.role == Role::Subscribers => crate::capture::faults(trigger)?.pop(),
        Stored::Subscribers(_) => None,
    };
    Ok(fault.map(|fault| (stored, fault)))
}
