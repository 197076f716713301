//! An HTTP CONNECT proxy. It is given the vetted address, never the name, so it cannot resolve
//! the name to something else.

use super::dial::first_reachable;
use super::dns;
use super::failure::{Failure, Phase};
use super::socket::Socket;
use base64::Engine;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::time::Instant;
use url::{Host, Url};

const MAX_HEAD: usize = 16 * 1024;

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

    pub(super) fn tunnel(&self, target: SocketAddr, deadline: Instant) -> Result<Socket, Failure> {
        let failure = |error: io::Error| Phase::Proxy.failure(&error);
        let addresses = dns::resolve(&self.host, deadline)?;
        let mut socket = first_reachable(&addresses, self.port, deadline, |address, deadline| {
            Socket::connect(address, deadline).map_err(failure)
        })?;
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", self.authorization);
        socket.write_all(request.as_bytes()).map_err(failure)?;
        match read_status(&mut socket).map_err(failure)? {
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
fn read_status(socket: &mut Socket) -> io::Result<u16> {
    let mut head = vec![0; MAX_HEAD];
    let mut filled = 0;
    loop {
        match socket.read(&mut head[filled..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => filled += read,
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        if response.parse(&head[..filled]).map_err(io::Error::other)?.is_complete() {
            return Ok(response.code.unwrap_or_default());
        }
    }
}
