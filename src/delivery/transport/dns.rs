//! Name lookups with a deadline. The system's resolver has none, so each runs on its own thread.

use super::failure::{Failure, is_shortage};
use crate::delivery::address;
use crate::delivery::destination::Origin;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, SemaphorePermit, SetOnce};
use tokio::time::timeout_at;
use url::Host;

pub const PATIENCE: Duration = Duration::from_secs(2);

type Answer = Result<Vec<IpAddr>, Failure>;

type Lookup = SetOnce<Answer>;

/// Callers share a running lookup, so a stalled name holds one thread however often it is asked for.
static RUNNING: Mutex<BTreeMap<String, Arc<Lookup>>> = Mutex::new(BTreeMap::new());

/// A stalled lookup outlives its request, and the server needs processes more than we need threads.
static THREADS: Semaphore = Semaphore::const_new(1024);

/// The addresses that the origin may be reached at.
pub async fn resolve_and_vet(origin: &Origin, deadline: Instant) -> Answer {
    let addresses = resolve(&origin.host, deadline).await?;
    if origin.exempt || address::all_public(&addresses) { Ok(addresses) } else { Err(Failure::PrivateAddress) }
}

pub async fn resolve(host: &Host, deadline: Instant) -> Answer {
    let name = match host {
        Host::Domain(name) => name,
        Host::Ipv4(address) => return Ok(vec![(*address).into()]),
        Host::Ipv6(address) => return Ok(vec![(*address).into()]),
    };
    let answer = async {
        match start(name, THREADS.acquire().await.expect("it is never closed")) {
            Some(lookup) => lookup.wait().await.clone(),
            // With no thread to be had, holding up the other requests is better than sending nothing.
            None => ask_system(name),
        }
    };
    let answer = timeout_at(deadline.min(Instant::now() + PATIENCE).into(), answer).await;
    answer.unwrap_or_else(|_| Err(Failure::Unresolved(format!("the lookup of \"{name}\" timed out"))))
}

fn start(name: &str, permit: SemaphorePermit<'static>) -> Option<Arc<Lookup>> {
    let mut running = RUNNING.lock();
    if let Some(lookup) = running.get(name) {
        return Some(lookup.clone());
    }
    let lookup = Arc::<Lookup>::default();
    let (shared, owned_name) = (lookup.clone(), name.to_owned());
    let thread = std::thread::Builder::new().name("webhooks dns".into()).spawn(move || {
        let answer = ask_system(&owned_name);
        RUNNING.lock().remove(&owned_name);
        shared.set(answer).expect("only this thread answers");
        drop(permit);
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
