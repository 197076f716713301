//! Running other programs. `node`, `python3` and the tools in `scripts/packages` are on `PATH`.

use std::io::{Seek, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::{fs, iter};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::wait_until;

/// Runs a command to its end.
pub trait Run {
    /// Returns standard output, and panics if the command fails.
    fn run(&mut self) -> String;
    /// Returns standard error, and panics if the command succeeds.
    fn run_expecting_failure(&mut self) -> String;
    /// Gives the command its standard input.
    fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self;
}

impl Run for Command {
    #[track_caller]
    fn run(&mut self) -> String {
        run_to(self, true).0
    }

    #[track_caller]
    fn run_expecting_failure(&mut self) -> String {
        run_to(self, false).1
    }

    fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let mut file = tempfile::tempfile().expect("a temporary file");
        file.write_all(bytes.as_ref()).expect("room for the input");
        file.rewind().expect("a seekable file");
        self.stdin(file)
    }
}

#[track_caller]
fn run_to(command: &mut Command, success: bool) -> (String, String) {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {command:?}: {error}"),
    };
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success() == success, "{command:?} ended with {}\n{stdout}\n{stderr}", output.status);
    (stdout, stderr)
}

/// A server other than Postgres, kept in the foreground and stopped when dropped.
pub struct Daemon(Child);

impl Daemon {
    /// Starts the command and waits until it listens on a loopback port.
    #[track_caller]
    pub fn start(command: &mut Command, port: u16) -> Self {
        Self::start_logging_to(command, port, Path::new("/dev/null"))
    }

    /// The same for a command with a log, which is shown if it ends early.
    #[track_caller]
    pub fn start_logging_to(command: &mut Command, port: u16, log: &Path) -> Self {
        let child = command.stdin(Stdio::null()).spawn();
        let mut daemon = Self(child.unwrap_or_else(|error| panic!("{command:?}: {error}")));
        wait_until(&format!("{command:?} listens on {port}"), || {
            let exit = daemon.0.try_wait().expect("our own child");
            assert!(exit.is_none(), "{command:?} ended with {exit:?}\n{}", fs::read_to_string(log).unwrap_or_default());
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
        });
        daemon
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        stop(&mut self.0, Signal::SIGTERM);
    }
}

/// A loopback port on which nothing listens. It is given out once, and lies below the range that the
/// kernel picks from, so another test's receiver cannot turn up on it.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    let mut ports = iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).take(1000);
    ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).expect("a free port")
}

pub fn send_signal(pid: u32, signal: Signal) {
    // A process that has just ended needs no signal.
    let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
}

pub(crate) fn stop(child: &mut Child, signal: Signal) {
    if let Ok(None) = child.try_wait() {
        send_signal(child.id(), signal);
        let _ = child.wait();
    }
}
