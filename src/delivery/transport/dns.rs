//! Name lookups with a deadline. The system's resolver has none, so each runs on its own thread.

use super::failure::{Failure, is_shortage};
use crate::delivery::address;
use crate::delivery::destination::Origin;
use crate::fibers;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use url::Host;

pub const PATIENCE: Duration = Duration::from_secs(2);
const LEAST_PAUSE: Duration = Duration::from_micros(500);

type Answer = Result<Vec<IpAddr>, Failure>;

type Lookup = OnceLock<Answer>;

/// Callers share a running lookup, so a stalled name holds one thread however often it is asked for.
static RUNNING: Mutex<BTreeMap<String, Arc<Lookup>>> = Mutex::new(BTreeMap::new());

/// The addresses that the origin may be reached at.
pub fn resolve_and_vet(origin: &Origin, deadline: Instant) -> Answer {
    let addresses = resolve(&origin.host, deadline)?;
    if origin.exempt || address::all_public(&addresses) { Ok(addresses) } else { Err(Failure::PrivateAddress) }
}

pub fn resolve(host: &Host, deadline: Instant) -> Answer {
    let name = match host {
        Host::Domain(name) => name,
        Host::Ipv4(address) => return Ok(vec![(*address).into()]),
        Host::Ipv6(address) => return Ok(vec![(*address).into()]),
    };
    // With no thread to be had, holding up the other requests is better than sending nothing.
    let Some(lookup) = start(name) else { return ask_system(name) };
    let started = Instant::now();
    let deadline = deadline.min(started + PATIENCE);
    while lookup.get().is_none() && Instant::now() < deadline {
        fibers::pause_until(deadline.min(Instant::now() + started.elapsed() / 4 + LEAST_PAUSE));
    }
    lookup.get().cloned().unwrap_or_else(|| Err(Failure::Unresolved(format!("the lookup of \"{name}\" timed out"))))
}

fn start(name: &str) -> Option<Arc<Lookup>> {
    let mut running = RUNNING.lock();
    if let Some(lookup) = running.get(name) {
        return Some(lookup.clone());
    }
    let lookup = Arc::<Lookup>::default();
    let (shared, owned_name) = (lookup.clone(), name.to_owned());
    let thread = std::thread::Builder::new().name("webhooks dns".into()).spawn(move || {
        let answer = ask_system(&owned_name);
        RUNNING.lock().remove(&owned_name);
        shared.get_or_init(|| answer);
    });
    thread.ok()?;
    running.insert(name.to_owned(), lookup.clone());
    Some(lookup)
}

fn ask_system(name: &str) -> Answer {
    match (name, 0).to_socket_addrs() {
        Ok(addresses) => Ok(addresses.map(|address| address.ip()).collect()),
        // With no descriptor for its files, the resolver reports an unknown name and leaves errno set.
        Err(error) if is_shortage(&error) || is_shortage(&std::io::Error::last_os_error()) => {
            Err(Failure::OutOfResources)
        }
        Err(error) => Err(Failure::Unresolved(format!("could not resolve \"{name}\": {error}"))),
    }
}
