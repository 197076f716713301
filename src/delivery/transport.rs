//! HTTP over vetted, pooled connections: ureq speaks the protocol on sockets that we dial.

mod connection;
mod dial;
pub mod dns;
mod failure;
mod pool;
pub mod proxy;
mod socket;
pub mod trust;

pub use failure::Failure;

use super::destination::Destination;
use connection::Connection;
use dial::Dialer;
use parking_lot::Mutex;
use pool::Pool;
use std::sync::Arc;
use std::time::Instant;
use ureq::http::{HeaderMap, HeaderName, StatusCode};

pub struct Request<'a> {
    pub destination: &'a Destination,
    /// A function, because ureq consumes the headers and a stale connection needs them again.
    pub headers: &'a dyn Fn() -> HeaderMap,
    pub body: &'a [u8],
    pub deadline: Instant,
    pub body_bytes_wanted: usize,
}

pub struct Response {
    pub status: StatusCode,
    headers: HeaderMap,
    /// The start of the body.
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }
}

pub struct Client {
    dialer: Dialer,
    pool: Mutex<Pool<Connection>>,
}

impl Client {
    pub fn new(tls: Arc<rustls::ClientConfig>, proxy: Option<proxy::Proxy>) -> Self {
        Self { dialer: Dialer { tls, proxy }, pool: Mutex::default() }
    }

    pub fn post(&self, request: &Request) -> Result<Response, Failure> {
        let origin = &request.destination.origin;
        let pooled = self.pool.lock().take(origin);
        if let Some(connection) = pooled {
            match self.post_on(connection, request) {
                // The receiver had closed the idle connection, which is no fault of this delivery.
                Err((Failure::Broken(..), false)) => {}
                result => return result.map_err(|(failure, _)| failure),
            }
        }
        let stream = self.dialer.dial(origin, request.deadline).inspect_err(|failure| {
            if matches!(failure, Failure::OutOfResources) {
                self.keep_idle(0);
            }
        })?;
        self.post_on(Connection::new(stream), request).map_err(|(failure, _)| failure)
    }

    /// Closes the connections that have been idle too long, and those beyond `limit`.
    pub fn keep_idle(&self, limit: usize) {
        let closed = self.pool.lock().trim(limit, Instant::now());
        drop(closed);
    }

    /// A failure comes with whether any of the response had arrived.
    fn post_on(&self, connection: Connection, request: &Request) -> Result<Response, (Failure, bool)> {
        let response = connection.post(request).map_err(|failure| (failure, connection.heard_back()))?;
        let now = Instant::now();
        if connection.is_reusable(now) {
            let surplus = self.pool.lock().put(&request.destination.origin, connection, now);
            drop(surplus);
        }
        Ok(response)
    }
}
