//! A throwaway Postgres cluster, reached through a Unix socket in its own directory.

mod builder;
mod log;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, thread};

use nix::sys::signal::Signal;
use parking_lot::Mutex;
use tempfile::TempDir;

pub use builder::ClusterBuilder;
use log::ServerLog;

use crate::wait::{PATIENCE, poll};
use crate::{Db, Installation, Run, process, quote, sandbox, wait_until};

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

/// Starting and stopping.
impl Cluster {
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// Starts a stopped cluster and waits until it accepts sessions.
    #[track_caller]
    pub fn start(&self) {
        let log = self.address.log.open_for_append();
        let mut command = self.command("postgres");
        command
            .envs(self.environment.iter().cloned())
            .arg("-D")
            .arg(self.data_dir())
            .arg("-k")
            .arg(self.dir())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            // Ctrl-C in psql must not reach the server.
            .process_group(0);
        let mut postmaster = self.postmaster.lock();
        assert!(postmaster.is_none(), "the cluster is already running");
        let child = postmaster.insert(command.spawn().expect("a staged postgres"));
        wait_until("the server accepts sessions", || {
            let exit = child.try_wait().expect("our own child");
            assert!(exit.is_none(), "the server did not start");
            self.accepts_sessions()
        });
        self.address.incarnation.fetch_add(1, Ordering::SeqCst);
    }

    /// A fast shutdown. Returns once the server has gone.
    #[track_caller]
    pub fn stop(&self) {
        self.shut_down(Signal::SIGINT);
    }

    /// Stops with no checkpoint and loses unwritten WAL, so that the next start has to recover.
    #[track_caller]
    pub fn crash(&self) {
        self.shut_down(Signal::SIGQUIT);
    }

    #[track_caller]
    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// Sends SIGKILL to one of the cluster's processes, and waits for the recovery that follows.
    #[track_caller]
    pub fn kill_backend(&self, pid: u32) {
        let ready = "database system is ready to accept";
        let starts = self.log().matches(ready).count();
        self.expect_in_log(&format!("(PID {pid}) was terminated by signal 9"));
        process::send_signal(pid, Signal::SIGKILL);
        wait_until("recovery", || self.log().matches(ready).count() > starts);
        self.address.incarnation.fetch_add(1, Ordering::SeqCst);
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

    pub fn postmaster_pid(&self) -> u32 {
        self.postmaster.lock().as_ref().expect("running").id()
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

    #[track_caller]
    fn shut_down(&self, signal: Signal) {
        let mut postmaster = self.postmaster.lock();
        let child = postmaster.as_mut().expect("a running cluster");
        process::send_signal(child.id(), signal);
        let stopped = poll(PATIENCE, || child.try_wait().ok().flatten().ok_or(()));
        assert!(stopped.is_ok(), "the server did not stop");
        *postmaster = None;
    }

    fn accepts_sessions(&self) -> bool {
        let config = self.address.config(POSTGRES, POSTGRES);
        config.connect(postgres::NoTls).is_ok()
    }
}

/// Sessions and settings.
impl Cluster {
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
}

/// Programs and files.
impl Cluster {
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

    /// Adds to `postgresql.conf`, for settings that take a restart.
    pub fn configure(&self, name: &str, value: &str) {
        let path = self.data_dir().join("postgresql.conf");
        let before = fs::read_to_string(&path).expect("postgresql.conf");
        fs::write(path, format!("{before}{name} = {}\n", quote(value))).expect("postgresql.conf");
    }

    pub fn log(&self) -> String {
        self.address.log.text()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        let found = poll(PATIENCE, || self.log().find(text).ok_or(()));
        assert!(found.is_ok(), "the server never logged {text:?}");
    }

    /// Excuses log lines that contain this text from the check for crashes and panics.
    pub fn expect_in_log(&self, text: &str) {
        self.expected_in_log.lock().push(text.to_owned());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let faults = self.address.log.faults(self.expected_in_log.get_mut());
        let tail = self.address.log.tail();
        if let Some(postmaster) = self.postmaster.get_mut() {
            process::stop(postmaster, Signal::SIGQUIT);
        }
        if thread::panicking() {
            eprintln!("{tail}");
        } else {
            assert!(faults.is_empty(), "the server logged {faults:#?}\n{tail}");
        }
    }
}
