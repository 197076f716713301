//! A keep-alive HTTPS server that records what it gets and answers as told: 200 unless told.

pub mod debian;
mod reply;
mod request;
mod server;

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use rustls::ServerConfig;

pub use reply::{Gate, Reply};
pub use request::Request;
use server::{Server, tls_config};

use crate::certificates::Identity;
use crate::wait::{PATIENCE, poll};
use crate::{Certificate, Host, network};

const ANY_LOOPBACK_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

pub struct Receiver {
    server: Arc<Server>,
    address: SocketAddr,
    origin: String,
    accepting: Option<JoinHandle<()>>,
}

/// Starting.
impl Receiver {
    /// At `https://localhost:<port>`, for `internal` endpoints.
    pub fn start() -> Self {
        Self::with_certificate(Certificate::Valid)
    }

    pub fn with_certificate(certificate: Certificate) -> Self {
        Self::listen(ANY_LOOPBACK_PORT.into(), "localhost", Some(certificate))
    }

    /// At `http://localhost:<port>`.
    pub fn plain_http() -> Self {
        Self::listen(ANY_LOOPBACK_PORT.into(), "localhost", None)
    }

    /// On port 443 of a public-looking address, to which the host is pointed. For ordinary endpoints.
    pub fn public(host: &Host) -> Self {
        let address = network::public_address();
        host.point_at(&[address.into()]);
        Self::listen((address, 443).into(), &host.name, Some(Certificate::Valid))
    }

    /// What the host would reach on port 443, were it pointed at loopback and were that allowed.
    pub fn private(host: &Host) -> Self {
        Self::listen((network::private_address(), 443).into(), &host.name, Some(Certificate::Valid))
    }

    /// Anywhere, under any name. Without a certificate it speaks plain HTTP.
    pub fn listen(address: SocketAddr, name: &str, certificate: Option<Certificate>) -> Self {
        let identity = certificate.map(|certificate| certificate.issue(&[name, &address.ip().to_string()]));
        Self::serve(address, name, identity.as_ref().map(tls_config))
    }

    /// At `https://localhost:<port>`, with a certificate from elsewhere.
    pub fn with_identity(identity: &Identity) -> Self {
        Self::serve(ANY_LOOPBACK_PORT.into(), "localhost", Some(tls_config(identity)))
    }

    /// At `https://localhost:<port>`. It sends this many session tickets after each handshake.
    pub fn with_tickets(count: usize) -> Self {
        let mut tls = tls_config(&Certificate::Valid.issue(&["localhost"]));
        // Each fills a record of its own. A client's buffer would overflow with tickets that straddle records.
        (tls.send_tls13_tickets, tls.max_fragment_size) = (count, Some(86));
        Self::serve(ANY_LOOPBACK_PORT.into(), "localhost", Some(tls))
    }

    fn serve(address: SocketAddr, name: &str, tls: Option<ServerConfig>) -> Self {
        let listener = TcpListener::bind(address).expect("a free address");
        let address = listener.local_addr().expect("a bound socket");
        let server = Arc::new(Server { tls: tls.map(Arc::new), ..Server::default() });
        let origin = match (&server.tls, address.port()) {
            (Some(_), 443) => format!("https://{name}"),
            (Some(_), port) => format!("https://{name}:{port}"),
            (None, port) => format!("http://{name}:{port}"),
        };
        let acceptor = server.clone();
        let accepting = Some(thread::spawn(move || acceptor.accept(&listener)));
        Self { server, address, origin, accepting }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }
}

/// Answering. A path of `""` stands for every path that has no answer of its own.
impl Receiver {
    pub fn reply_with(&self, path: &str, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        let mut handlers = self.server.handlers.lock();
        handlers.insert(path.into(), Arc::new(handler));
    }

    pub fn reply(&self, path: &str, reply: Reply) {
        self.reply_in_turn(path, [reply]);
    }

