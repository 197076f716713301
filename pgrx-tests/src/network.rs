//! Names and public-looking addresses inside the namespace that `scripts/isolate` makes.
//! The harness is the only nameserver there: a name that no `Host` claims does not exist.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, thread};

use parking_lot::Mutex;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, RCODE, ResourceRecord};

use crate::{Run, sandbox};

const PUBLIC_NETWORK: &str = "WEBHOOKS_PUBLIC_NETWORK";
const SETUP: &str = "WEBHOOKS_NETWORK_SETUP";

#[derive(Default)]
struct Entry {
    addresses: Vec<IpAddr>,
    lifetime_seconds: u32,
    queries: usize,
    /// While the name stalls, the queries that wait for an answer.
    stalled: Option<Vec<(Vec<u8>, SocketAddr)>>,
}

static ZONE: Mutex<BTreeMap<String, Entry>> = Mutex::new(BTreeMap::new());

static NAMESERVER: LazyLock<UdpSocket> = LazyLock::new(|| {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 53)).expect("the namespace's DNS port");
    thread::spawn(|| {
        let mut query = [0; 1500];
        while let Ok((length, client)) = NAMESERVER.recv_from(&mut query) {
            answer(&query[..length], client);
        }
    });
    socket
});

pub(crate) fn start_nameserver_if_isolated() {
    if env::var_os(PUBLIC_NETWORK).is_some() {
        LazyLock::force(&NAMESERVER);
    }
}

/// Runs the calling test again, in a namespace of its own. `setup` is a script for `scripts/isolate`.
pub fn alone(setup: &str, test: impl FnOnce()) {
    if env::var_os(SETUP).is_some() {
        return test();
    }
    let mut command = Command::new(sandbox::project_file("scripts/isolate"));
    command.env(SETUP, setup).arg(env::current_exe().expect("our own path"));
    let output = command.args(["--exact", thread::current().name().expect("a test's thread")]).run();
    assert!(output.contains(" 1 passed"), "{output}");
}

/// An unused address that passes for public and is on the namespace's `lo`.
pub fn public_address() -> Ipv4Addr {
    let network: Ipv4Addr = sandbox::variable(PUBLIC_NETWORK).parse().expect("an address");
    Ipv4Addr::from_bits(network.to_bits() + next_number())
}

/// An unused loopback address, so that each test can have a private port 443 of its own.
pub fn private_address() -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + next_number())
}

fn next_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A public-looking host name whose DNS answer the test controls.
#[derive(Clone, Debug)]
pub struct Host {
    pub name: String,
}

impl Host {
    /// A name of its own, which does not resolve until it is pointed somewhere.
    pub fn unique() -> Self {
        Self::named(&format!("host{}.example.com", next_number()))
    }

    /// Tests share one zone, so only one of them may use a given name.
    pub fn named(name: &str) -> Self {
        // Outside the namespace, the name would be looked up for real.
        sandbox::variable(PUBLIC_NETWORK);
        start_nameserver_if_isolated();
        let taken = ZONE.lock().insert(name.into(), Entry::default());
        assert!(taken.is_none(), "another test uses {name}");
        Self { name: name.into() }
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.name)
    }

    /// Sets the answer, and gives it to lookups that stall. No addresses means no such name.
    pub fn point_at(&self, addresses: &[IpAddr]) {
        let waiting = self.with_entry(|entry| {
            entry.addresses = addresses.to_vec();
            entry.stalled.take()
        });
        for (query, client) in waiting.into_iter().flatten() {
            answer(&query, client);
        }
    }

    /// Leaves lookups unanswered until the next `point_at`.
    pub fn stall(&self) {
        self.with_entry(|entry| entry.stalled = Some(Vec::new()));
    }

    /// For how long answers may be cached. At first, not at all.
    pub fn set_lifetime(&self, seconds: u32) {
        self.with_entry(|entry| entry.lifetime_seconds = seconds);
    }

    pub fn query_count(&self) -> usize {
        self.with_entry(|entry| entry.queries)
    }

    fn with_entry<T>(&self, action: impl FnOnce(&mut Entry) -> T) -> T {
        action(ZONE.lock().entry(self.name.clone()).or_default())
    }
}

fn answer(query: &[u8], client: SocketAddr) -> Option<()> {
    let packet = Packet::parse(query).ok()?;
    let question = packet.questions.first()?.clone();
    let (mut addresses, mut lifetime) = (Vec::new(), 0);
    if let Some(entry) = ZONE.lock().get_mut(&question.qname.to_string()) {
        (entry.queries, lifetime) = (entry.queries + 1, entry.lifetime_seconds);
        if let Some(waiting) = &mut entry.stalled {
            waiting.push((query.to_vec(), client));
            return None;
        }
        addresses.clone_from(&entry.addresses);
    }

    let mut reply = packet.into_reply();
    reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_AVAILABLE);
    if addresses.is_empty() {
        *reply.rcode_mut() = RCODE::NameError;
    }
    reply.answers = (addresses.into_iter())
        .map(|address| match address {
            IpAddr::V4(address) => RData::A(address.into()),
            IpAddr::V6(address) => RData::AAAA(address.into()),
        })
        .map(|data| ResourceRecord::new(question.qname.clone(), CLASS::IN, lifetime, data))
        .filter(|record| record.match_qtype(question.qtype))
        .collect();
    let sent = NAMESERVER.send_to(&reply.build_bytes_vec().ok()?, client);
    sent.ok().map(drop)
}
