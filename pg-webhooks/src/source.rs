//! `pg-webhooks source-sql`.

use std::io::{Write, stdout};

/// What `webhooks_outbox.describe()` answers. It rises whenever the relay needs the SQL to be run again.
pub const VERSION: i32 = 1;

pub fn print() -> anyhow::Result<()> {
    Ok(stdout().write_all(include_bytes!("source.sql"))?)
}
