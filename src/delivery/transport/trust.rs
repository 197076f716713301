//! The certificate authorities that we trust.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use std::path::Path;
use std::sync::Arc;

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is small and is ready at once in a new worker"
)]
pub fn tls_config(ca_file: Option<&Path>) -> Result<Arc<ClientConfig>, String> {
    let mut roots = ca_file.map_or_else(|| Ok(RootCertStore::empty()), read_ca_file)?;
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config))
}

pub fn read_ca_file(path: &Path) -> Result<RootCertStore, String> {
    let problem = |why: &dyn std::fmt::Display| format!("could not read the CA file \"{}\": {why}", path.display());
    let text = std::fs::read_to_string(path).map_err(|error| problem(&error))?;
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes()) {
        roots.add(certificate.map_err(|error| problem(&error))?).map_err(|error| problem(&error))?;
    }
    if roots.is_empty() { Err(problem(&"it has no PEM certificate")) } else { Ok(roots) }
}
