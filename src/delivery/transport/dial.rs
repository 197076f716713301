//! Opens a connection: resolve, vet, connect to a vetted address, and shake hands.

use super::connection::Wire;
use super::failure::{Failure, Phase};
use super::proxy::Proxy;
use super::{dns, handshake};
use crate::delivery::destination::Origin;
use rustls::ClientConfig;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;
use tokio::net::TcpStream;

pub struct Dialer {
    pub tls: Arc<ClientConfig>,
    pub proxy: Option<Proxy>,
}

impl Dialer {
    pub async fn dial(&self, origin: &Origin, deadline: Instant) -> Result<Box<dyn Wire>, Failure> {
        let addresses = dns::resolve_and_vet(origin, deadline).await?;
        let open = |address, deadline| async move {
            match &self.proxy {
                Some(proxy) => proxy.tunnel(address, deadline).await,
                None => connect(Phase::Connect, address, deadline).await,
            }
        };
        let socket = first_reachable(&addresses, origin.port, deadline, open).await?;
        if !origin.tls {
            return Ok(Box::new(socket));
        }
        Ok(Box::new(Phase::Tls.within(deadline, handshake::shake(self.tls.clone(), &origin.host, socket)).await?))
    }
}

pub async fn connect(phase: Phase, address: SocketAddr, deadline: Instant) -> Result<TcpStream, Failure> {
    let connecting = async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true).map(|()| socket)
    };
    phase.within(deadline, connecting).await
}

/// Tries the addresses in turn. Each but the last gets a third of the time left, so that one
/// that drops packets does not hide the others.
pub async fn first_reachable<T, Opening: Future<Output = Result<T, Failure>>>(
    addresses: &[IpAddr],
    port: u16,
    deadline: Instant,
    open: impl Fn(SocketAddr, Instant) -> Opening,
) -> Result<T, Failure> {
    let mut failure = None;
    for (index, &address) in addresses.iter().enumerate() {
        let now = Instant::now();
        let is_last = index + 1 == addresses.len();
        let own_deadline = if is_last { deadline } else { now + deadline.saturating_duration_since(now) / 3 };
        match open((address, port).into(), own_deadline).await {
            result @ (Ok(_) | Err(Failure::OutOfResources)) => return result,
            // The resolver puts last the addresses that we have no route to, and their errors say least.
            Err(timeout @ Failure::TimedOut(_)) => failure = Some(timeout),
            Err(other) => failure = failure.or(Some(other)),
        }
    }
    Err(failure.unwrap_or_else(|| Failure::Unresolved("the name has no address".into())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[test]
    fn an_address_with_no_route_does_not_hide_why_the_others_failed() {
        let broken = |why: &str| Failure::Broken(Phase::Connect, why.into());
        let addresses = [[192, 0, 2, 0].into(), [192, 0, 2, 1].into()];
        for telling in [broken("refused"), Failure::TimedOut(Phase::Connect)] {
            let failures = [telling.clone(), broken("unreachable")];
            let open = |address: SocketAddr, _| {
                std::future::ready(Err::<(), _>(failures[usize::from(address.ip() == addresses[1])].clone()))
            };
            assert_eq!(first_reachable(&addresses, 443, Instant::now(), open).now_or_never(), Some(Err(telling)));
        }
    }
}
