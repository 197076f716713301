//! A staged copy of Postgres that has the extension installed.

use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{Run, sandbox};

#[derive(Clone, Debug, PartialEq)]
pub struct Installation {
    bin: PathBuf,
}

impl Installation {
    /// The server that `PG` or `PG_CONFIG` chose.
    pub fn under_test() -> Self {
        Self::from_variable("WEBHOOKS_PG_BIN")
    }

    /// The newest supported major. It is staged when `FILTER` is empty or contains "upgrade".
    pub fn upgrade_target() -> Self {
        Self::from_variable("WEBHOOKS_UPGRADE_PG_BIN")
    }

    /// The major under test, from the same packager as `upgrade_target`, and staged with it.
    pub fn upgrade_source() -> Self {
        Self::from_variable("WEBHOOKS_UPGRADE_FROM_PG_BIN")
    }

    /// The server under test with the last release. It is staged when `FILTER` is empty or contains "release".
    pub fn release() -> Self {
        Self::from_variable("WEBHOOKS_RELEASE_PG_BIN")
    }

    fn from_variable(name: &str) -> Self {
        let bin = sandbox::variable(name).into();
        Self { bin }
    }

    pub fn bin_dir(&self) -> &Path {
        &self.bin
    }

    pub fn command(&self, program: &str) -> Command {
        sandbox::unprivileged(self.bin.join(program))
    }

    /// Makes a fresh data directory. `initdb` is slow, so it runs once and its result is copied.
    pub(crate) fn init_data_dir(&self, data: &Path) {
        static TEMPLATES: Mutex<Vec<(Installation, TempDir)>> = Mutex::new(Vec::new());
        let template = {
            let mut templates = TEMPLATES.lock();
            let known = templates.iter().position(|(owner, _)| owner == self);
            let index = known.unwrap_or_else(|| {
                templates.push((self.clone(), self.initdb()));
                templates.len() - 1
            });
            templates[index].1.path().to_owned()
        };
        sandbox::unprivileged("cp").arg("-a").args([&template, data]).run();
    }

    fn initdb(&self) -> TempDir {
        let dir = sandbox::scratch_dir();
        self.command("initdb")
            .args(["--username=postgres", "--auth=trust", "--no-sync"])
            .args(["--encoding=UTF8", "--locale=C"])
            // The default differs between majors, and pg_upgrade needs both sides to agree.
            .arg("--data-checksums")
            .arg(dir.path())
            .run();
        dir
    }
}
