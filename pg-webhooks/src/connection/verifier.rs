//! Judges the server's certificate. libpq's weaker modes leave out the name or the issuer too, and Postgres's manual
//! makes certificates that rustls alone would refuse: self-signed, with a common name only, or of version 1.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{VerifierBuilderError, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{X509Certificate, X509Version};

#[derive(Debug)]
pub struct Verifier {
    pub roots: Option<Roots>,
    pub checks_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub struct Roots {
    pub certificates: Vec<CertificateDer<'static>>,
    pub revocations: Vec<CertificateRevocationListDer<'static>>,
}

impl Roots {
    /// Checks all but the name. rustls would trust a root that has expired or is no authority, and libpq does not.
    fn verify(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        now: UnixTime,
    ) -> Result<(), Error> {
        let may_issue =
            |root: X509Certificate| root.validity().is_valid() && (root.is_ca() || root.version() == X509Version::V1);
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(
            self.certificates.iter().filter(|root| fields_of(root).is_ok_and(may_issue)).cloned(),
        );
        let verifier = WebPkiServerVerifier::builder_with_provider(store.into(), aws_lc_rs::default_provider().into())
            .with_crls(self.revocations.iter().cloned())
            .enforce_revocation_expiration()
            .build()
            .map_err(|error| {
                Error::General(match error {
                    VerifierBuilderError::NoRootAnchors => "sslrootcert holds no authority that is valid now".into(),
                    other => other.to_string(),
                })
            })?;
        // It looks at the name last.
        match verifier.verify_server_cert(certificate, intermediates, name, &[], now) {
            Ok(_) | Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let fields = fields_of(certificate)?;
        if roots.certificates.contains(certificate) && roots.revocations.is_empty() {
            if !fields.validity().is_valid() {
                return Err(CertificateError::Expired.into());
            }
        } else if fields.version() == X509Version::V1 {
            let advice = "a server certificate of X.509 version 1 cannot be verified; issue it with a subjectAltName";
            return Err(Error::General(advice.into()));
        } else {
            roots.verify(certificate, intermediates, name, now)?;
        }
        // An intermediate authority's limits on names are not checked against a common name.
        let is_known_by_common_name = intermediates.iter().all(|issuer| roots.certificates.contains(issuer))
            && matches!(fields.subject_alternative_name(), Ok(None))
            && (fields.subject().iter_common_name().next())
                .is_some_and(|common| common.as_str().is_ok_and(|common| common.eq_ignore_ascii_case(&name.to_str())));
        if self.checks_name && !is_known_by_common_name {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let fields = fields_of(certificate)?;
        verify_tls13_signature_with_raw_key(message, &fields.public_key().raw.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn fields_of<'a>(certificate: &'a CertificateDer) -> Result<X509Certificate<'a>, Error> {
    let (_, fields) = x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(fields)
}
