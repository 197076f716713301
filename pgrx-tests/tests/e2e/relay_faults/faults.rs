//! The servers, the relays and the links between them, and what happens to each.

use nix::sys::signal::Signal;
use webhooks_e2e::cluster::POSTGRES;
use webhooks_e2e::process::{free_port, send_signal};
use webhooks_e2e::relay::{self, Relay};
use webhooks_e2e::{Cluster, Daemon, Fixture, sandbox, wait_for, wait_until};

use super::link::Link;
use crate::relay::managed_server;

#[derive(Clone, Copy, Debug)]
pub enum Route {
    Direct,
    Pooled,
}

pub struct Stage<'a> {
    relays: [Relay; 2],
    urls: [String; 2],
    _pgbouncer: Option<Daemon>,
    source_link: Link,
    hub_link: Link,
    pub writers_link: Link,
    standby: Cluster,
    pub primary: Cluster,
    hub: &'a Fixture,
}

impl<'a> Stage<'a> {
    pub const FAULTS: [fn(&mut Self); 8] = [
        Self::kill_relay,
        Self::stop_relay,
        Self::freeze_relay,
        Self::fail_over,
        |stage| stage.primary.crash_and_recover(),
        |stage| stage.hub.cluster.crash_and_recover(),
        |stage| stage.source_link.cut(),
        |stage| stage.hub_link.cut(),
    ];

    pub fn new(hub: &'a Fixture, route: Route) -> Self {
        let primary =
            managed_server().setting("wal_retrieve_retry_interval", "100ms").setting("wal_keep_size", "256MB").start();
        relay::install_outbox(&primary, POSTGRES);
        relay::admit(&hub.db, "shop");
        let standby = primary.standby();
        for server in [&standby, &primary] {
            server.set("synchronous_standby_names", "*");
        }
        let [source_link, hub_link, writers_link] = [&primary, &hub.cluster, &primary].map(Link::to);
        let url = |port, database| format!("postgres://relay@127.0.0.1:{port}/{database}");
        let (urls, _pgbouncer) = match route {
            Route::Direct => ([&source_link, &hub_link].map(|link| url(link.port, POSTGRES)), None),
            Route::Pooled => {
                let port = free_port();
                (
                    ["source", "hub"].map(|name| url(port, name)),
                    Some(pgbouncer(&hub.cluster, port, &source_link, &hub_link)),
                )
            }
        };
        let relays = [(); 2].map(|()| start_relay(&urls));
        Self { relays, urls, _pgbouncer, source_link, hub_link, writers_link, standby, primary, hub }
    }

    fn holder(&self) -> usize {
        wait_for("a relay with the lease", || self.relays.iter().position(|relay| relay.holds_lease(&self.hub.db)))
    }

    fn replace_holder(&mut self) -> Relay {
        let holder = self.holder();
        std::mem::replace(&mut self.relays[holder], start_relay(&self.urls))
    }

    fn kill_relay(&mut self) {
        drop(self.replace_holder());
    }

    fn stop_relay(&mut self) {
        self.replace_holder().stop();
    }

    /// It wakes up with a batch in hand and a lease that it has lost.
    fn freeze_relay(&mut self) {
        let holder = self.holder();
        send_signal(self.relays[holder].pid(), Signal::SIGSTOP);
        wait_until("the other takes over", || self.relays[1 - holder].holds_lease(&self.hub.db));
        send_signal(self.relays[holder].pid(), Signal::SIGCONT);
    }

    fn fail_over(&mut self) {
        self.primary.crash();
        self.standby.promote();
        self.source_link.move_to(&self.standby);
        self.writers_link.move_to(&self.standby);
        let next_standby = self.standby.standby();
        self.primary = std::mem::replace(&mut self.standby, next_standby);
    }
}

fn start_relay([source_url, hub_url]: &[String; 2]) -> Relay {
    Relay::start("shop", source_url, hub_url)
}

/// In transaction mode, and with nothing left in a session from one transaction to the next.
fn pgbouncer(home: &Cluster, port: u16, source: &Link, hub: &Link) -> Daemon {
    let users = home.write_file("users.txt", "\"relay\" \"\"\n");
    let config = format!(
        "[databases]\nsource = host=127.0.0.1 port={} dbname=postgres\nhub = host=127.0.0.1 port={} dbname=postgres\n\
         [pgbouncer]\npool_mode = transaction\nserver_reset_query_always = 1\nserver_login_retry = 0\n\
         listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {users}\n",
        source.port, hub.port
    );
    Daemon::start(sandbox::unprivileged("pgbouncer").args(["--quiet", &home.write_file("pgbouncer.ini", config)]), port)
}
