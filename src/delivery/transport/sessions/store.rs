//! One origin's TLS sessions. Each ticket holds a copy of the receiver's certificates, so only an
//! origin that uses many gets to keep many.

use parking_lot::Mutex;
use rustls::NamedGroup;
use rustls::client::{ClientSessionStore, Tls12ClientSessionValue, Tls13ClientSessionValue};
use rustls::pki_types::ServerName;
use std::collections::VecDeque;

const USES_FOR_A_TICKET: usize = 4;
const MAX_TICKETS: usize = 16;

#[derive(Debug, Default)]
pub struct Store(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    key_exchange: Option<NamedGroup>,
    tls12: Option<Tls12ClientSessionValue>,
    /// Each serves once. The newest is at the front.
    tickets: VecDeque<Tls13ClientSessionValue>,
    uses: usize,
}

impl ClientSessionStore for Store {
    fn set_kx_hint(&self, _: ServerName<'static>, group: NamedGroup) {
        self.0.lock().key_exchange = Some(group);
    }

    fn kx_hint(&self, _: &ServerName) -> Option<NamedGroup> {
        self.0.lock().key_exchange
    }

    fn set_tls12_session(&self, _: ServerName<'static>, session: Tls12ClientSessionValue) {
        self.0.lock().tls12 = Some(session);
    }

    fn tls12_session(&self, _: &ServerName) -> Option<Tls12ClientSessionValue> {
        self.0.lock().tls12.clone()
    }

    fn remove_tls12_session(&self, _: &ServerName<'static>) {
        self.0.lock().tls12 = None;
    }

    fn insert_tls13_ticket(&self, _: ServerName<'static>, ticket: Tls13ClientSessionValue) {
        let state = &mut *self.0.lock();
        state.tickets.push_front(ticket);
        state.tickets.truncate(MAX_TICKETS.min(2 + state.uses / USES_FOR_A_TICKET));
    }

    fn take_tls13_ticket(&self, _: &ServerName<'static>) -> Option<Tls13ClientSessionValue> {
        let state = &mut *self.0.lock();
        state.uses += 1;
        state.tickets.pop_front()
    }
}
