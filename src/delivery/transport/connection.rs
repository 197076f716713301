//! One open connection, wrapped in a ureq agent of its own.

use super::dial::Stream;
use super::failure::{Failure, Phase};
use super::socket::Deadline;
use super::{Request, Response};
use parking_lot::Mutex;
use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use ureq::config::Config;
use ureq::http::{self, Method, Uri};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport};

/// Connections are replaced this often, so that a change in DNS is followed and vetted.
const MAX_AGE: Duration = Duration::from_secs(60);
/// The status decides the outcome, so a slow or long body is worth only this much.
const BODY_PATIENCE: Duration = Duration::from_secs(1);
const MAX_DRAINED: u64 = 64 * 1024;
const MAX_RESPONSE_HEAD: usize = 32 * 1024;
/// One TLS record, which is also more than the longest header line.
const WRITE_SIZE: usize = 16 * 1024;

pub struct Connection {
    agent: ureq::Agent,
    deadline: Deadline,
    /// Shared with the link, which ureq drops when it closes the connection.
    heard_back: Arc<AtomicBool>,
    opened: Instant,
}

impl Connection {
    pub fn new(stream: Stream) -> Self {
        let config = Config::builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .max_response_header_size(MAX_RESPONSE_HEAD - 1)
            .max_idle_age(MAX_AGE)
            .build();
        let (deadline, heard_back) = (stream.deadline.clone(), Arc::<AtomicBool>::default());
        let link = Link {
            stream,
            buffers: LazyBuffers::new(MAX_RESPONSE_HEAD, WRITE_SIZE),
            unsent: Vec::new(),
            write_failed: false,
            heard_back: heard_back.clone(),
        };
        let agent = ureq::Agent::with_parts(config, Dialed(Mutex::new(Some(link))), AlreadyResolved);
        Self { agent, deadline, heard_back, opened: Instant::now() }
    }

    pub fn post(&self, request: &Request) -> Result<Response, Failure> {
        *self.deadline.lock() = request.deadline;
        self.heard_back.store(false, Relaxed);
        let mut outgoing = http::Request::new(request.body);
        *outgoing.method_mut() = Method::POST;
        *outgoing.uri_mut() = request.destination.uri.clone();
        *outgoing.headers_mut() = (request.headers)();
        let (head, body) = self.agent.run(outgoing).map_err(describe)?.into_parts();
        let body = if head.status == http::StatusCode::NO_CONTENT { Vec::new() } else { self.start_of(body, request) };
        Ok(Response { status: head.status, headers: head.headers, body })
    }

    pub fn heard_back(&self) -> bool {
        self.heard_back.load(Relaxed)
    }

    pub fn is_reusable(&self, now: Instant) -> bool {
        Arc::strong_count(&self.heard_back) > 1 && now.duration_since(self.opened) < MAX_AGE
    }

    fn start_of(&self, body: ureq::Body, request: &Request) -> Vec<u8> {
        *self.deadline.lock() = request.deadline.min(Instant::now() + BODY_PATIENCE);
        let mut reader = body.into_reader();
        let mut start = Vec::new();
        // Reading to the end keeps the connection. If that fails, ureq closes it, and that is all.
        let _ = (reader.by_ref().take(request.body_bytes_wanted as u64).read_to_end(&mut start))
            .and_then(|_| io::copy(&mut reader.take(MAX_DRAINED), &mut io::sink()));
        start
    }
}

fn describe(error: ureq::Error) -> Failure {
    match error {
        ureq::Error::Io(error) => Phase::Response.failure(&error),
        other => Failure::Broken(Phase::Response, format!("it is not valid HTTP/1.1 ({other})")),
    }
}

struct Link {
    stream: Stream,
    buffers: LazyBuffers,
    /// Held back so that a small request leaves in one TLS record and one system call.
    unsent: Vec<u8>,
    write_failed: bool,
    heard_back: Arc<AtomicBool>,
}

impl Link {
    fn flush(&mut self) -> io::Result<()> {
        if !self.unsent.is_empty() && !self.write_failed {
            match self.stream.wire.write_all(&self.unsent).and_then(|()| self.stream.wire.flush()) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
                // A receiver may answer and hang up before the body ends, so go on to read.
                result => self.write_failed = result.is_err(),
            }
        }
        self.unsent.clear();
        Ok(())
    }
}

impl Transport for Link {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        self.unsent.extend_from_slice(&self.buffers.output()[..amount]);
        if self.unsent.len() >= WRITE_SIZE {
            self.flush()?;
        }
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        self.flush()?;
        let read = self.stream.wire.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(read);
        self.heard_back.fetch_or(read > 0, Relaxed);
        Ok(read > 0)
    }

    /// Probing costs system calls on every request. A closed connection is found by using it.
    fn is_open(&mut self) -> bool {
        !self.write_failed
    }

    fn is_tls(&self) -> bool {
        self.stream.tls
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Link").finish_non_exhaustive()
    }
}

/// Hands ureq the one connection that was dialed for it.
#[derive(Debug)]
struct Dialed(Mutex<Option<Link>>);

impl Connector for Dialed {
    type Out = Link;

    fn connect(&self, _: &ConnectionDetails, _: Option<()>) -> Result<Option<Link>, ureq::Error> {
        Ok(self.0.lock().take())
    }
}

#[derive(Debug)]
struct AlreadyResolved;

impl Resolver for AlreadyResolved {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}
