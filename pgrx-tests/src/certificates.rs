//! A private certificate authority, and the good and bad certificates that it issues.

pub mod openssl;

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};

use crate::sandbox;

type Authority = CertifiedIssuer<'static, KeyPair>;

static TRUSTED: LazyLock<Authority> = LazyLock::new(|| authority("Test root", new_key(), None));

#[derive(Clone, Copy, Debug, Default)]
pub enum Certificate {
    #[default]
    Valid,
    /// Issued by an intermediate, which the server presents too.
    Chained,
    MissingIntermediate,
    Expired,
    ExpiringIn(Duration),
    /// Like `Chained`, with the 2048-bit RSA keys that most of the web has.
    Rsa,
    WrongName,
    Untrusted,
}

/// A certificate chain and its key.
pub struct Identity {
    pub chain_pem: String,
    pub key_pem: String,
}

impl Identity {
    pub fn in_one_file(&self) -> String {
        [&*self.chain_pem, &self.key_pem].concat()
    }
}

/// The root to name in `webhooks.ca_file`. It is the same throughout a process.
pub fn ca_pem() -> String {
    TRUSTED.pem()
}

/// The path of a file that holds `ca_pem`, and that servers can read.
pub fn ca_file() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let path = sandbox::root().join(format!("ca-{}.pem", std::process::id()));
        sandbox::write_private(&path, ca_pem());
        path.display().to_string()
    });
    &PATH
}

impl Certificate {
    /// Issues a certificate of this kind for host names or addresses.
    pub fn issue(self, names: &[&str]) -> Identity {
        let names = match self {
            Self::WrongName => &["someone-else.example.com"],
            _ => names,
        };
        let names: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
        let mut params = CertificateParams::new(names).expect("valid names");
        match self {
            Self::Expired => params.not_after = date_time_ymd(2020, 1, 1),
            Self::ExpiringIn(time) => {
                params.not_after =
                    date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed().expect("a clock") + time;
            }
            _ => {}
        }
        let new_key = if let Self::Rsa = self { new_rsa_key } else { new_key };
        let other_issuer = match self {
            Self::Chained | Self::MissingIntermediate | Self::Rsa => {
                Some(authority("Test intermediate", new_key(), Some(&TRUSTED)))
            }
            Self::Untrusted => Some(authority("Unknown root", new_key(), None)),
            _ => None,
        };
        let issuer = other_issuer.as_ref().unwrap_or(&TRUSTED);
        let key = new_key();
        let mut chain_pem = params.signed_by(&key, issuer).expect("a leaf").pem();
        if let Self::Chained | Self::Rsa = self {
            chain_pem += &issuer.pem();
        }
        let key_pem = key.serialize_pem();
        Identity { chain_pem, key_pem }
    }
}

fn authority(name: &str, key: KeyPair, parent: Option<&Authority>) -> Authority {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = match parent {
        Some(parent) => Authority::signed_by(params, key, parent),
        None => Authority::self_signed(params, key),
    };
    authority.expect("an authority")
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key")
}

fn new_rsa_key() -> KeyPair {
    KeyPair::from_pem(&openssl::filter("genpkey -algorithm RSA", "")).expect("a key")
}
