//! The receiver for cases where only speed matters, and the rate that wrk gets from it.

use std::process::Command;

use tempfile::TempDir;
use webhooks_e2e::process::free_port;
use webhooks_e2e::{Certificate, Daemon, Run, sandbox};

use crate::cases::site::Status;
use crate::figure::Number;
use crate::load;
use crate::run::Counter;

/// Requests get a 204 at once, except under these paths.
pub const FAILING: &str = "/failing";
pub const SLOW: &str = "/slow";
pub const SILENT: &str = "/silent";
pub const CLOSING: &str = "/closing";

pub struct Nginx {
    daemon: Daemon,
    tls_port: u16,
    status: Status,
    dir: TempDir,
}

impl Nginx {
    pub fn start() -> Self {
        let (dir, tls_port, status_port) = (sandbox::scratch_dir(), free_port(), free_port());
        let identity = Certificate::Valid.issue(&["localhost"]);
        let configuration = include_str!("nginx.conf")
            .replace("TLS_PORT", &tls_port.to_string())
            .replace("STATUS_PORT", &status_port.to_string());
        for (name, text) in
            [("chain.pem", identity.chain_pem), ("key.pem", identity.key_pem), ("nginx.conf", configuration)]
        {
            sandbox::write_private(&dir.path().join(name), text);
        }
        let mut command = sandbox::unprivileged("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir.path());
        let daemon = Daemon::start(&mut command, status_port);
        Self { daemon, tls_port, status: Status::on(status_port), dir }
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://localhost:{}{path}", self.tls_port)
    }

    /// Posts a delivery's worth of bytes over as many connections as one endpoint gets.
    pub fn wrk_rate(&self, seconds: usize) -> f64 {
        let script = self.dir.path().join("post.lua");
        let body = "x".repeat(load::USUAL_BYTES);
        sandbox::write_private(&script, format!("wrk.method = 'POST'\nwrk.body = '{body}'\n"));
        let mut wrk = Command::new("wrk");
        let output = wrk.args(["-t1", "-c64", &format!("-d{seconds}"), "-s"]).arg(script).arg(self.url("/")).run();
        assert!(!output.contains("Non-2xx"), "{output}");
        let rate = load::number_after("Requests/sec:", &output);
        eprintln!("  wrk: {}/s", Number(rate));
        rate
    }
}

impl Counter for Nginx {
    fn arrivals(&self) -> usize {
        self.status.arrivals()
    }

    fn pid(&self) -> u32 {
        self.daemon.pid()
    }
}
