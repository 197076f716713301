//! Servers that others wrote, from the packages that `scripts/packages` lists. Each has a loopback
//! port and a directory of its own, which its configuration names as `PORT` and `DIR`.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::certificates::Identity;
use crate::process::free_port;
use crate::{Certificate, Daemon, sandbox};

pub struct Server {
    pub port: u16,
    daemon: Daemon,
    dir: TempDir,
}

/// A server before its start. Its certificate for `localhost` is `DIR/server.pem`, with the key.
pub struct Setup {
    pub port: u16,
    dir: TempDir,
}

impl Server {
    pub fn setup() -> Setup {
        Setup { port: free_port(), dir: sandbox::scratch_dir() }.identity(&Certificate::Valid.issue(&["localhost"]))
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://localhost:{}{path}", self.port)
    }

    pub fn pid(&self) -> u32 {
        self.daemon.pid()
    }

    /// All that it has written to `DIR/log`, where its output goes too.
    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).expect("a log")
    }
}

impl Setup {
    pub fn identity(self, identity: &Identity) -> Self {
        self.file("server.pem", &identity.in_one_file())
    }

    pub fn file(self, name: &str, text: &str) -> Self {
        sandbox::write_private(&self.dir.path().join(name), self.filled(text));
        self
    }

    /// `main` and `http` are further directives at those levels.
    pub fn nginx(self, main: &str, http: &str) -> Server {
        let paths =
            ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"].map(|kind| format!("{kind}_temp_path {kind};"));
        let configuration = format!(
            "{main} daemon off; master_process off; pid pid; events {{ worker_connections 30000; }}
             http {{ access_log off; ssl_certificate server.pem; ssl_certificate_key server.pem; {} {http} }}",
            paths.concat()
        );
        self.file("conf", &configuration).start("nginx -e stderr -p DIR -c conf")
    }

    /// With PHP, TLS, and `DIR` as its documents.
    pub fn apache(self, directives: &str) -> Server {
        let modules = files().join("usr/lib/apache2/modules");
        let mut names =
            fs::read_dir(&modules).expect("Apache's modules").map(|entry| entry.expect("a file").file_name());
        let php = names.find(|name| name.to_string_lossy().starts_with("libphp")).expect("PHP's module");
        let load = ["mpm_prefork", "authz_core", "ssl"].map(|name| format!("LoadModule {name}_module mod_{name}.so\n"));
        let configuration = format!(
            "ServerRoot {}\n{}LoadModule php_module {}
             Listen 127.0.0.1:PORT\nServerName localhost\nDefaultRuntimeDir DIR\nPidFile DIR/pid\nErrorLog DIR/log
             StartServers 2\nMinSpareServers 1\nDocumentRoot DIR\nSetHandler application/x-httpd-php
             SSLEngine on\nSSLCertificateFile DIR/server.pem\n{directives}\n",
            modules.display(),
            load.concat(),
            php.display(),
        );
        self.file("conf", &configuration).start("FILES/usr/sbin/apache2 -DFOREGROUND -f DIR/conf")
    }

    pub fn haproxy(self, frontend: &str) -> Server {
        let timeouts = "timeout client 1m\ntimeout connect 1m\ntimeout server 1m";
        self.file("conf", &format!("frontend in\nmode http\n{timeouts}\n{frontend}\n")).start("haproxy -q -f DIR/conf")
    }

    /// With its built-in rules, and over plain HTTP.
    pub fn varnish(self, backend_port: u16) -> Server {
        self.start(&format!(
            "FILES/usr/sbin/varnishd -F -n DIR/work -a 127.0.0.1:PORT -b 127.0.0.1:{backend_port} -j none -T none \
             -s malloc,1m -l 1m -p thread_pools=1 -p thread_pool_min=10"
        ))
    }

    pub fn squid(self, rules: &str) -> Server {
        let configuration = format!(
            "http_port 127.0.0.1:PORT\nvisible_hostname localhost\npid_filename none\ncache_log /dev/null
             access_log stdio:DIR/log\ncache deny all\nmime_table /dev/null\nicon_directory DIR\nerror_directory DIR
             unlinkd_program /bin/true\npinger_enable off\nnetdb_filename none\nshutdown_lifetime 0 seconds
             max_filedescriptors 1024\n{rules}\n"
        );
        let name = format!("test{}x{}", std::process::id(), self.port);
        self.file("conf", &configuration).start(&format!("FILES/usr/sbin/squid -N -d 0 -n {name} -f DIR/conf"))
    }

    fn start(self, command_line: &str) -> Server {
        let path = self.dir.path().join("log");
        sandbox::write_private(&path, "");
        let log = || File::options().append(true).open(&path).expect("our own file");
        let mut command = sandbox::unprivileged("setpriv");
        // Apache signals its whole group as it stops. Outside ours, it needs telling when we are interrupted.
        command.process_group(0).args(["--pdeathsig", "TERM"]).args(self.filled(command_line).split_whitespace());
        let daemon = Daemon::start_logging_to(command.stdout(log()).stderr(log()), self.port, &path);
        Server { port: self.port, daemon, dir: self.dir }
    }

    /// A PEM file can hold any letters, so it stays as it is.
    fn filled(&self, text: &str) -> String {
        if text.contains("-----BEGIN") {
            return text.into();
        }
        let [dir, files] = [self.dir.path(), &files()].map(|path| path.display().to_string());
        text.replace("PORT", &self.port.to_string()).replace("FILES", &files).replace("DIR", &dir)
    }
}

/// Where the packages are unpacked.
pub fn files() -> PathBuf {
    sandbox::root().join("bin/files")
}
