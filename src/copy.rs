//! Tells a server that was started from a backup from one that restarted or took over.
//!
//! Recovery removes the files that show it, so the finding goes in a file of our own. Each database
//! is then held until its `node` row says that it was released since.

use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::{extension, guc};
use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Like the others here, relative to the data directory, which is the server's working directory.
const NOTE: &str = "webhooks_backup_start";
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
    if has("standby.signal") && !has_target {
        // A standby gets its primary's holds through the WAL, and a failover adds none.
        unless_missing(fs::remove_file(NOTE))?;
    } else if ["backup_label", "recovery.signal", "standby.signal"].into_iter().any(has) {
        write_durably(&format!("{:032x}", rand::random::<u128>())).map_err(file_error)?;
    }
    Ok(())
}

/// Differs for each start from a backup.
pub fn backup_start() -> Result<Option<String>> {
    unless_missing(fs::read_to_string(NOTE))
}

/// A worker's first step. It also tells the log of a hold on any kind of copy.
pub fn hold() -> Result<()> {
    if let Some(start) = backup_start()? {
        query!("hold_backup", until_updated: "0.1.0/hold_backup").run(&[&start]);
    }
    if query!("is_copy").first(&[]) == Some(true) {
        let database: String = query!("database_name").first(&[]).unwrap_or_default();
        let update = if extension::is_updated() { "" } else { "ALTER EXTENSION webhooks UPDATE, and then " };
        Error::new(
            code::WARNING,
            format!("webhooks are held in database \"{database}\", because it is a restored or copied one"),
        )
        .hint(format!("If it replaces the original, run {update}SELECT webhooks.release_all(backlog => 'send')."))
        .report(Level::Warning);
    }
    Ok(())
}

fn write_durably(text: &str) -> io::Result<()> {
    fs::write(NOTE, text)?;
    File::open(NOTE)?.sync_all()?;
    File::open(".")?.sync_all()
}

fn unless_missing<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(file_error),
    }
}

fn file_error(error: io::Error) -> Error {
    Error::new(code::CONFIG_FILE, format!("could not use the file \"{NOTE}\" in the data directory: {error}"))
}
