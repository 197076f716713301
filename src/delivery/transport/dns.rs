//! Name lookups: cached for as long as their records allow, shared while they run, and vetted.

mod system;

use super::failure::Failure;
use crate::delivery::address::{self, Nat64Prefixes};
use crate::delivery::destination::Origin;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use system::System;
use tokio::sync::OnceCell;
use tokio::time::timeout_at;
use url::Host;

const PATIENCE: Duration = Duration::from_secs(5);
const MAX_AGE: Duration = Duration::from_secs(5 * 60);
const MAX_NAMES: usize = 32 * 1024;

/// Never empty.
type Addresses = Arc<[IpAddr]>;

/// Its result comes with the time until which later callers may use it.
type Lookup = OnceCell<Result<(Addresses, Instant), Failure>>;

pub struct Resolver {
    nat64: Nat64Prefixes,
    system: Mutex<Option<Arc<System>>>,
    lookups: Mutex<HashMap<String, Arc<Lookup>>>,
}

impl Resolver {
    pub fn new(nat64: Nat64Prefixes) -> Self {
        Self { nat64, system: Mutex::default(), lookups: Mutex::default() }
    }

    /// The addresses that the origin may be reached at.
    pub async fn resolve_and_vet(&self, origin: &Origin, deadline: Instant) -> Result<Addresses, Failure> {
        let addresses = self.resolve(&host_to_ask_for(origin), deadline).await?;
        let is_allowed = origin.exempt || address::all_public(&addresses, &self.nat64);
        if is_allowed { Ok(addresses) } else { Err(Failure::PrivateAddress) }
    }

    pub async fn resolve(&self, host: &Host, deadline: Instant) -> Result<Addresses, Failure> {
        let name = match host {
            Host::Domain(name) => name,
            Host::Ipv4(address) => return Ok([(*address).into()].into()),
            Host::Ipv6(address) => return Ok([(*address).into()].into()),
        };
        let lookup = self.lookup(name);
        let asking = lookup.get_or_init(|| Box::pin(self.ask(name)));
        let answer = timeout_at(deadline.min(Instant::now() + PATIENCE).into(), asking).await;
        answer.map_err(|_| timed_out(name))?.clone().map(|(addresses, _)| addresses)
    }

    /// For a host that could not be reached: it may have moved, or part of its answer been lost.
    pub fn forget(&self, origin: &Origin) {
        if let Host::Domain(name) = host_to_ask_for(origin) {
            self.lookups.lock().remove(&name);
        }
    }

    pub fn forget_expired(&self) {
        let (mut lookups, now) = (self.lookups.lock(), Instant::now());
        let is_full = lookups.len() > MAX_NAMES;
        lookups.retain(|_, lookup| Arc::strong_count(lookup) > 1 || (!is_full && is_fresh(lookup, now)));
    }

    fn lookup(&self, name: &str) -> Arc<Lookup> {
        let mut lookups = self.lookups.lock();
        match lookups.get(name) {
            Some(lookup) if !lookup.initialized() || is_fresh(lookup, Instant::now()) => lookup.clone(),
            _ => lookups.entry(name.to_owned()).insert_entry(Arc::default()).get().clone(),
        }
    }

    async fn ask(&self, name: &str) -> Result<(Addresses, Instant), Failure> {
        let known = self.system.lock().clone().filter(|system| system.is_current());
        let system = match known {
            Some(system) => system,
            None => self.system.lock().insert(System::read()?.into()).clone(),
        };
        let (addresses, valid_until) = system.look_up(name).await?;
        Ok((addresses, valid_until.min(Instant::now() + MAX_AGE)))
    }
}

/// A final dot keeps a public name from the search domains. They are tried after any error, so a wildcard
/// record there would turn a passing failure into a private address, which ends the delivery.
fn host_to_ask_for(origin: &Origin) -> Host {
    match &origin.host {
        Host::Domain(name) if !origin.exempt && !name.ends_with('.') => Host::Domain(format!("{name}.")),
        host => host.clone(),
    }
}

fn is_fresh(lookup: &Lookup, now: Instant) -> bool {
    matches!(lookup.get(), Some(Ok((_, valid_until))) if now < *valid_until)
}

fn timed_out(name: &str) -> Failure {
    Failure::Unresolved(format!("the lookup of {} timed out", shown(name)))
}

fn shown(name: &str) -> String {
    format!("\"{}\"", name.trim_end_matches('.'))
}
