//! The receiver's threads: one that accepts, and one for each connection.

use std::collections::HashMap;
use std::io::{BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{HandshakeKind, ServerConfig, ServerConnection, StreamOwned};

use super::{Reply, Request};
use crate::certificates::Identity;

pub type Handler = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
pub struct Server {
    pub tls: Option<Arc<ServerConfig>>,
    /// By path; the empty path stands for all others.
    pub handlers: Mutex<HashMap<String, Handler>>,
    pub requests: Mutex<Vec<Request>>,
    pub body_limit: Mutex<Option<(u64, Reply)>>,
    pub forgetful: AtomicBool,
    pub received: AtomicUsize,
    pub accepted: AtomicUsize,
    pub closed_cleanly: AtomicUsize,
    pub resumed: AtomicUsize,
    pub open: Mutex<HashMap<usize, Arc<TcpStream>>>,
    pub in_flight: AtomicUsize,
    pub peak_in_flight: AtomicUsize,
    pub gone: AtomicBool,
}

impl Server {
    pub fn accept(self: Arc<Self>, listener: &TcpListener) {
        for socket in listener.incoming().flatten() {
            if self.gone.load(SeqCst) {
                return;
            }
            let (server, socket) = (self.clone(), Arc::new(socket));
            let number = self.accepted.fetch_add(1, SeqCst);
            self.open.lock().insert(number, socket.clone());
            thread::spawn(move || {
                server.serve(&socket);
                server.open.lock().remove(&number);
            });
        }
    }

    pub fn close_connections(&self) {
        for socket in self.open.lock().values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    fn serve(&self, socket: &TcpStream) {
        let _ = socket.set_nodelay(true);
        match &self.tls {
            Some(config) => {
                let tls = ServerConnection::new(config.clone()).expect("a TLS session");
                let mut stream = StreamOwned::new(tls, socket);
                self.converse(&mut stream);
                let is_clean = stream.conn.process_new_packets().is_ok_and(|state| state.peer_has_closed());
                self.closed_cleanly.fetch_add(is_clean.into(), SeqCst);
                self.resumed.fetch_add((stream.conn.handshake_kind() == Some(HandshakeKind::Resumed)).into(), SeqCst);
            }
            None => self.converse(socket),
        }
    }

    fn converse(&self, stream: impl Read + Write) {
        let mut stream = BufReader::new(stream);
        while let Some(head) = Request::read_head(&mut stream) {
            let limit = self.body_limit.lock().clone();
            if let Some((_, next)) = limit.filter(|(bytes, _)| head.content_length() > *bytes) {
                let _ = Reply::status(413).write(stream.get_mut());
                return next.wait(&self.gone);
            }
            let Some(request) = head.read_body(&mut stream) else { return };
            let in_flight = self.in_flight.fetch_add(1, SeqCst) + 1;
            self.peak_in_flight.fetch_max(in_flight, SeqCst);
            let reply = self.choose_reply(&request);
            if !self.forgetful.load(SeqCst) {
                self.requests.lock().push(request);
            }
            self.received.fetch_add(1, SeqCst);
            reply.wait(&self.gone);
            // Before writing, or the sender's next request could overlap with this one.
            self.in_flight.fetch_sub(1, SeqCst);
            if reply.write(stream.get_mut()).is_err() || reply.closes {
                return;
            }
        }
    }

    fn choose_reply(&self, request: &Request) -> Reply {
        let handler = {
            let handlers = self.handlers.lock();
            handlers.get(request.path()).or(handlers.get("")).cloned()
        };
        handler.map_or_else(Reply::ok, |handler| handler(request))
    }
}

pub fn tls_config(identity: &Identity) -> ServerConfig {
    let chain = CertificateDer::pem_slice_iter(identity.chain_pem.as_bytes());
    let key = PrivateKeyDer::from_pem_slice(identity.key_pem.as_bytes()).expect("a PEM key");
    #[expect(deprecated, reason = "a test server needs no post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .expect("a provider for TLS 1.2 and 1.3")
        .with_no_client_auth()
        .with_single_cert(chain.flatten().collect(), key);
    config.expect("a matching key")
}
