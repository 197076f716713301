//! A throwaway Postgres cluster, reached through a Unix socket in its own directory.

mod builder;
mod copies;
mod lifecycle;
mod log;
mod settings;

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use tempfile::TempDir;

pub use builder::ClusterBuilder;
use log::ServerLog;

use crate::{Db, Installation, Run, sandbox};

/// The superuser, and the database that sessions use unless they name another.
pub const POSTGRES: &str = "postgres";
pub const PORT: u16 = 5432;

/// Dropping it stops the server, and fails the test if the log shows a crash or a panic.
pub struct Cluster {
    installation: Installation,
    environment: Vec<(String, String)>,
    postmaster: Mutex<Option<Child>>,
    address: Arc<Address>,
    expected_in_log: Mutex<Vec<String>>,
    dir: TempDir,
}

/// What a session needs to know of its cluster.
pub(crate) struct Address {
    pub socket_dir: PathBuf,
    log: ServerLog,
    /// Rises whenever all sessions are lost, so that they know to reconnect.
    pub incarnation: AtomicU64,
}

impl Address {
    pub fn config(&self, database: &str, user: &str) -> postgres::Config {
        let mut config = postgres::Config::new();
        config.host_path(&self.socket_dir).port(PORT);
        config.dbname(database).user(user);
        config
    }
}

impl Cluster {
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// A superuser's session in the `postgres` database.
    #[track_caller]
    pub fn connect(&self) -> Db {
        self.connect_to(POSTGRES)
    }

    #[track_caller]
    pub fn connect_to(&self, database: &str) -> Db {
        self.connect_as(database, POSTGRES)
    }

    #[track_caller]
    pub fn connect_as(&self, database: &str, user: &str) -> Db {
        Db::connect(self.address.clone(), database, user)
    }

    #[track_caller]
    pub fn create_database(&self, name: &str) -> Db {
        self.create_database_in(name, "UTF8")
    }

    /// The session still speaks UTF-8.
    #[track_caller]
    pub fn create_database_in(&self, name: &str, encoding: &str) -> Db {
        self.connect().execute(&format!("CREATE DATABASE \"{name}\" TEMPLATE template0 ENCODING '{encoding}'"));
        self.connect_to(name)
    }

    /// Creates a login role with options such as `IN ROLE webhooks_emitter`, and connects as it.
    #[track_caller]
    pub fn create_user(&self, name: &str, options: &str) -> Db {
        self.connect().execute(&format!("CREATE ROLE \"{name}\" LOGIN {options}"));
        self.connect_as(POSTGRES, name)
    }

    /// One of the installation's programs, such as `pg_dump`, aimed at this cluster.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.installation.command(program);
        command.current_dir(self.dir()).env("PGHOST", self.dir()).env("PGUSER", POSTGRES);
        command
    }

    /// Runs a script, stopping at its first error. Returns unaligned rows.
    #[track_caller]
    pub fn psql(&self, database: &str, script: &str) -> String {
        self.command("psql").args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-d", database]).input(script).run()
    }

    /// For other drivers, and for `CREATE SUBSCRIPTION`.
    pub fn conninfo(&self, database: &str) -> String {
        let host = self.dir().display();
        format!("host={host} port={PORT} user={POSTGRES} dbname={database}")
    }

    /// Holds the socket, and any files that the server or its programs should read or write.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir().join("data")
    }

    pub fn installation(&self) -> &Installation {
        &self.installation
    }

    /// Writes a file that only the server's user can read, and returns its path.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.dir().join(name);
        sandbox::write_private(&path, contents);
        path.display().to_string()
    }
}
