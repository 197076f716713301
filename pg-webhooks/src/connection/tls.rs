//! libpq's `sslmode`, `sslrootcert`, `sslcrl`, `sslcert` and `sslkey`.

use super::url::Parameters;
use super::verifier::{Roots, Verifier};
use anyhow::{Context, Result, bail, ensure};
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use std::sync::Arc;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

/// Removes the parameters that it uses.
pub fn take_from(parameters: &mut Parameters) -> Result<(SslMode, MakeRustlsConnect)> {
    let root_file = parameters.remove("sslrootcert").or_else(|| in_home("root.crt"));
    let uses_system = root_file.as_deref() == Some("system");
    let revocation_file = parameters.remove("sslcrl").or_else(|| in_home("root.crl"));
    let is_required = parameters.remove("requiressl").is_some_and(|value| value.starts_with('1'));
    let usual_mode = if uses_system {
        "verify-full"
    } else if is_required {
        "require"
    } else {
        "prefer"
    };
    let mode = parameters.remove("sslmode").unwrap_or(usual_mode.into()).to_ascii_lowercase();
    ensure!(!uses_system || mode == "verify-full", "sslrootcert=system needs sslmode=verify-full");
    let (ssl_mode, roots) = match (mode.as_str(), root_file) {
        ("disable", _) => (SslMode::Disable, None),
        ("allow" | "prefer", _) => (SslMode::Prefer, None),
        ("require", None) => (SslMode::Require, None),
        ("require" | "verify-ca" | "verify-full", Some(file)) => {
            (SslMode::Require, Some(read_roots(&file, revocation_file)?))
        }
        ("verify-full", None) => (SslMode::Require, Some(read_roots("system", revocation_file)?)),
        // Anyone can get a certificate for some name from the system's authorities.
        ("verify-ca", None) => bail!("sslmode=verify-ca needs sslrootcert"),
        _ => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
    };
    let provider = aws_lc_rs::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { roots, checks_name: mode == "verify-full", algorithms }));
    let key_file = parameters.remove("sslkey").or_else(|| in_home("postgresql.key"));
    let mut config = match parameters.remove("sslcert").or_else(|| in_home("postgresql.crt")) {
        Some(file) => {
            let key_file = key_file.context("sslcert needs sslkey")?;
            let key = PrivateKeyDer::from_pem_file(&key_file).with_context(|| format!("could not read {key_file}"))?;
            // `with_client_auth_cert` would refuse a certificate of version 1, which is for the server to judge.
            let identity =
                CertifiedKey::new(read_all(&file, "certificate")?, aws_lc_rs::sign::any_supported_type(&key)?);
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((ssl_mode, MakeRustlsConnect::new(config)))
}

fn in_home(name: &str) -> Option<String> {
    let path = std::env::home_dir()?.join(".postgresql").join(name);
    path.exists().then(|| path.display().to_string())
}

fn read_all<T: PemObject>(file: &str, kind: &str) -> Result<Vec<T>> {
    let found = T::pem_file_iter(file).and_then(Iterator::collect);
    let found: Vec<_> = found.with_context(|| format!("could not read {file}"))?;
    ensure!(!found.is_empty(), "{file} holds no {kind}");
    Ok(found)
}

fn read_roots(file: &str, revocation_file: Option<String>) -> Result<Roots> {
    let certificates = match file {
        "system" => rustls_native_certs::load_native_certs().certs,
        _ => read_all(file, "certificate")?,
    };
    let revocations = revocation_file.map(|file| read_all(&file, "revocation list")).transpose()?;
    Ok(Roots { certificates, revocations: revocations.unwrap_or_default() })
}
