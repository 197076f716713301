//! Finds a backup start whose traces are gone, by the absence of files that base backups leave out.
//!
//! Someone may have deleted the label, and `pg_upgrade` leaves it behind. Of a cluster's loose files, that takes only
//! directories such as `pg_xact`, where Postgres ignores any name that is not a segment's. An unlogged table would
//! not do instead, since a crash empties that as well.

use super::{read, write_durably};
use crate::postgres::error::Result;
use crate::postgres::wal;

/// The system identifier at the last start that had this library.
const CLUSTER: &str = "pg_xact/webhooks_cluster";
/// Base backups leave out any file of this name, and a crash keeps it.
const WITNESS: &str = "pg_xact/pgsql_tmp";
/// The same, for a server where a script that clears temporary files has taken the first.
const SECOND_WITNESS: &str = "pg_xact/postmaster.opts";

pub fn leave() -> Result<()> {
    write_durably(WITNESS, "")?;
    write_durably(SECOND_WITNESS, "")?;
    write_durably(CLUSTER, &wal::system_identifier().to_string())
}

/// Whether these files have been through a backup since the last start that had this library.
pub fn is_missing() -> Result<bool> {
    let Some(cluster) = read(CLUSTER)? else { return Ok(false) };
    // Other backup tools may keep the second, and after an upgrade there are no traces to make up for that.
    let is_upgraded = cluster != wal::system_identifier().to_string();
    Ok(read(WITNESS)?.is_none() && (is_upgraded || read(SECOND_WITNESS)?.is_none()))
}
