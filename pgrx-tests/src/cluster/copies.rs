//! Physical copies of a cluster, and dumps of its `postgres` database.

use super::{Cluster, ClusterBuilder, POSTGRES};
use crate::{Db, Run};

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
        self.base_backup(Self::builder(), &["--write-recovery-conf"])
    }

    /// Takes a base backup and starts it as a second primary, with the builder's settings added.
    pub fn physical_clone(&self, builder: ClusterBuilder) -> Self {
        self.base_backup(builder, &[])
    }

    pub fn promote(&self) {
        assert!(self.connect().is_true("SELECT pg_promote()"));
    }

    fn base_backup(&self, builder: ClusterBuilder, options: &[&str]) -> Self {
        let copy = builder.installation(self.installation.clone()).fill(|_, data| {
            self.command("pg_basebackup")
                .args(["--checkpoint=fast", "--no-sync"])
                .args(options)
                .arg("-D")
                .arg(data)
                .run();
        });
        copy.start();
        copy
    }
}
