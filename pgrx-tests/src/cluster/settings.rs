//! Changing a cluster's settings.

use std::fs;

use super::Cluster;
use crate::quote;

impl Cluster {
    /// Changes a setting for the whole cluster, and waits until every process has been told.
    #[track_caller]
    pub fn set(&self, name: &str, value: &str) {
        let db = self.connect();
        let loaded = db.value("SELECT pg_conf_load_time()");
        db.execute(&format!("ALTER SYSTEM SET {name} = {}", quote(value)));
        db.execute("SELECT pg_reload_conf()");
        db.wait_until(&format!("SELECT pg_conf_load_time() > '{loaded}'"));
        // The postmaster accepts a session only after it has signalled all of its children.
        assert!(self.accepts_sessions());
    }

    /// Adds to `postgresql.conf`, for settings that take a restart.
    pub fn configure(&self, name: &str, value: &str) {
        let path = self.data_dir().join("postgresql.conf");
        let before = fs::read_to_string(&path).expect("postgresql.conf");
        fs::write(path, format!("{before}{name} = {}\n", quote(value))).expect("postgresql.conf");
    }
}
