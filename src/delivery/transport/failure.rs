//! Why a request got no response, in words that the receiver's owner can act on.

use super::tls_errors;
use std::fmt;
use std::io::{self, ErrorKind};
use std::time::Instant;
use tokio::time::timeout_at;

#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    PrivateAddress,
    /// Of descriptors or memory, before anything was sent.
    OutOfResources,
    /// The same during the exchange.
    Interrupted,
    /// This server's own way out is broken, and nothing was sent.
    Local(String),
    Unresolved(String),
    NoRoute,
    TimedOut(Phase),
    /// A reused connection closed with no answer, perhaps before the request arrived.
    StaleConnection,
    Broken(Phase, String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    Connect,
    Proxy,
    Tls,
    Response,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::PrivateAddress => f.write_str("the host has a private or reserved address"),
            Self::OutOfResources | Self::Interrupted => f.write_str("the sender ran out of file descriptors or memory"),
            Self::Local(why) => f.write_str(why),
            Self::Unresolved(why) => write!(f, "DNS: {why}"),
            Self::NoRoute => f.write_str("connect: there is no route to the host's addresses"),
            Self::TimedOut(phase) => write!(f, "{phase}: timed out"),
            Self::StaleConnection => f.write_str("response: a reused connection was closed before an answer came"),
            Self::Broken(phase, why) => write!(f, "{phase}: {why}"),
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Connect => "connect",
            Self::Proxy => "proxy",
            Self::Tls => "TLS",
            Self::Response => "response",
        })
    }
}

impl Phase {
    /// Ends the work at the deadline, however slowly bytes trickle.
    pub async fn within<T>(self, deadline: Instant, work: impl Future<Output = io::Result<T>>) -> Result<T, Failure> {
        let result = timeout_at(deadline.into(), work).await.map_err(|_| Failure::TimedOut(self))?;
        result.map_err(|error| self.failure(&error))
    }

    pub fn failure(self, error: &io::Error) -> Failure {
        if is_shortage(error) {
            return Failure::OutOfResources;
        }
        if let Some(failure) = tls_errors::explain(error, self) {
            return failure;
        }
        let why = match error.kind() {
            ErrorKind::TimedOut => return Failure::TimedOut(self),
            ErrorKind::ConnectionRefused => "connection refused; nothing listens on the port".to_owned(),
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                "the connection was closed before an answer came".to_owned()
            }
            _ => error.to_string(),
        };
        Failure::Broken(self, why)
    }
}

pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM))
}
