//! Tells a server that was started from a backup from one that restarted or took over.
//!
//! Recovery removes the files that show it, so the finding goes in a file of our own. Each database
//! is then held until its `node` row says that it was released since. A start without this library
//! is found later, by comparing its traces with those of the last start that had it.

mod traces;
mod witness;

use crate::board;
use crate::postgres::datum::Time;
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::spi::Plan;
use crate::postgres::{extension, guc};
use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use traces::{Between, Traces};

/// Names the last backup start. For one from before our first record, which may be years old, a space and the time
/// of its recovery follow. It lies where `pg_upgrade` keeps it, below the server's working directory.
const NOTE: &str = "pg_xact/webhooks_backup_start";
const LAST_START: &str = "webhooks_last_start";
const RECOVERY_TARGETS: [&CStr; 5] = [
    c"recovery_target",
    c"recovery_target_lsn",
    c"recovery_target_name",
    c"recovery_target_time",
    c"recovery_target_xid",
];

/// Runs before recovery begins. An error keeps the server from starting, and so from sending.
pub fn detect() -> Result<()> {
    let has = |file| Path::new(file).exists();
    // With a target, a standby stops short of its primary: that is point-in-time recovery.
    let has_target = RECOVERY_TARGETS.iter().any(|name| !guc::get(name).is_empty());
    let is_recovering = has("recovery.signal") || has("standby.signal");
    let is_standby = has("standby.signal") && !has_target;
    let traces = Traces::read(is_standby, is_recovering && has_target)?;
    let finding = if is_standby {
        last_start()?.map_or(Ok(Between::Failover), |earlier| traces.inherited_since(&earlier))?
    } else if is_recovering || has("backup_label") {
        // Not `rand::random`: every session would inherit the postmaster's generator, and draw the same numbers.
        Between::BackupStart(hex::encode(crate::delivery::sealing::random_bytes::<16>()))
    } else {
        since_last_start(&traces)?
    };
    match finding {
        Between::Nothing => {}
        // A standby gets its primary's holds through the WAL, and a failover adds none.
        Between::Failover => remove_note()?,
        Between::BackupStart(name) => write_durably(NOTE, &name)?,
    }
    witness::leave()?;
    write_durably(LAST_START, &serde_json::to_string(&traces).expect("plain fields"))
}

/// Differs for each start from a backup.
pub fn backup_start() -> Result<Option<String>> {
    Ok(note()?.map(|note| parse_note(&note).0.to_owned()))
}

fn parse_note(note: &str) -> (&str, Option<Time>) {
    note.split_once(' ').map_or((note, None), |(name, time)| (name, time.parse().ok().map(Time)))
}

fn note() -> Result<Option<String>> {
    // Without the preload, this gives what the next start will find, so that a release counts then.
    if board::exists() {
        return read(NOTE);
    }
    match since_last_start(&Traces::read(false, false)?)? {
        Between::Nothing => read(NOTE),
        Between::Failover => Ok(None),
        Between::BackupStart(name) => Ok(Some(name)),
    }
}

fn since_last_start(traces: &Traces) -> Result<Between> {
    let earlier = last_start()?;
    let known = earlier.as_ref().unwrap_or(&Traces::OF_NEW_CLUSTER);
    Ok(match traces.since(known)? {
        Between::BackupStart(name) if earlier.is_none() => {
            Between::BackupStart(format!("{name} {}", traces::recovered_by()?.0))
        }
        Between::Nothing if witness::is_missing()? => traces.without_label_since(known, read(NOTE)?)?,
        other => other,
    })
}

fn last_start() -> Result<Option<Traces>> {
    let traces = read(LAST_START)?.map(|record| serde_json::from_str(&record));
    traces.transpose().map_err(io::Error::from).map_err(file_error(LAST_START))
}

/// A worker's first step. It also tells the log of a hold on any kind of copy.
pub fn hold() -> Result<()> {
    if let Some((start, recovered_by)) = note()?.as_deref().map(parse_note) {
        // Version 0.1.0 kept no record. A server that has been sending under it is no new copy.
        if recovered_by.is_some_and(|time| query!("has_served_since").first(&[&time]) == Some(true)) {
            remove_note()?;
        } else if extension::is_updated() {
            query!("hold_backup").run(&[&start]);
        } else if let Some(record) = query!("0.1.0/hold_backup").first::<String>(&[&start]) {
            Plan::new(&record, Vec::new()).rows(&[], |_| ());
        }
    }
    if query!("is_copy").first(&[]) == Some(true) {
        let database: String = query!("database_name").first(&[]).unwrap_or_default();
        Error::new(
            code::WARNING,
            format!("webhooks are held in database \"{database}\", because it is a restored or copied one"),
        )
        .hint("If it replaces the original, run SELECT webhooks.release_all(backlog => 'send').")
        .report(Level::Warning);
    }
    Ok(())
}

/// A backup's label is in no certain encoding.
fn read(name: &str) -> Result<Option<String>> {
    let bytes = unless_missing(fs::read(name)).map_err(file_error(name))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

fn write_durably(name: &str, text: &str) -> Result<()> {
    let draft = format!("{name}.tmp");
    let write = || {
        fs::write(&draft, text)?;
        File::open(&draft)?.sync_all()?;
        fs::rename(&draft, name)?;
        sync_directory_of(name)
    };
    write().map_err(file_error(name))
}

fn remove_note() -> Result<()> {
    unless_missing(fs::remove_file(NOTE)).and_then(|_| sync_directory_of(NOTE)).map_err(file_error(NOTE))
}

fn sync_directory_of(name: &str) -> io::Result<()> {
    File::open(Path::new(name).with_file_name("."))?.sync_all()
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn file_error(name: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(code::CONFIG_FILE, format!("could not use \"{name}\" in the data directory: {error}"))
}
