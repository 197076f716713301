//! TLS handshakes. Making a key and checking a certificate each cost as much as dozens of requests,
//! so handshakes take turns at their steps, and between two steps every open connection is served.

use super::wire::{Metered, metered};
use futures_util::{pending, poll};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, Semaphore};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use url::Host;

static TURN: Mutex<()> = Mutex::const_new(());
/// Only counts those in line, and does so also when one gives up.
static LINE: Semaphore = Semaphore::const_new(Semaphore::MAX_PERMITS);

/// How many handshakes wait for nothing but their turn.
pub fn waiting() -> usize {
    Semaphore::MAX_PERMITS - LINE.available_permits()
}

pub async fn shake(tls: Arc<ClientConfig>, host: &Host, socket: TcpStream) -> io::Result<TlsStream<Metered>> {
    let name = match host {
        Host::Domain(name) => ServerName::try_from(name.trim_end_matches('.').to_owned()).map_err(io::Error::other)?,
        Host::Ipv4(address) => (*address).into(),
        Host::Ipv6(address) => (*address).into(),
    };
    let mut handshake = pin!(async { TlsConnector::from(tls).connect(name, metered(socket)).await });
    loop {
        let turn = (LINE.try_acquire(), TURN.lock().await);
        tokio::task::yield_now().await;
        if let Poll::Ready(result) = poll!(&mut handshake) {
            return result;
        }
        drop(turn);
        // The socket wakes us when the receiver has answered.
        pending!();
    }
}
