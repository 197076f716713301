//! Physical copies of a cluster, and dumps of its `postgres` database.

use std::path::Path;
use std::process::Command;

use super::{Cluster, POSTGRES};
use crate::{Db, Installation, Run, sandbox};

impl Cluster {
    /// What `pg_dump` prints with these options.
    #[track_caller]
    pub fn dump(&self, options: &[&str]) -> String {
        self.command("pg_dump").args(options).arg(POSTGRES).run()
    }

    /// Restores a dump's script into a new database, and connects to that.
    #[track_caller]
    pub fn restore(&self, database: &str, dump: &str) -> Db {
        let db = self.create_database(database);
        self.psql(database, dump);
        db
    }

    /// Takes a base backup and starts it as a streaming standby.
    pub fn standby(&self) -> Self {
        let standby = self.base_backup(&["--write-recovery-conf"]);
        standby.start();
        standby
    }

    pub fn promote(&self) {
        assert!(self.connect().is_true("SELECT pg_promote()"));
    }

    /// Waits until this standby has applied all that the primary has written.
    #[track_caller]
    pub fn catch_up_with(&self, primary: &Self) {
        let position = primary.connect().value("SELECT pg_current_wal_lsn()");
        self.connect().wait_until(&format!("SELECT pg_last_wal_replay_lsn() >= '{position}'"));
    }

    /// Runs `pg_rewind` on this stopped cluster.
    #[track_caller]
    pub fn rewind_to(&self, source: &Self, options: &[&str]) {
        let source = format!("--source-server={}", source.conninfo(POSTGRES));
        self.command("pg_rewind").args(["--no-sync", &source]).args(options).arg("-D").arg(self.data_dir()).run();
    }

    /// A stopped cluster, made by `pg_basebackup` with these options.
    pub fn base_backup(&self, options: &[&str]) -> Self {
        self.copy_with(|data| {
            let mut backup = self.command("pg_basebackup");
            backup.args(["--checkpoint=fast", "--no-sync"]).args(options).arg("-D").arg(data).run();
        })
    }

    /// A stopped cluster, made of this one's files as they are now. Nothing may be writing to them.
    pub fn disk_snapshot(&self) -> Self {
        self.copy_with(|data| drop(sandbox::unprivileged("cp").arg("-a").arg(self.data_dir()).arg(data).run()))
    }

    /// A stopped cluster of the newest major, made of this stopped one by `pg_upgrade`.
    #[track_caller]
    pub fn upgraded(&self) -> Self {
        let new = Self::builder().trusting_receivers().installation(Installation::upgrade_target()).create();
        let mut upgrade = new.command("pg_upgrade");
        upgrade.arg("--no-sync").arg("-b").arg(self.installation.bin_dir());
        let output = upgrade.arg("-d").arg(self.data_dir()).arg("-D").arg(new.data_dir()).output().expect("pg_upgrade");
        if !output.status.success() {
            let logs = "grep -h -i -A3 error: data/pg_upgrade_output.d/*/log/*.log || true";
            let errors = Command::new("sh").args(["-c", logs]).current_dir(new.dir()).run();
            panic!("{}{errors}", String::from_utf8_lossy(&output.stdout));
        }
        new
    }

    fn copy_with(&self, make_data_dir: impl FnOnce(&Path)) -> Self {
        Self::builder().installation(self.installation.clone()).fill(|_, data| make_data_dir(data))
    }
}
