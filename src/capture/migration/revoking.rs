//! Transactions that take from a table's owner a privilege that its watch needs.
//!
//! Going on without the privilege would leak what was revoked. So the commit is refused if its role could mend the
//! watch. Any other role is only warned, or defining a watch would make a grant impossible to take back.
//! Only the commit is judged, because migration tools revoke everything and then grant what should be there.

use super::{describe, refusal};
use crate::capture::stored::{Stored, Trigger};
use crate::capture::subscribers::layout::Role;
use crate::capture::watch::Watch;
use crate::capture::{self, commit};
use crate::postgres::ddl::rights;
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::transaction::{self, SavepointId};
use crate::postgres::{Oid, catalog, extension, gate, guc};
use std::cell::{Cell, RefCell};

/// Before a statement that may revoke.
struct Note {
    savepoint: SavepointId,
    role: Oid,
    /// The watches that were sound, and that no earlier note has.
    sound: Vec<Trigger>,
}

thread_local! {
    static NOTES: RefCell<Vec<Note>> = const { RefCell::new(Vec::new()) };
    /// Whether the notes cover the watches that there are.
    static HAS_LOOKED: Cell<bool> = const { Cell::new(false) };
}

pub fn around(run: &dyn Fn()) -> Result<()> {
    if is_guarded() {
        note()?;
    }
    run();
    if is_pending() {
        transaction::see_own_changes();
        // `DROP OWNED` may have dropped this extension.
        if is_guarded() {
            commit::call::queue();
        }
    }
    Ok(())
}

/// Whether the commit has a watch to look at.
pub fn is_pending() -> bool {
    NOTES.with_borrow(|notes| notes.iter().any(|note| !note.sound.is_empty()))
}

pub fn before_commit() -> Result<()> {
    for trigger in Trigger::by_ids(&noted(|_| true)) {
        let Some((stored, why)) = transaction::without_waiting(|| fault(&trigger))?.flatten() else { continue };
        refuse(&trigger, &stored, &why, "grant it in another way before you commit")?;
        Error::new(code::WARNING, format!("this breaks {}, which now sends nothing", describe(&trigger, &stored)))
            .detail(why)
            .hint(capture::MEND)
            .report(Level::Warning);
    }
    forget();
    Ok(())
}

/// A broken watch is about to pass over a change. If this transaction broke it, no later grant brings the event back.
pub fn before_loss(is_watch: impl Fn(&Trigger) -> bool, why: &str) {
    for trigger in Trigger::by_ids(&noted(is_watch)) {
        if let Some(Err(error)) =
            trigger.stored().map(|stored| refuse(&trigger, &stored, why, "grant it before this write"))
        {
            error.raise();
        }
    }
}

/// After a watch is defined.
pub fn look_again() {
    HAS_LOOKED.set(false);
}

pub fn savepoint_rolled_back(savepoint: SavepointId) {
    let _ = NOTES.try_with(|notes| {
        notes.try_borrow_mut().map(|mut notes| {
            while notes.pop_if(|note| note.savepoint >= savepoint).is_some() {
                look_again();
            }
        })
    });
}

pub fn forget() {
    savepoint_rolled_back(0);
}

/// A dump has these settings. It revokes what Postgres grants by default, and only then grants what was there.
fn is_guarded() -> bool {
    let is_restore = guc::get(c"check_function_bodies") == "off" && guc::get(c"search_path").is_empty();
    !is_restore && catalog::extension().is_some() && !extension::is_in_own_script() && extension::is_updated()
}

/// It passes over a watch whose tables are locked, since the statement may have nothing to do with them.
fn note() -> Result<()> {
    let (role, mut sound) = (gate::current_role(), Vec::new());
    if !HAS_LOOKED.get() {
        let known = noted(|_| true);
        for trigger in Trigger::mentioning("").into_iter().filter(|trigger| !known.contains(&trigger.oid)) {
            if transaction::without_waiting(|| fault(&trigger))?.is_some_and(|fault| fault.is_none()) {
                sound.push(trigger);
            }
        }
    } else if NOTES.with_borrow(|notes| notes.iter().any(|note| note.role == role)) {
        return Ok(());
    }
    NOTES.with_borrow_mut(|notes| notes.push(Note { savepoint: transaction::current_savepoint(), role, sound }));
    HAS_LOOKED.set(true);
    Ok(())
}

fn noted(is_wanted: impl Fn(&Trigger) -> bool) -> Vec<Oid> {
    NOTES.with_borrow(|notes| {
        notes
            .iter()
            .flat_map(|note| &note.sound)
            .filter(|trigger| is_wanted(trigger))
            .map(|trigger| trigger.oid)
            .collect()
    })
}

/// Any of the roles that revoked may be the one that broke it, so all must be able to mend it.
fn refuse(trigger: &Trigger, stored: &Stored, why: &str, remedy: &str) -> Result<()> {
    let roles: Vec<_> = NOTES.with_borrow(|notes| notes.iter().map(|note| note.role).collect());
    match roles.into_iter().all(|role| rights::may_act_as(role, trigger.owner)) {
        true => Err(refusal(trigger, stored, format!("{why} Its table's owner needs the privilege, so {remedy}."))),
        false => Ok(()),
    }
}

/// The cache spares loading most watches, but keeps a fault that a grant has mended since.
fn fault(trigger: &Trigger) -> Result<Option<(Stored, String)>> {
    let Some(stored) = trigger.stored() else { return Ok(None) };
    let is_suspect = match &stored {
        Stored::Table(_) => Watch::cached(trigger.oid)?.is_some_and(|watch| !watch.faults.is_empty()),
        Stored::Subscribers(watch) => watch.role == Role::Subscribers,
    };
    Ok(if is_suspect { capture::faults(trigger)?.pop().map(|fault| (stored, fault)) } else { None })
}
