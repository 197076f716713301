//! `pg-webhooks relay`. `docs/getting-started/managed-postgres.md` is its manual.
//!
//! It keeps nothing that matters: after any trouble it drops both connections and starts over from the hub's record.

mod batch;
mod call;
mod hub;
mod outbox;
mod pump;

use crate::connection::Target;
use crate::stop::Stop;
use anyhow::{Context, Result};
use hub::{Claim, Hub, Lease};
use outbox::Outbox;
use pump::Pump;
use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};
use tokio_postgres::config::TargetSessionAttrs;
use tracing::{info, warn};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// The name that webhooks.define_source() was given
    #[arg(long, env = "WEBHOOKS_SOURCE")]
    source: String,
    /// The application's database, as a postgres:// URL
    #[arg(long, env = "WEBHOOKS_SOURCE_URL", hide_env_values = true)]
    source_url: String,
    /// The hub, which has the extension, as a postgres:// URL
    #[arg(long, env = "WEBHOOKS_DATABASE_URL", hide_env_values = true)]
    database_url: String,
    /// Seconds until another relay may take over from this one, should it die
    #[arg(long, env = "WEBHOOKS_LEASE", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=60))]
    lease: u64,
}

struct Relay {
    source: Target,
    hub: Target,
    lease: Lease,
    /// The last line that was logged, so that a lasting state is logged once.
    status: String,
}

pub async fn run(options: Options, stop: Stop) -> Result<()> {
    let mut relay = Relay {
        source: primary(&options.source_url).context("--source-url")?,
        hub: primary(&options.database_url).context("--database-url")?,
        lease: Lease { source: options.source, relay: own_name(), length: Duration::from_secs(options.lease) },
        status: String::new(),
    };
    info!("relay {} moves events from {} to {}", relay.lease.relay, relay.source, relay.hub);
    // A crash at any point loses nothing, so neither does stopping at any point.
    stop.run_until_cancelled(relay.keep_relaying()).await;
    let release = async { Hub::connect(&relay.hub, &relay.lease).await?.release().await };
    if !matches!(timeout(RELEASE_PATIENCE, release).await, Ok(Ok(()))) {
        info!("could not give up the lease, so it will run out");
    }
    Ok(())
}

impl Relay {
    async fn keep_relaying(&mut self) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let started = Instant::now();
            let Err(error) = self.relay_until_trouble().await;
            let trouble = format!("{error:#}");
            if trouble != self.status {
                warn!("{trouble}; trying again until it works");
                self.status = trouble;
            }
            pause = if started.elapsed() > LONGEST_PAUSE { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }

    async fn relay_until_trouble(&mut self) -> Result<Infallible> {
        let hub = Hub::connect(&self.hub, &self.lease).await?;
        let outbox = Outbox::connect(&self.source).await?;
        let mut say = |status: &str| {
            if status != self.status {
                info!("{status}");
                self.status = status.into();
            }
        };
        loop {
            // Only a relay that reaches the source asks for the lease.
            let description = outbox.describe().await?;
            match hub.claim(&description.identity).await? {
                Claim::Taken => say("standing by, since another relay holds the lease"),
                Claim::Changed => say("waiting, since the hub knows another database as this source: \
                    if this one replaces it, run webhooks.accept_source() there"),
                Claim::Claimed(record) => {
                    let Some(progress) = outbox.attach(&record).await? else {
                        say("the source has gone back in time, as after a recovery from a backup");
                        continue;
                    };
                    outbox.clear(&progress, &record.last_batch).await?;
                    let mut pump =
                        Pump::new(&outbox, &hub, description, record.step, progress, self.lease.renewal_interval());
                    loop {
                        pump.turn().await?;
                        say("relaying");
                    }
                }
            }
            sleep(self.lease.renewal_interval().min(LONGEST_PAUSE)).await;
        }
    }
}

/// Of several hosts, only the one that takes writes is of any use.
fn primary(url: &str) -> Result<Target> {
    let mut target = Target::parse(url)?;
    target.config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    Ok(target)
}

/// Tells an operator where it runs. The random part keeps apart containers that share a host name and a process id.
fn own_name() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    format!("{}:{}:{:016x}", host.trim(), std::process::id(), RandomState::new().hash_one(()))
}
