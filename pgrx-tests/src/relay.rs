//! `pg-webhooks relay`, and the outbox that it empties.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;
use tempfile::NamedTempFile;

use crate::{Cluster, Db, Run, process, sandbox, wait_until};

pub fn source_sql() -> String {
    sandbox::command("pg-webhooks").arg("source-sql").run()
}

/// Gives a database an outbox, as the login `owner`. `app` may emit, and `relay` may relay. None has a further privilege.
#[track_caller]
pub fn install_outbox(cluster: &Cluster, database: &str) {
    let db = cluster.connect_to(database);
    for login in ["owner", "app", "relay"] {
        create_login(&db, login);
    }
    db.execute(&format!("GRANT CREATE ON DATABASE {database} TO owner"));
    let owner = cluster.connect_as(database, "owner");
    owner.execute(&source_sql());
    for (schema, login) in [("webhooks", "app"), ("webhooks_outbox", "relay")] {
        owner.execute(&format!(
            "GRANT USAGE ON SCHEMA {schema} TO {login}; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {schema} TO {login}"
        ));
    }
}

/// Defines a source at the hub, and lets the login `relay` feed it.
#[track_caller]
pub fn admit(hub: &Db, source: &str) {
    create_login(hub, "relay");
    hub.execute(&format!("GRANT webhooks_relay TO relay; SELECT webhooks.define_source('{source}')"));
}

fn create_login(db: &Db, name: &str) {
    if db.is_true(&format!("SELECT to_regrole('{name}') IS NULL")) {
        db.execute(&format!("CREATE ROLE {name} LOGIN"));
    }
}

/// For the login `relay`, through the cluster's socket.
pub fn url(cluster: &Cluster, database: &str) -> String {
    format!("postgres://relay@/{database}?host={}", cluster.dir().display())
}

/// A running relay. Dropping it kills it, as a crash would.
pub struct Relay {
    child: Child,
    log: NamedTempFile,
}

impl Relay {
    pub fn command(source: &str, source_url: &str, hub_url: &str) -> Command {
        let mut command = sandbox::command("pg-webhooks");
        command.args(["relay", "--source", source, "--source-url", source_url, "--database-url", hub_url]);
        command
    }

    /// With the shortest lease, so that another takes over soon.
    pub fn start(source: &str, source_url: &str, hub_url: &str) -> Self {
        Self::spawn(Self::command(source, source_url, hub_url).arg("--lease=1"))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new_in(sandbox::root()).expect("a log file");
        let child = command.stdin(Stdio::null()).stderr(File::create(&log).expect("a log file")).spawn();
        Self { child: child.expect("a staged pg-webhooks"), log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).expect("a log file")
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the relay logs {text:?}"), || self.log().contains(text));
    }

    pub fn holds_lease(&self, hub: &Db) -> bool {
        hub.count(&format!("webhooks.sources WHERE relay LIKE '%:{}:%'", self.pid())) > 0
    }

    /// It must have been running, and must end well.
    #[track_caller]
    pub fn stop(mut self) {
        self.wait_for_log("moves events");
        process::send_signal(self.pid(), Signal::SIGTERM);
        assert!(self.child.wait().expect("our own child").success());
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        process::stop(&mut self.child, Signal::SIGKILL);
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("---- the log of relay {} ----\n{log}", self.pid());
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
