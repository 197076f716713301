//! The certificate authorities that we trust, and the TLS settings built on them.

use super::failure::is_shortage;
use super::p521::P521;
use super::pem;
use super::tls_errors::NoAuthorities;
use parking_lot::RwLock;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, CipherSuite, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore,
    SignatureScheme,
};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

#[derive(Debug)]
pub struct Authorities {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

/// What every endpoint trusts.
#[derive(Debug)]
pub struct Trust {
    provider: Arc<CryptoProvider>,
    ca_file: Option<Authorities>,
    system: RwLock<Option<Authorities>>,
}

#[derive(Debug)]
struct Verifier {
    trust: Arc<Trust>,
    own: Option<Arc<Authorities>>,
}

impl Authorities {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (certificates, mut roots) = (pem::certificates(text)?, RootCertStore::empty());
        match roots.add_parsable_certificates(certificates.iter().cloned()) {
            (_, 0) => Ok(Self { roots, certificates }),
            _ => Err("A certificate in it cannot serve as an authority."),
        }
    }

    /// `None` if there are none, or if some could not be read just now.
    fn of_system() -> Option<Self> {
        let (found, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
        let is_incomplete = (found.errors.iter())
            .any(|error| matches!(&error.kind, rustls_native_certs::ErrorKind::Io { inner, .. } if is_shortage(inner)));
        roots.add_parsable_certificates(found.certs.iter().cloned());
        (!is_incomplete && !roots.is_empty()).then_some(Self { roots, certificates: found.certs })
    }
}

pub fn read_ca_file(path: &Path) -> Result<Authorities, String> {
    let problem = |why: &dyn std::fmt::Display| format!("could not read the CA file \"{}\": {why}", path.display());
    let bytes = std::fs::read(path).map_err(|error| problem(&error))?;
    Authorities::parse(&String::from_utf8_lossy(&bytes)).map_err(|sentence| {
        problem(&format_args!("{}{}", sentence[..1].to_lowercase(), sentence[1..].trim_end_matches('.')))
    })
}

impl Trust {
    pub fn load(ca_file: Option<&Path>) -> Result<Arc<Self>, String> {
        // The default order offers P-384 to a receiver with no post-quantum exchange, which costs OpenSSL milliseconds.
        let kx_groups = vec![X25519MLKEM768, X25519, SECP256R1, SECP384R1, &P521];
        let mut provider = CryptoProvider { kx_groups, ..default_provider() };
        // First, as in browsers. Processors speed up its SHA-256, which a handshake uses dozens of times.
        provider.cipher_suites.sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
        Ok(Arc::new(Self {
            provider: provider.into(),
            ca_file: ca_file.map(read_ca_file).transpose()?,
            system: Authorities::of_system().into(),
        }))
    }

    pub fn load_system_if_missing(&self) {
        if self.system.read().is_none() {
            let found = Authorities::of_system();
            *self.system.write() = found;
        }
    }

    /// `own` authorities count beside the shared ones.
    pub fn config(self: &Arc<Self>, own: Option<Arc<Authorities>>, identity: Option<CertifiedKey>) -> ClientConfig {
        let builder = ClientConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()
            .expect("the provider has both versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { trust: self.clone(), own }));
        let mut config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        };
        // Each connection is given its origin's sessions.
        config.resumption = Resumption::disabled();
        config
    }
}

impl Verifier {
    fn algorithms(&self) -> &WebPkiSupportedAlgorithms {
        &self.trust.provider.signature_verification_algorithms
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, system) = (ParsedCertificate::try_from(certificate)?, self.trust.system.read());
        let unknown_issuer = Error::from(CertificateError::UnknownIssuer);
        let mut problem = None;
        for authorities in [self.own.as_deref(), self.trust.ca_file.as_ref(), system.as_ref()].into_iter().flatten() {
            let verdict = if authorities.certificates.contains(certificate) {
                verify_listed(certificate, &parsed, name, now)
            } else {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &authorities.roots,
                    intermediates,
                    now,
                    self.algorithms().all,
                )
                .and_then(|()| verify_server_name(&parsed, name))
            };
            match verdict {
                Ok(()) => return Ok(ServerCertVerified::assertion()),
                // The verdict on the certificate itself says more than one on its chain.
                Err(error) if authorities.certificates.contains(certificate) => problem = Some(error),
                Err(error) => problem = problem.or((error != unknown_issuer).then_some(error)),
            }
        }
        let cannot_tell = system.is_none() && self.own.is_none();
        Err(problem
            .unwrap_or_else(|| if cannot_tell { OtherError(Arc::new(NoAuthorities)).into() } else { unknown_issuer }))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, self.algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, self.algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms().supported_schemes()
    }
}

/// A certificate that is itself listed needs no chain. `openssl req -x509` marks it as an authority,
/// which no chain may end in, and by default gives it a common name alone.
fn verify_listed(
    certificate: &CertificateDer,
    parsed: &ParsedCertificate,
    name: &ServerName,
    time: UnixTime,
) -> Result<(), Error> {
    let fields = pem::parse(certificate).ok_or(CertificateError::BadEncoding)?;
    let [not_before, not_after] = [fields.validity().not_before, fields.validity().not_after]
        .map(|end| UnixTime::since_unix_epoch(Duration::from_secs(end.timestamp().max(0) as u64)));
    if time < not_before {
        return Err(CertificateError::NotValidYetContext { time, not_before }.into());
    } else if time > not_after {
        return Err(CertificateError::ExpiredContext { time, not_after }.into());
    } else if !matches!(fields.subject_alternative_name(), Ok(None)) {
        return verify_server_name(parsed, name);
    }
    let presented: Vec<_> =
        fields.subject().iter_common_name().flat_map(|name| name.as_str()).map(str::to_owned).collect();
    if presented.iter().any(|common_name| common_name.eq_ignore_ascii_case(&name.to_str())) {
        return Ok(());
    }
    Err(CertificateError::NotValidForNameContext { expected: name.to_owned(), presented }.into())
}
