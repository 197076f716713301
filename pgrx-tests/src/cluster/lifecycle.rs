//! Starting, stopping and crashing the server.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::Ordering;
use std::thread;

use nix::sys::signal::Signal;

use super::{Cluster, POSTGRES};
use crate::{Installation, process, wait_for, wait_until};

impl Cluster {
    /// Starts a stopped cluster and waits until it accepts sessions.
    #[track_caller]
    pub fn start(&self) {
        self.start_with(&[]);
    }

    /// The same with further arguments for `postgres`.
    #[track_caller]
    pub fn start_with(&self, arguments: &[&str]) {
        let log = self.address.log.open_for_append();
        let mut command = self.command("postgres");
        command
            .envs(self.environment.iter().cloned())
            .args(arguments)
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

    /// Restarts as after installing another version's files.
    #[track_caller]
    pub fn restart_with(&mut self, installation: Installation) {
        self.stop();
        self.installation = installation;
        self.start();
    }

    #[track_caller]
    pub fn crash_and_recover(&self) {
        self.crash();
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

    #[track_caller]
    fn shut_down(&self, signal: Signal) {
        let mut postmaster = self.postmaster.lock();
        let child = postmaster.as_mut().expect("a running cluster");
        process::send_signal(child.id(), signal);
        wait_for("the server stops", || child.try_wait().expect("our own child"));
        *postmaster = None;
    }

    pub(super) fn accepts_sessions(&self) -> bool {
        let config = self.address.config(POSTGRES, POSTGRES);
        config.connect(postgres::NoTls).is_ok()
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
