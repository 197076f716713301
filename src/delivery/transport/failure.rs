//! Why a request got no response, in words that the receiver's owner can act on.

use rustls::CertificateError;
use std::fmt;
use std::io::{self, ErrorKind};
use std::time::Instant;
use tokio::time::timeout_at;

#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    PrivateAddress,
    OutOfResources,
    Unresolved(String),
    TimedOut(Phase),
    Broken(Phase, String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    Connect,
    Proxy,
    Tls,
    Response,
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

    fn failure(self, error: &io::Error) -> Failure {
        if is_shortage(error) {
            return Failure::OutOfResources;
        }
        if let Some(tls) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return Failure::Broken(Self::Tls, describe_tls(tls));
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

fn describe_tls(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "the certificate's issuer is unknown; it is self-signed, its CA is private, or an intermediate certificate is missing"
        }
        rustls::Error::InvalidCertificate(CertificateError::Expired | CertificateError::ExpiredContext { .. }) => {
            "the certificate has expired"
        }
        rustls::Error::InvalidMessage(_) => "the receiver does not speak TLS on this port",
        // The rest name their cause well, such as the names that a certificate is valid for.
        _ => return error.to_string(),
    }
    .to_owned()
}
