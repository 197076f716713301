//! TLS sessions to resume. A resumed handshake checks no certificate, so each origin's sessions
//! end when the first of its certificates does.

mod store;

use super::pem;
use crate::delivery::destination::Origin;
use parking_lot::Mutex;
use rustls::HandshakeKind;
use rustls::client::ClientConnection;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use store::Store;

const MAX_AGE: Duration = Duration::from_secs(10 * 60);
const MAX_ORIGINS: usize = 4096;
/// Each ticket holds a copy of the chain.
const MAX_CHAIN_BYTES: usize = 12 * 1024;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Origin, Entry>>);

struct Entry {
    store: Arc<Store>,
    valid_until: SystemTime,
    last_use: Instant,
}

impl Sessions {
    pub fn of(&self, origin: &Origin) -> Arc<Store> {
        let (mut entries, now, last_use) = (self.0.lock(), SystemTime::now(), Instant::now());
        if let Some(entry) = entries.get_mut(origin).filter(|entry| now < entry.valid_until) {
            entry.last_use = last_use;
            return entry.store.clone();
        }
        if entries.len() >= MAX_ORIGINS {
            let mut uses: Vec<_> = entries.values().map(|entry| entry.last_use).collect();
            let (_, &mut oldest_kept, _) = uses.select_nth_unstable(MAX_ORIGINS / 8);
            entries.retain(|_, entry| entry.last_use > oldest_kept);
        }
        let store = Arc::new(Store::new());
        entries.insert(origin.clone(), Entry { store: store.clone(), valid_until: now + MAX_AGE, last_use });
        store
    }

    /// Takes the outcome of a handshake. After a failed one the next starts afresh.
    pub fn note(&self, origin: &Origin, session: Option<&ClientConnection>) {
        if session.is_some_and(|session| session.handshake_kind() == Some(HandshakeKind::Resumed)) {
            return;
        }
        let end = session.and_then(first_expiry).unwrap_or(SystemTime::UNIX_EPOCH);
        if let Some(entry) = self.0.lock().get_mut(origin) {
            entry.valid_until = entry.valid_until.min(end);
        }
    }

    pub fn forget_expired(&self) {
        let now = SystemTime::now();
        self.0.lock().retain(|_, entry| now < entry.valid_until);
    }
}

/// Receivers also send certificates that have long expired and that no path uses.
fn first_expiry(session: &ClientConnection) -> Option<SystemTime> {
    let chain = session.peer_certificates()?;
    if chain.iter().map(|certificate| certificate.len()).sum::<usize>() > MAX_CHAIN_BYTES {
        return None;
    }
    let ends: Option<Vec<_>> = chain.iter().map(pem::expiry).collect();
    let before_the_handshake = SystemTime::now() - MAX_AGE;
    ends?.into_iter().filter(|end| *end > before_the_handshake).min()
}
