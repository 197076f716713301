//! HTTP over vetted, pooled connections.

mod connection;
pub mod credentials;
mod dial;
pub mod dns;
mod failure;
pub mod handshake;
mod head;
pub mod oauth2;
mod p521;
pub mod pem;
mod pool;
pub mod proxy;
mod race;
mod sessions;
mod tls_errors;
pub mod trust;
mod wire;

pub use failure::Failure;
pub use tls_errors::ASK_IN_HANDSHAKE;

use super::destination::Destination;
use connection::Connection;
use dial::Dialer;
use dns::Resolver;
use http::{HeaderMap, HeaderName, StatusCode};
use parking_lot::Mutex;
use pool::Pool;
use rustls::ClientConfig;
use std::sync::Arc;
use std::time::Instant;
use tokio::runtime::{Builder, Runtime};
use trust::Trust;

pub struct Request<'a> {
    pub destination: &'a Destination,
    /// An endpoint's own TLS settings, in place of the client's.
    pub tls: Option<&'a ClientConfig>,
    /// Whole lines, all but `Host` and `Content-Length`.
    pub headers: &'a str,
    pub body: &'a [u8],
    pub deadline: Instant,
    pub body_bytes_wanted: usize,
    /// Whether the response's body is worth waiting for until the deadline.
    pub needs_body: bool,
    pub needs_new_connection: bool,
}

pub struct Response {
    pub status: StatusCode,
    headers: HeaderMap,
    /// The start of the body.
    pub body: Vec<u8>,
    /// A 408 that closes a reused connection, which may have been sent before the request arrived.
    pub may_be_stale: bool,
}

impl Response {
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }
}

pub fn add_header(lines: &mut String, name: &str, value: &[&str]) {
    lines.extend([name, ": "].iter().chain(value).chain(&["\r\n"]).copied());
}

/// It has no thread of its own, and runs on the one that waits for it.
pub fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_io().enable_time().build()
}

/// For a session's one request or lookup.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    Ok(runtime()?.block_on(work))
}

pub struct Client {
    pub trust: Arc<Trust>,
    dialer: Dialer,
    pool: Mutex<Pool>,
}

impl Client {
    pub fn new(trust: Arc<Trust>, resolver: Resolver, proxy: Option<proxy::Proxy>) -> Self {
        let dialer = Dialer { tls: trust.config(None, None), resolver, proxy, sessions: Default::default() };
        Self { trust, dialer, pool: Mutex::default() }
    }

    /// Writes the request at most once.
    pub async fn post(&self, request: &Request<'_>) -> Result<Response, Failure> {
        let origin = &request.destination.origin;
        let mut pooled = std::iter::from_fn(|| self.pool.lock().take(origin));
        let reused = if request.needs_new_connection { None } else { pooled.find_map(Connection::if_still_good) };
        let mut connection = match reused {
            Some(connection) => connection,
            // Boxed, or every request would carry the state of a handshake.
            None => Box::pin(self.connect(request)).await?,
        };
        let result = connection.post(request).await;
        if connection.is_reusable {
            let surplus = self.pool.lock().put(origin, connection, Instant::now());
            surplus.into_iter().for_each(Connection::retire);
        } else if result.is_ok() {
            connection.retire();
        } else if matches!(result, Err(Failure::StaleConnection)) && connection.closed_right_after_one_answer {
            self.pool.lock().bypass(origin, Instant::now());
        }
        result
    }

    /// Closes the connections that have been idle too long, and those beyond `limit`.
    pub fn keep_idle(&self, limit: usize) {
        let closed = self.pool.lock().trim(limit, Instant::now());
        // With no room at all, descriptors are short or the process is ending.
        closed.into_iter().for_each(if limit == 0 { drop } else { Connection::retire });
    }

    /// Drops what has expired, and looks again for what was missing.
    pub fn refresh(&self) {
        self.dialer.resolver.forget_expired();
        self.dialer.sessions.forget_expired();
        self.trust.load_system_if_missing();
    }

    async fn connect(&self, request: &Request<'_>) -> Result<Connection, Failure> {
        let wire = self.dialer.dial(&request.destination.origin, request.tls, request.deadline).await;
        if matches!(wire, Err(Failure::OutOfResources)) {
            self.keep_idle(0);
        }
        wire.map(Connection::new)
    }
}
