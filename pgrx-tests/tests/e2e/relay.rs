//! Events that a database without the extension emits, and `pg-webhooks relay` brings to the hub.

mod events;
mod handover;
mod identity;
mod rights;
mod targeted;

use std::env;

use webhooks_e2e::cluster::POSTGRES;
use webhooks_e2e::relay::{self, Relay};
use webhooks_e2e::{Cluster, ClusterBuilder, Db, Fixture, Installation};

/// A hub with the endpoint `crm`, and its source `shop` on another server.
struct Pair {
    app: Db,
    owner: Db,
    source: Cluster,
    hub: Fixture,
}

/// A server with no extension, and of the newest major in the runs that stage it.
pub fn managed_server() -> ClusterBuilder {
    let is_staged = env::var_os("WEBHOOKS_UPGRADE_PG_BIN").is_some();
    let installation = if is_staged { Installation::upgrade_target() } else { Installation::under_test() };
    Cluster::builder().without_preload().installation(installation)
}

impl Pair {
    fn new() -> Self {
        Self::on(managed_server())
    }

    fn on(server: ClusterBuilder) -> Self {
        let (source, hub) = (server.start(), Fixture::with_endpoint("crm"));
        relay::install_outbox(&source, POSTGRES);
        relay::admit(&hub.db, "shop");
        Self { app: source.connect_as(POSTGRES, "app"), owner: source.connect_as(POSTGRES, "owner"), source, hub }
    }

    fn relay(&self) -> Relay {
        self.relay_from(&self.source, POSTGRES)
    }

    fn relay_from(&self, cluster: &Cluster, database: &str) -> Relay {
        Relay::start("shop", &relay::url(cluster, database), &relay::url(&self.hub.cluster, POSTGRES))
    }

    #[track_caller]
    fn wait_until_relayed(&self) {
        self.owner.wait_for("SELECT count(*) FROM webhooks_outbox.event", "0");
    }

    /// The ids of the hub's events, in the order in which they entered it.
    fn entered(&self) -> Vec<String> {
        self.hub.db.lines("SELECT id FROM webhooks.events ORDER BY created_at")
    }

    #[track_caller]
    fn wait_for_state(&self, state: &str) {
        self.hub.db.wait_for("SELECT state FROM webhooks.sources", state);
    }
}
