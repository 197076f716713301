//! The certificate authorities that we trust.

use super::failure::is_shortage;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use std::path::Path;
use std::sync::Arc;

pub fn tls_config(ca_file: Option<&Path>) -> Result<Arc<ClientConfig>, String> {
    let mut roots = ca_file.map_or_else(|| Ok(RootCertStore::empty()), read_ca_file)?;
    let system = rustls_native_certs::load_native_certs();
    // Going on without them would use up attempts on receivers whose certificates are good.
    if let Some(error) = system.errors.iter().find(|error| is_out_of_resources(error)) {
        return Err(format!("could not read the system's certificate authorities: {error}"));
    }
    roots.add_parsable_certificates(system.certs);
    // The default order offers P-384 to a receiver with no post-quantum exchange, which costs OpenSSL milliseconds.
    let kx_groups = vec![X25519MLKEM768, X25519, SECP256R1, SECP384R1];
    let config = ClientConfig::builder_with_provider(Arc::new(CryptoProvider { kx_groups, ..default_provider() }))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config))
}

fn is_out_of_resources(error: &rustls_native_certs::Error) -> bool {
    matches!(&error.kind, rustls_native_certs::ErrorKind::Io { inner, .. } if is_shortage(inner))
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
