//! An HTTP CONNECT proxy. It is given the vetted address, never the name, so it cannot resolve
//! the name to something else.

use super::dial::{connect, first_reachable};
use super::dns;
use super::failure::{Failure, Phase};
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
            })
        });
        proxy
            .map(Some)
            .ok_or_else(|| "A proxy is written as \"http://host:port\" or \"http://user:password@host:port\".".into())
    }

    pub(super) async fn tunnel(&self, target: SocketAddr, deadline: Instant) -> Result<TcpStream, Failure> {
        let addresses = dns::resolve(&self.host, deadline).await?;
        let open = |address, deadline| connect(Phase::Proxy, address, deadline);
        let mut socket = first_reachable(&addresses, self.port, deadline, open).await?;
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", self.authorization);
        match Phase::Proxy.within(deadline, ask(&mut socket, &request)).await? {
            200..300 => Ok(socket),
            status => Err(Failure::Broken(Phase::Proxy, format!("it answered CONNECT with HTTP {status}"))),
        }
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
        if let Some((_, response)) = try_parse_response::<64>(&head).map_err(io::Error::other)? {
            return Ok(response.status().as_u16());
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
