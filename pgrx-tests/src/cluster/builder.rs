//! How a cluster is set up before its first start.

use std::path::Path;
use std::sync::Arc;

use super::log::{LINE_PREFIX, ServerLog};
use super::{Address, Cluster};
use crate::{Installation, network, sandbox};

const ALWAYS: [(&str, &str); 3] =
    [("shared_preload_libraries", "webhooks"), ("listen_addresses", ""), ("log_line_prefix", LINE_PREFIX)];

/// A process crash loses nothing without fsync, and many small clusters run at once.
const LIGHTWEIGHT: [(&str, &str); 3] = [("fsync", "off"), ("shared_buffers", "32MB"), ("log_checkpoints", "off")];

#[derive(Default)]
pub struct ClusterBuilder {
    installation: Option<Installation>,
    settings: Vec<(String, String)>,
    environment: Vec<(String, String)>,
    durable: bool,
}

impl ClusterBuilder {
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    pub fn without_preload(self) -> Self {
        self.setting("shared_preload_libraries", "")
    }

    /// Keeps Postgres's own defaults, fsync among them, as a benchmark should.
    pub fn durable(mut self) -> Self {
        self.durable = true;
        self
    }

    /// Sets a variable in the server's environment.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn installation(mut self, installation: Installation) -> Self {
        self.installation = Some(installation);
        self
    }

    #[track_caller]
    pub fn start(self) -> Cluster {
        let cluster = self.create();
        cluster.start();
        cluster
    }

    /// Makes the cluster and leaves it stopped, as pg_upgrade wants it.
    pub fn create(mut self) -> Cluster {
        let lightweight = if self.durable { &[][..] } else { &LIGHTWEIGHT };
        let defaults = ALWAYS.iter().chain(lightweight);
        let defaults = defaults.map(|&(name, value)| (name.into(), value.into()));
        self.settings.splice(..0, defaults);
        self.fill(Installation::init_data_dir)
    }

    pub(super) fn fill(self, make_data_dir: impl FnOnce(&Installation, &Path)) -> Cluster {
        network::start_nameserver_if_isolated();
        let dir = sandbox::scratch_dir();
        let cluster = Cluster {
            installation: self.installation.unwrap_or_else(Installation::under_test),
            environment: self.environment,
            postmaster: Default::default(),
            address: Arc::new(Address {
                socket_dir: dir.path().to_owned(),
                log: ServerLog(dir.path().join("server.log")),
                incarnation: Default::default(),
            }),
            expected_in_log: Default::default(),
            dir,
        };
        make_data_dir(&cluster.installation, &cluster.data_dir());
        for (name, value) in &self.settings {
            cluster.configure(name, value);
        }
        cluster
    }
}
