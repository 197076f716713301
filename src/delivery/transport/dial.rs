//! Opens a connection: resolve, vet, connect to a vetted address, and shake hands.

use super::dns::Resolver;
use super::failure::{Failure, Phase};
use super::handshake;
use super::proxy::Proxy;
use super::race::first_success;
use super::sessions::Sessions;
use super::wire::Wire;
use crate::delivery::destination::Origin;
use rustls::ClientConfig;
use rustls::client::Resumption;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::net::TcpStream;

const HEAD_START: Duration = Duration::from_millis(250);
/// Each silent address holds a socket, and a name's owner can list hundreds.
const MAX_ADDRESSES_OF_A_FAMILY: usize = 4;

pub struct Dialer {
    pub tls: ClientConfig,
    pub resolver: Resolver,
    pub proxy: Option<Proxy>,
    pub sessions: Sessions,
}

impl Dialer {
    pub async fn dial(&self, origin: &Origin, tls: Option<&ClientConfig>, deadline: Instant) -> Result<Wire, Failure> {
        let socket = self.open(origin, deadline).await.inspect_err(|failure| {
            if matches!(failure, Failure::NoRoute | Failure::TimedOut(_) | Failure::Broken(..)) {
                self.resolver.forget(origin);
            }
        })?;
        if !origin.tls {
            return Ok(Wire::plain(socket));
        }
        let mut tls = tls.unwrap_or(&self.tls).clone();
        tls.resumption = Resumption::store(Arc::new(self.sessions.of(origin).claim(deadline).await));
        let stream = Phase::Tls.within(deadline, handshake::shake(tls.into(), &origin.host, socket)).await;
        self.sessions.note(origin, stream.as_ref().ok().map(|stream| stream.get_ref().1));
        stream.map(Wire::tls)
    }

    async fn open(&self, origin: &Origin, deadline: Instant) -> Result<TcpStream, Failure> {
        if let Some(proxy) = self.proxy.as_ref().filter(|_| !origin.exempt) {
            return proxy.tunnel(origin, &self.resolver, deadline).await;
        }
        let addresses = self.resolver.resolve_and_vet(origin, deadline).await?;
        first_reachable(&addresses, origin.port, |address| connect(address, deadline)).await
    }
}

pub async fn connect(address: SocketAddr, deadline: Instant) -> Result<TcpStream, Failure> {
    let connecting = async { Ok(TcpStream::connect(address).await) };
    let socket = Phase::Connect.within(deadline, connecting).await?.map_err(|error| match error.kind() {
        // The kernel says the same when it has no port and when it has no address of that family.
        ErrorKind::AddrNotAvailable if has_route(address) => {
            Failure::Local("this server has no local port free; widen net.ipv4.ip_local_port_range".into())
        }
        ErrorKind::AddrNotAvailable | ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable => Failure::NoRoute,
        _ if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => Failure::NoRoute,
        _ => Phase::Connect.failure(&error),
    })?;
    socket.set_nodelay(true).map_err(|error| Phase::Connect.failure(&error))?;
    Ok(socket)
}

/// Connecting a datagram socket sends nothing.
fn has_route(address: SocketAddr) -> bool {
    let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    UdpSocket::bind((any, 0)).and_then(|socket| socket.connect(address)).is_ok()
}

/// The families alternate, IPv6 first.
pub async fn first_reachable<Opening: Future<Output = Result<TcpStream, Failure>>>(
    addresses: &[IpAddr],
    port: u16,
    open: impl Fn(SocketAddr) -> Opening,
) -> Result<TcpStream, Failure> {
    let (v6, v4): (Vec<IpAddr>, Vec<IpAddr>) = addresses.iter().partition(|address| address.is_ipv6());
    let in_turn = (0..MAX_ADDRESSES_OF_A_FAMILY).flat_map(|index| [v6.get(index), v4.get(index)]).flatten();
    let tries = in_turn.map(|&address| open((address, port).into())).collect();
    first_success(tries, HEAD_START).await
}
