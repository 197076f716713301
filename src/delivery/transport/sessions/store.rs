//! One origin's TLS sessions. Each ticket holds a copy of the receiver's certificates, so only an
//! origin that uses many gets to keep many.

use parking_lot::Mutex;
use rustls::NamedGroup;
use rustls::client::{ClientSessionStore, Tls12ClientSessionValue, Tls13ClientSessionValue};
use rustls::pki_types::ServerName;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout_at;

const USES_FOR_A_TICKET: usize = 4;
const MAX_TICKETS: usize = 16;
/// A handshake brings a ticket or two, so these few wait for two handshakes at most.
const MAX_WAITING: usize = 4;
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Store {
    state: Mutex<State>,
    arrivals: Notify,
    line: Semaphore,
}

#[derive(Debug, Default)]
struct State {
    key_exchange: Option<NamedGroup>,
    tls12: Option<Tls12ClientSessionValue>,
    /// Each serves once. The newest is at the front.
    tickets: VecDeque<Tls13ClientSessionValue>,
    uses: usize,
    last_use: Option<Instant>,
    /// Unknown until one has come, or has been waited for in vain.
    gives_tickets: Option<bool>,
}

/// The store as one connection sees it, with the ticket that is set aside for it.
#[derive(Debug)]
pub struct Claim {
    store: Arc<Store>,
    ticket: Mutex<Option<Tls13ClientSessionValue>>,
}

impl Store {
    pub fn new() -> Self {
        Self { state: Mutex::default(), arrivals: Notify::new(), line: Semaphore::new(MAX_WAITING) }
    }

    /// A full handshake costs both sides several times a resumed one. So if another is under way,
    /// this one waits a little for the ticket that it will bring.
    pub async fn claim(self: Arc<Self>, deadline: Instant) -> Claim {
        let now = Instant::now();
        let until = now + PATIENCE.min(deadline.saturating_duration_since(now) / 8);
        let mut place = self.line.try_acquire().ok();
        let ticket = loop {
            let arrival = self.arrivals.notified();
            {
                let mut state = self.state.lock();
                if place.is_none() || !state.expects_ticket() {
                    (state.uses, state.last_use) = (state.uses + 1, Some(Instant::now()));
                    break state.tickets.pop_front();
                }
            }
            if timeout_at(until.into(), arrival).await.is_err() {
                self.state.lock().gives_tickets.get_or_insert(false);
                place = None;
            }
        };
        drop(place);
        Claim { store: self, ticket: Mutex::new(ticket) }
    }
}

impl State {
    fn expects_ticket(&self) -> bool {
        let is_under_way = self.last_use.is_some_and(|at| at.elapsed() < PATIENCE);
        self.tickets.is_empty() && self.tls12.is_none() && self.gives_tickets != Some(false) && is_under_way
    }
}

impl ClientSessionStore for Claim {
    fn set_kx_hint(&self, _: ServerName<'static>, group: NamedGroup) {
        self.store.state.lock().key_exchange = Some(group);
    }

    fn kx_hint(&self, _: &ServerName) -> Option<NamedGroup> {
        self.store.state.lock().key_exchange
    }

    fn set_tls12_session(&self, _: ServerName<'static>, session: Tls12ClientSessionValue) {
        self.store.state.lock().tls12 = Some(session);
        self.store.arrivals.notify_waiters();
    }

    fn tls12_session(&self, _: &ServerName) -> Option<Tls12ClientSessionValue> {
        self.store.state.lock().tls12.clone()
    }

    fn remove_tls12_session(&self, _: &ServerName<'static>) {
        self.store.state.lock().tls12 = None;
    }

    fn insert_tls13_ticket(&self, _: ServerName<'static>, ticket: Tls13ClientSessionValue) {
        let state = &mut *self.store.state.lock();
        state.gives_tickets = Some(true);
        state.tickets.push_front(ticket);
        state.tickets.truncate(MAX_TICKETS.min(2 + state.uses / USES_FOR_A_TICKET));
        self.store.arrivals.notify_waiters();
    }

    fn take_tls13_ticket(&self, _: &ServerName<'static>) -> Option<Tls13ClientSessionValue> {
        self.ticket.lock().take()
    }
}
