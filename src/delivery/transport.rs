//! HTTP over vetted, pooled connections.

mod connection;
mod dial;
pub mod dns;
mod failure;
pub mod handshake;
mod pool;
pub mod proxy;
pub mod trust;

pub use failure::Failure;

use super::destination::Destination;
use connection::Connection;
use dial::Dialer;
use http::{HeaderMap, HeaderName, StatusCode};
use parking_lot::Mutex;
use pool::Pool;
use std::sync::Arc;
use std::time::Instant;
use tokio::runtime::{Builder, Runtime};

pub struct Request<'a> {
    pub destination: &'a Destination,
    /// A function, because a request consumes its headers and a stale connection needs them again.
    pub headers: &'a (dyn Fn() -> HeaderMap + Sync),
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

/// It has no thread of its own, and runs on the one that waits for it.
pub fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_io().enable_time().build()
}

/// For a session's one request or lookup.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    Ok(runtime()?.block_on(work))
}

pub struct Client {
    dialer: Dialer,
    pool: Mutex<Pool>,
}

impl Client {
    pub fn new(tls: Arc<rustls::ClientConfig>, proxy: Option<proxy::Proxy>) -> Self {
        Self { dialer: Dialer { tls, proxy }, pool: Mutex::default() }
    }

    pub async fn post(&self, request: &Request<'_>) -> Result<Response, Failure> {
        let origin = &request.destination.origin;
        let mut pooled = std::iter::from_fn(|| self.pool.lock().take(origin));
        if let Some(connection) = pooled.find_map(Connection::if_still_good) {
            match self.post_on(connection, request).await {
                // The receiver closed the idle connection as we wrote, which is no fault of this delivery.
                Err((Failure::Broken(..), false)) => {}
                result => return result.map_err(|(failure, _)| failure),
            }
        }
        // Boxed, or every request would carry the state of a handshake.
        let wire = Box::pin(self.dialer.dial(origin, request.deadline)).await.inspect_err(|failure| {
            if matches!(failure, Failure::OutOfResources) {
                self.keep_idle(0);
            }
        })?;
        self.post_on(Connection::new(wire), request).await.map_err(|(failure, _)| failure)
    }

    /// Closes the connections that have been idle too long, and those beyond `limit`.
    pub fn keep_idle(&self, limit: usize) {
        let closed = self.pool.lock().trim(limit, Instant::now());
        drop(closed);
    }

    /// A failure comes with whether any of the response had arrived.
    async fn post_on(&self, mut connection: Connection, request: &Request<'_>) -> Result<Response, (Failure, bool)> {
        let response = connection.post(request).await.map_err(|failure| (failure, connection.heard_back))?;
        if connection.is_reusable {
            let surplus = self.pool.lock().put(&request.destination.origin, connection, Instant::now());
            drop(surplus);
        }
        Ok(response)
    }
}
