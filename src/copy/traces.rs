//! What a recovery leaves in the data directory for good, and so shows even if this library was not loaded then.

use super::{file_error, read, unless_missing};
use crate::postgres::datum::Time;
use crate::postgres::error::Result;
use crate::postgres::{guc, wal};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs;
use std::os::unix::fs::MetadataExt;

/// How a timeline's history file ends after a promotion, and after a recovery to the end of the archive.
const NO_TARGET: &str = "no recovery target specified";

#[derive(Serialize, Deserialize)]
pub struct Traces {
    /// That of the last backup that was started here. Recovery keeps it under another name.
    label: Option<String>,
    timeline: u32,
    /// A digest of `primary_conninfo`, which may hold a password.
    primary: Option<String>,
    is_standby: bool,
    /// Whether the server is about to recover to a target, which starts the next timeline.
    seeks_target: bool,
}

/// What happened between two starts.
pub enum Between {
    Nothing,
    Failover,
    /// With a name that is the same each time it is found.
    BackupStart(String),
}

impl Traces {
    pub const OF_NEW_CLUSTER: Self =
        Self { label: None, timeline: 1, primary: None, is_standby: false, seeks_target: false };

    pub fn read(is_standby: bool, seeks_target: bool) -> Result<Self> {
        let primary = guc::get(c"primary_conninfo");
        Ok(Self {
            label: read("backup_label")?.or(read("backup_label.old")?),
            timeline: newest_timeline()?,
            primary: (!primary.is_empty()).then(|| digest(&primary)),
            is_standby,
            seeks_target,
        })
    }

    pub fn since(&self, earlier: &Self) -> Result<Between> {
        let backup_start = || Between::BackupStart(digest(&format!("{:?} {}", self.label, self.timeline)));
        let Some(label) = self.label.as_ref().filter(|_| self.label != earlier.label) else {
            let is_news = self.timeline > earlier.timeline && !earlier.seeks_target;
            return Ok(if is_news && self.stopped_at_target()? { backup_start() } else { Between::Nothing });
        };
        let was_standby = self.was_promoted(first_timeline(label).unwrap_or(self.timeline), earlier)?;
        Ok(if was_standby { Between::Failover } else { backup_start() })
    }

    /// For files that are known to come from a backup. The name differs from any that the original was released under:
    /// that is in its `note`, unless a failover has removed it and begun a timeline.
    pub fn without_label_since(&self, earlier: &Self, note: Option<String>) -> Result<Between> {
        let name = digest(&format!("{} {} {note:?}", wal::system_identifier(), self.timeline));
        Ok(if self.was_promoted(earlier.timeline, earlier)? { Between::Failover } else { Between::BackupStart(name) })
    }

    /// A promotion and a recovery to the end of the archive leave the same files, so the settings must show a standby.
    fn was_promoted(&self, from_timeline: u32, earlier: &Self) -> Result<bool> {
        Ok(self.timeline > from_timeline
            && !self.stopped_at_target()?
            && self.primary.is_some()
            && self.primary != earlier.primary
            && guc::get(c"restore_command").is_empty())
    }

    /// For a standby. A primary that has not had this library since it was restored has no hold to pass on in its WAL.
    /// So a new standby reads the traces that came with its files, and finds what that primary would.
    pub fn inherited_since(&self, earlier: &Self) -> Result<Between> {
        // Another standby's traces are those of a backup start too.
        let is_new_from_primary =
            |label: &String| self.label != earlier.label && !label.contains("BACKUP FROM: standby");
        if let Some(label) = read("backup_label")?.filter(is_new_from_primary) {
            let timeline = first_timeline(&label).unwrap_or(self.timeline);
            let inherited = Self { label: read("backup_label.old")?, timeline, primary: self.primary.clone(), ..*self };
            if let found @ Between::BackupStart(_) = inherited.since(earlier)? {
                return Ok(found);
            }
        }
        // A recovery that stopped at its target is still that recovery with the target removed, unless it now has a primary.
        let is_same_recovery = earlier.seeks_target && self.primary.is_none();
        // What a standby has found must outlast its restarts.
        Ok(if earlier.is_standby || is_same_recovery { Between::Nothing } else { Between::Failover })
    }

    fn stopped_at_target(&self) -> Result<bool> {
        let history = read(&history_file(self.timeline))?;
        Ok(history.is_some_and(|history| !history.trim_end().ends_with(NO_TARGET)))
    }
}

/// A time that is later than all that the last recovery replayed. It renames the label as it starts, and one that goes
/// past the backup's end writes a history file as it ends. A rename sets a file's ctime, and no copy keeps that.
pub fn recovered_by() -> Result<Time> {
    let changed_at = |name: &str| {
        let file = unless_missing(fs::metadata(name)).map_err(file_error(name))?;
        Ok(file.map_or(0, |file| file.ctime() * 1_000_000 + file.ctime_nsec() / 1000))
    };
    Ok(Time(changed_at("backup_label.old")?.max(changed_at(&history_file(newest_timeline()?))?)))
}

fn history_file(timeline: u32) -> String {
    format!("pg_wal/{timeline:08X}.history")
}

/// Recovery ends on a timeline above all that it knows of, and the first has no history file.
fn newest_timeline() -> Result<u32> {
    let names = fs::read_dir("pg_wal").and_then(|files| files.map(|file| Ok(file?.file_name())).collect());
    let names: Vec<_> = names.map_err(file_error("pg_wal"))?;
    let timelines =
        names.iter().filter_map(|name| u32::from_str_radix(name.to_str()?.strip_suffix(".history")?, 16).ok());
    Ok(timelines.max().unwrap_or(1))
}

/// The label names a WAL file, whose name begins with its timeline.
fn first_timeline(label: &str) -> Option<u32> {
    u32::from_str_radix(label.split_once("(file ")?.1.get(..8)?, 16).ok()
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
