//! An HTTP CONNECT proxy. It is given the vetted address, so that it cannot resolve the name to
//! something else, unless it is said to vet names itself.

use super::dial::{connect, first_reachable};
use super::dns::Resolver;
use super::failure::{Failure, Phase};
use crate::delivery::destination::Origin;
use base64::Engine;
use std::io;
use std::net::SocketAddr;
use std::time::Instant;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use ureq_proto::parser::try_parse_response;
use url::{Host, Url};

const MAX_HEAD: u64 = 16 * 1024;

pub struct Proxy {
    host: Host,
    port: u16,
    /// A whole header line, or nothing.
    authorization: String,
    pub resolves_names: bool,
}

impl Proxy {
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{text}")).ok().filter(|url| url.scheme() == "http" && url.path() == "/");
        let proxy = url.and_then(|url| {
            Some(Self {
                host: url.host()?.to_owned(),
                port: url.port_or_known_default()?,
                authorization: authorization(&url),
                resolves_names: false,
            })
        });
        proxy
            .map(Some)
            .ok_or_else(|| "A proxy is written as \"http://host:port\" or \"http://user:password@host:port\".".into())
    }

    pub(super) async fn tunnel(
        &self,
        origin: &Origin,
        resolver: &Resolver,
        deadline: Instant,
    ) -> Result<TcpStream, Failure> {
        if self.resolves_names {
            return self.tunnel_to(format!("{}:{}", origin.host, origin.port), resolver, deadline).await;
        }
        let addresses = resolver.resolve_and_vet(origin, deadline).await?;
        first_reachable(&addresses, origin.port, |address| self.tunnel_to(address.to_string(), resolver, deadline))
            .await
    }

    /// Only what the proxy says or fails to say about the target is the receiver's fault.
    async fn tunnel_to(&self, target: String, resolver: &Resolver, deadline: Instant) -> Result<TcpStream, Failure> {
        let ours = |failure| match failure {
            Failure::OutOfResources | Failure::Local(_) => failure,
            // Monitors and tenants read this, and the proxy's name is for superusers.
            Failure::Unresolved(_) => Failure::Local("the proxy's name does not resolve".into()),
            _ => Failure::Local(format!("the proxy cannot be used ({failure})")),
        };
        let addresses = resolver.resolve(&self.host, deadline).await.map_err(ours)?;
        let mut socket =
            first_reachable(&addresses, self.port, |address| connect(address, deadline)).await.map_err(ours)?;
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", self.authorization);
        let refused = |why| Err(Failure::Broken(Phase::Proxy, why));
        let proxy = socket.peer_addr();
        let answer = match (Phase::Proxy.within(deadline, ask(&mut socket, &request)).await, proxy) {
            // Some proxies hang up when they cannot reach a host, and so does a balancer whose proxies are down.
            (Err(Failure::Broken(..)), Ok(proxy)) => match self.probe(proxy, deadline).await {
                Ok(status) if !matches!(status, 401 | 407) => {
                    return refused("it is up, but gave no answer to CONNECT for this host".into());
                }
                other => other,
            },
            (answer, _) => answer,
        };
        match answer {
            Ok(200..300) => Ok(socket),
            Ok(status @ (401 | 407)) => Err(Failure::Local(format!("the proxy refuses our user name or password (HTTP {status})"))),
            Ok(403) if !self.resolves_names => refused(
                "it answered CONNECT with HTTP 403; if its rules go by host name, turn on \"webhooks.proxy_resolves_names\"".into(),
            ),
            Ok(status) => refused(format!("it answered CONNECT with HTTP {status}")),
            Err(timeout @ Failure::TimedOut(_)) => Err(timeout),
            Err(failure) => Err(ours(failure)),
        }
    }

    /// Asks about the proxy itself, so that no receiver has a part in the answer.
    async fn probe(&self, proxy: SocketAddr, deadline: Instant) -> Result<u16, Failure> {
        let request = format!("OPTIONS * HTTP/1.1\r\nHost: {proxy}\r\nMax-Forwards: 0\r\n{}\r\n", self.authorization);
        Phase::Proxy.within(deadline, ask(&mut connect(proxy, deadline).await?, &request)).await
    }
}

fn authorization(url: &Url) -> String {
    if url.username().is_empty() {
        return String::new();
    }
    let encoded = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let credentials: Vec<u8> = percent_encoding::percent_decode_str(&encoded).collect();
    format!("Proxy-Authorization: Basic {}\r\n", base64::engine::general_purpose::STANDARD.encode(credentials))
}

/// Nothing follows the head until we speak again, so reading in blocks takes nothing from the tunnel.
async fn ask(socket: &mut TcpStream, request: &str) -> io::Result<u16> {
    socket.write_all(request.as_bytes()).await?;
    let (mut head, mut input) = (Vec::new(), socket.take(MAX_HEAD));
    while input.read_buf(&mut head).await? > 0 {
        if let Some((_, response)) =
            try_parse_response::<64>(&head).map_err(|_| io::Error::other("it does not speak HTTP"))?
        {
            return Ok(response.status().as_u16());
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
