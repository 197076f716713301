//! Opens a connection: resolve, vet, connect to a vetted address, and shake hands.

use super::dns;
use super::failure::{Failure, Phase};
use super::proxy::Proxy;
use super::socket::{Deadline, Socket};
use crate::delivery::destination::Origin;
use crate::fibers;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;
use url::Host;

pub trait Wire: Read + Write + Send + Sync {}
impl<T: Read + Write + Send + Sync> Wire for T {}

pub struct Stream {
    pub wire: Box<dyn Wire>,
    pub deadline: Deadline,
    pub tls: bool,
}

pub struct Dialer {
    pub tls: Arc<ClientConfig>,
    pub proxy: Option<Proxy>,
}

impl Dialer {
    pub fn dial(&self, origin: &Origin, deadline: Instant) -> Result<Stream, Failure> {
        let addresses = dns::resolve_and_vet(origin, deadline)?;
        let socket = first_reachable(&addresses, origin.port, deadline, |address, deadline| match &self.proxy {
            Some(proxy) => proxy.tunnel(address, deadline),
            None => Socket::connect(address, deadline).map_err(|error| Phase::Connect.failure(&error)),
        })?;
        let deadline = socket.deadline.clone();
        let wire: Box<dyn Wire> = if origin.tls {
            Box::new(self.handshake(&origin.host, socket).map_err(|error| Phase::Tls.failure(&error))?)
        } else {
            Box::new(socket)
        };
        Ok(Stream { wire, deadline, tls: origin.tls })
    }

    fn handshake(&self, host: &Host, mut socket: Socket) -> io::Result<impl Wire + use<>> {
        let name = match host {
            Host::Domain(name) => {
                ServerName::try_from(name.trim_end_matches('.').to_owned()).map_err(io::Error::other)?
            }
            Host::Ipv4(address) => (*address).into(),
            Host::Ipv6(address) => (*address).into(),
        };
        // Making a key and checking a certificate each cost as much as dozens of requests.
        fibers::give_way();
        let mut tls = ClientConnection::new(self.tls.clone(), name).map_err(io::Error::other)?;
        while tls.is_handshaking() {
            while tls.wants_write() {
                tls.write_tls(&mut socket)?;
            }
            if tls.read_tls(&mut socket)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            fibers::give_way();
            tls.process_new_packets().map_err(io::Error::other)?;
        }
        Ok(StreamOwned::new(tls, socket))
    }
}

/// Tries the addresses in turn. Each but the last gets a third of the time left, so that one
/// that drops packets does not hide the others.
pub fn first_reachable(
    addresses: &[IpAddr],
    port: u16,
    deadline: Instant,
    open: impl Fn(SocketAddr, Instant) -> Result<Socket, Failure>,
) -> Result<Socket, Failure> {
    let mut failure = Failure::Unresolved("the name has no address".into());
    for (index, &address) in addresses.iter().enumerate() {
        let now = Instant::now();
        let is_last = index + 1 == addresses.len();
        let own_deadline = if is_last { deadline } else { now + deadline.saturating_duration_since(now) / 3 };
        match open((address, port).into(), own_deadline) {
            Ok(socket) => {
                *socket.deadline.lock() = deadline;
                return Ok(socket);
            }
            Err(Failure::OutOfResources) => return Err(Failure::OutOfResources),
            Err(other) => failure = other,
        }
    }
    Err(failure)
}
