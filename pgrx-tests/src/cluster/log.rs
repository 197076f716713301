//! The server's log, and the lines in it that mean a bug.

use std::fs::{self, File};
use std::path::PathBuf;

use super::Cluster;
use crate::wait_until;

/// Puts the SQLSTATE on every line.
pub const LINE_PREFIX: &str = "%m [%p] %e ";

/// pgrx reports a panic on the main thread as an internal error, which is XX000.
const FAULTS: [&str; 5] = ["was terminated by signal", "panicked at", "PANIC:", "XX000 ERROR:", "XX000 FATAL:"];
const TAIL_LINES: usize = 40;

impl Cluster {
    pub fn log(&self) -> String {
        self.address.log.text()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the server logs {text:?}"), || self.log().contains(text));
    }

    /// Excuses log lines that contain this text from the check for crashes and panics.
    pub fn expect_in_log(&self, text: &str) {
        self.expected_in_log.lock().push(text.to_owned());
    }
}

pub struct ServerLog(pub PathBuf);

impl ServerLog {
    pub fn open_for_append(&self) -> File {
        let file = File::options().create(true).append(true).open(&self.0);
        file.expect("a writable log")
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.0).unwrap_or_default()).into_owned()
    }

    pub fn tail(&self) -> String {
        let text = self.text();
        let lines: Vec<_> = text.lines().map(|line| format!("{line:.400}")).collect();
        let tail = &lines[lines.len().saturating_sub(TAIL_LINES)..];
        format!("---- end of the server log ----\n{}", tail.join("\n"))
    }

    pub fn faults(&self, expected: &[String]) -> Vec<String> {
        self.text()
            .lines()
            .filter(|line| FAULTS.iter().any(|fault| line.contains(fault)))
            .filter(|line| !expected.iter().any(|text| line.contains(text)))
            .map(str::to_owned)
            .collect()
    }
}
