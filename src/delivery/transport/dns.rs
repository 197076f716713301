//! Name lookups with a deadline. The system's resolver has none, so each runs on its own thread.

use super::failure::{Failure, is_shortage};
use crate::delivery::address;
use crate::delivery::destination::Origin;
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};
use url::Host;

pub const PATIENCE: Duration = Duration::from_secs(2);

type Answer = Result<Vec<IpAddr>, Failure>;

#[derive(Default)]
struct Lookup {
    answer: Mutex<Option<Answer>>,
    answered: Condvar,
}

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
    // Waiting for a thread could be for ever, since the senders may hold all that there are.
    let Some(lookup) = start(name) else { return ask_system(name) };
    let mut answer = lookup.answer.lock();
    lookup.answered.wait_while_until(&mut answer, |answer| answer.is_none(), deadline.min(Instant::now() + PATIENCE));
    answer.clone().unwrap_or_else(|| Err(Failure::Unresolved(format!("the lookup of \"{name}\" timed out"))))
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
        *shared.answer.lock() = Some(answer);
        shared.answered.notify_all();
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
