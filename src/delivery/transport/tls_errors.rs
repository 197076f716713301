//! TLS errors as advice. rustls words most of them as the names of its own types.

use super::failure::{Failure, Phase};
use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError, Error, OtherError};
use std::{fmt, io};

const WHAT_WE_SPEAK: &str = "TLS 1.3, or TLS 1.2 with ECDHE and an AES-GCM or ChaCha20 cipher";

/// The receiver asked for a second handshake, and gave up when we refused.
#[derive(Debug)]
pub struct Renegotiation;

/// A certificate could not be judged, for want of the system's authorities.
#[derive(Debug)]
pub struct NoAuthorities;

impl std::error::Error for Renegotiation {}
impl std::error::Error for NoAuthorities {}

impl fmt::Display for Renegotiation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the receiver asked to renegotiate, which is not supported; {ASK_IN_HANDSHAKE}")
    }
}

impl fmt::Display for NoAuthorities {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("this server has no certificate authorities; install its ca-certificates package")
    }
}

pub const ASK_IN_HANDSHAKE: &str =
    "it must set its ciphers and ask for client certificates for the whole host, not for a path";

/// `None` if it is no error of TLS.
pub fn explain(error: &io::Error, phase: Phase) -> Option<Failure> {
    let cause = error.get_ref()?;
    if cause.is::<Renegotiation>() {
        return Some(Failure::Broken(Phase::Tls, cause.to_string()));
    }
    let why = match cause.downcast_ref()? {
        Error::Other(OtherError(other)) if other.is::<NoAuthorities>() => {
            return Some(Failure::Local(other.to_string()));
        }
        Error::InvalidCertificate(problem) => format!("the certificate{}", certificate(problem)),
        Error::AlertReceived(received) => alert(*received),
        Error::NoCertificatesPresented => "the receiver has no certificate".into(),
        Error::InvalidMessage(_) if phase == Phase::Tls => "the receiver does not speak TLS on this port".into(),
        Error::PeerIncompatible(_) => {
            format!("the receiver's TLS is too old or unusual; it must offer {WHAT_WE_SPEAK}")
        }
        _ => "the receiver, or something on the way to it, broke the protocol".into(),
    };
    Some(Failure::Broken(Phase::Tls, why))
}

/// Follows the words "the certificate".
fn certificate(problem: &CertificateError) -> String {
    use CertificateError as E;
    let date = |time: &UnixTime| jiff::Timestamp::from_second(time.as_secs() as i64).unwrap_or(jiff::Timestamp::MAX);
    match problem {
        E::NotValidYetContext { not_before, .. } => return format!(" is not valid before {}", date(not_before)),
        E::NotValidForNameContext { presented, .. } if presented.is_empty() => {
            " lists no name; it needs the host's in a subjectAltName"
        }
        E::NotValidForNameContext { expected, presented } => {
            // Each is given as `DnsName("a.example")` or `IpAddress(10.0.0.1)`.
            let names =
                presented.iter().take(5).map(|name| name.split(['(', ')']).nth(1).unwrap_or(name).trim_matches('"'));
            let names = names.collect::<Vec<_>>().join(", ");
            return format!(" is not valid for the name \"{}\"; it is for {names}", expected.to_str());
        }
        E::UnknownIssuer => {
            "'s issuer is unknown; it is self-signed, its CA is private, or an intermediate certificate is missing"
        }
        E::Expired | E::ExpiredContext { .. } => " has expired",
        E::BadEncoding => " cannot be read",
        E::BadSignature => " has a signature that does not match its issuer's key, or an RSA key under 2048 bits",
        E::UnsupportedSignatureAlgorithmContext { .. } | E::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            " uses an algorithm that is not accepted, such as SHA-1; have it issued again with SHA-256"
        }
        E::InvalidPurpose | E::InvalidPurposeContext { .. } => {
            " is not for servers; its extended key usage needs serverAuth"
        }
        E::Other(OtherError(other)) => match other.downcast_ref() {
            Some(webpki::Error::CaUsedAsEndEntity) => {
                " is self-signed or an authority's own, and is not trusted; give it as the endpoint's ca_certificate"
            }
            Some(webpki::Error::UnsupportedCertVersion) => {
                " is of X.509 version 1; have it issued again with the host's name in a subjectAltName"
            }
            Some(webpki::Error::UnsupportedCriticalExtension) => " has a critical extension that is not supported",
            _ => " chain breaks a rule or a constraint of its authorities",
        },
        _ => " is not valid",
    }
    .to_owned()
}

fn alert(alert: AlertDescription) -> String {
    use AlertDescription as A;
    match alert {
        A::HandshakeFailure | A::InsufficientSecurity | A::ProtocolVersion => {
            return format!(
                "the receiver refused the handshake; it must offer {WHAT_WE_SPEAK}, or it wants a client certificate"
            );
        }
        A::CertificateRequired | A::NoCertificate => "the receiver requires a client certificate",
        A::CertificateExpired => "the receiver says that the client certificate has expired",
        A::UnknownCA => "the receiver does not trust the client certificate's issuer",
        A::BadCertificate
        | A::UnsupportedCertificate
        | A::CertificateRevoked
        | A::CertificateUnknown
        | A::AccessDenied => "the receiver refused the client certificate, or wants one",
        A::UnrecognisedName => "the receiver has no certificate for this host name",
        A::InternalError => "the receiver reported an internal error; it may have no certificate for this host name",
        other => return format!("the receiver ended the connection with alert {}", u8::from(other)),
    }
    .to_owned()
}
