//! Finds a backup start from before a `pg_upgrade`, which leaves the traces behind.
//!
//! Of a cluster's loose files, `pg_upgrade` takes only directories such as `pg_xact`, where Postgres ignores any name
//! that is not a segment's. An unlogged table would not do instead, since a crash empties that as well.

use super::{read, write_durably};
use crate::postgres::error::Result;
use crate::postgres::wal;

/// The system identifier at the last start that had this library.
const CLUSTER: &str = "pg_xact/webhooks_cluster";
/// Base backups leave out any file of this name, and a crash keeps it.
const WITNESS: &str = "pg_xact/pgsql_tmp";

pub fn leave_witness() -> Result<()> {
    write_durably(WITNESS, "")?;
    write_durably(CLUSTER, &wal::system_identifier().to_string())
}

/// The name of a backup start that the old cluster had after its last start with this library.
pub fn unseen_backup_start() -> Result<Option<String>> {
    let present = wal::system_identifier().to_string();
    let is_upgraded = read(CLUSTER)?.is_some_and(|earlier| earlier != present);
    Ok((is_upgraded && read(WITNESS)?.is_none()).then_some(present))
}