    /// Gives each reply once, and the last one from then on.
    pub fn reply_in_turn(&self, path: &str, replies: impl Into<Vec<Reply>>) {
        let (replies, turn) = (replies.into(), AtomicUsize::new(0));
        self.reply_with(path, move |_| replies[turn.fetch_add(1, SeqCst).min(replies.len() - 1)].clone());
    }

    /// Answers nothing until the returned gate is opened.
    pub fn hold_replies(&self, path: &str, reply: Reply) -> Gate {
        let gate = Gate::default();
        self.reply(path, reply.after(&gate));
        gate
    }

    /// Answers 413 to a larger body without reading it. Then it does as `next` says, such as close or hang.
    pub fn limit_bodies(&self, bytes: u64, next: Reply) {
        *self.server.body_limit.lock() = Some((bytes, next));
    }

    /// Writes to every open socket, unasked and outside TLS.
    pub fn blurt(&self, text: &str) {
        for socket in self.server.open.lock().values() {
            (&**socket).write_all(text.as_bytes()).expect("an open socket");
        }
    }

    /// Drops every connection, as a server does with idle ones.
    pub fn close_connections(&self) {
        self.server.close_connections();
    }
}

/// Observing. A request counts as soon as it has arrived, before it is answered.
impl Receiver {
    pub fn requests(&self) -> Vec<Request> {
        self.server.requests.lock().clone()
    }

    pub fn requests_to(&self, path: &str) -> Vec<Request> {
        let requests = self.server.requests.lock();
        let matching = requests.iter().filter(|request| request.path() == path);
        matching.cloned().collect()
    }

    /// The only request whose envelope has this id.
    #[track_caller]
    pub fn request_for(&self, event: &str) -> Request {
        let mut requests = self.requests();
        requests.retain(|request| request.body.starts_with(b"{") && request.event_id() == event);
        assert_eq!(requests.len(), 1, "requests for {event}");
        requests.remove(0)
    }

    /// Waits until at least this many requests have arrived in all, and returns them.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Request> {
        wait_for_count(count, || self.request_count());
        self.requests()
    }

    #[track_caller]
    pub fn wait_for_path(&self, path: &str, count: usize) -> Vec<Request> {
        wait_for_count(count, || {
            let requests = self.server.requests.lock();
            requests.iter().filter(|found| found.path() == path).count()
        });
        self.requests_to(path)
    }

    /// Counts requests without keeping them, for runs too long to remember.
    pub fn stop_recording(&self) {
        self.server.forgetful.store(true, SeqCst);
    }

    pub fn request_count(&self) -> usize {
        self.server.received.load(SeqCst)
    }

    /// TCP connections accepted so far, with or without a handshake.
    pub fn connection_count(&self) -> usize {
        self.server.accepted.load(SeqCst)
    }

    /// TLS connections that the sender ended with a `close_notify`.
    pub fn clean_close_count(&self) -> usize {
        self.server.closed_cleanly.load(SeqCst)
    }

    /// Ended TLS connections whose handshake had resumed a session.
    pub fn resumption_count(&self) -> usize {
        self.server.resumed.load(SeqCst)
    }

    /// Requests that wait for their reply.
    pub fn in_flight(&self) -> usize {
        self.server.in_flight.load(SeqCst)
    }

    pub fn peak_in_flight(&self) -> usize {
        self.server.peak_in_flight.load(SeqCst)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.gone.store(true, SeqCst);
        // Wakes the thread that accepts, which then closes the port.
        if let (Ok(_waker), Some(accepting)) = (TcpStream::connect(self.address), self.accepting.take()) {
            let _ = accepting.join();
        }
        self.close_connections();
    }
}

#[track_caller]
fn wait_for_count(wanted: usize, count: impl Fn() -> usize) {
    let outcome = poll(PATIENCE, || match count() {
        arrived if arrived < wanted => Err(arrived),
        _ => Ok(()),
    });
    if let Err(arrived) = outcome {
        panic!("only {arrived} of {wanted} requests arrived in {PATIENCE:?}");
    }
}
