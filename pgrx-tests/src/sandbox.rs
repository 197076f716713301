//! The temporary directory that `scripts/run` prepares and removes, and who may write in it.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use nix::unistd::geteuid;
use tempfile::TempDir;

const NOBODY: u32 = 65534;

pub(crate) fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this through make"))
}

pub fn root() -> PathBuf {
    variable("WEBHOOKS_SANDBOX").into()
}

/// A path in the source tree, such as `examples/subscribers.sql`.
pub fn project_file(relative: &str) -> PathBuf {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().expect("a workspace").join(relative)
}

/// An empty directory that only servers and the caller can enter. It goes when dropped.
pub fn scratch_dir() -> TempDir {
    let dir = tempfile::Builder::new()
        .prefix("run-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(root())
        .expect("a scratch directory");
    hand_over(dir.path());
    dir
}

/// Writes a file that only the user who runs servers can read.
pub fn write_private(path: &Path, contents: impl AsRef<[u8]>) {
    fs::write(path, contents).expect("a writable path");
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).expect("our own file");
    hand_over(path);
}

/// A command that inherits only `PATH`, so that the caller's `PG*` variables cannot point it at a real cluster.
pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", variable("PATH")).env("LANG", "C.UTF-8").current_dir(project_file(""));
    command
}

/// The same as the user who runs servers, since Postgres and PgBouncer refuse root.
pub fn unprivileged(program: impl AsRef<Path>) -> Command {
    let mut command = command(program);
    command.current_dir(root());
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn hand_over(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).expect("root may chown");
    }
}
