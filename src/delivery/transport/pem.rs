//! Certificates and keys as people paste them. Errors are sentences that quote nothing of the text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use std::time::{Duration, SystemTime};
use x509_parser::certificate::X509Certificate;
use zeroize::Zeroizing;

const DAMAGED: &str = "It is not valid PEM: a line is missing or damaged.";

/// Never none.
pub fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(tidied(text).as_bytes()).collect();
    match found.map_err(|_| DAMAGED)? {
        found if found.is_empty() => {
            Err("It has no PEM certificate, which starts with a line \"-----BEGIN CERTIFICATE-----\".")
        }
        found if found.iter().any(|certificate| parse(certificate).is_none()) => {
            Err("A certificate in it cannot be read.")
        }
        found => Ok(found),
    }
}

/// Puts the key's own certificate first, wherever it is in the chain.
pub fn identity(mut chain: Vec<CertificateDer<'static>>, key_text: &str) -> Result<CertifiedKey, &'static str> {
    if key_text.contains("ENCRYPTED PRIVATE KEY") || key_text.contains("4,ENCRYPTED") {
        return Err("The key has a passphrase. Remove it with \"openssl pkey\".");
    }
    let key = PrivateKeyDer::from_pem_slice(tidied(key_text).as_bytes()).map_err(|error| match error {
        pem::Error::NoItemsFound => {
            "It has no PEM private key, which starts with a line such as \"-----BEGIN PRIVATE KEY-----\"."
        }
        _ => DAMAGED,
    })?;
    let key = any_supported_type(&Zeroizing::new(key))
        .map_err(|_| "The key must be RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519.")?;
    // rustls's own comparison refuses certificates of version 1, which OpenSSL makes and servers accept.
    let public = key.public_key();
    let is_own =
        |certificate| parse(certificate).is_some_and(|parsed| Some(parsed.public_key().raw) == public.as_deref());
    let own = chain.iter().position(is_own).ok_or("The key does not belong to the certificate.")?;
    chain[..=own].rotate_right(1);
    Ok(CertifiedKey::new(chain, key))
}

/// One text for `certificates` and `identity` to read: the chain, and the first key of `key_text`.
pub fn write(chain: &[CertificateDer], key_text: &str) -> Zeroizing<String> {
    let block =
        |label, der: &[u8]| format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(der));
    let key = Zeroizing::new(PrivateKeyDer::from_pem_slice(tidied(key_text).as_bytes()).expect("it was checked"));
    let label = match *key {
        PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
        PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
        _ => "PRIVATE KEY",
    };
    let certificates = chain.iter().map(|certificate| block("CERTIFICATE", certificate));
    Zeroizing::new(certificates.chain([block(label, key.secret_der())]).collect())
}

pub fn parse<'a>(certificate: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    x509_parser::parse_x509_certificate(certificate).ok().map(|(_, parsed)| parsed)
}

pub fn expiry(certificate: &CertificateDer) -> Option<SystemTime> {
    let seconds = parse(certificate)?.validity().not_after.timestamp();
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.max(0) as u64))
}

/// With each marker on a line of its own, whatever indentation, joining files or a one-line form field made of them.
fn tidied(text: &str) -> Zeroizing<String> {
    let mut tidy = Zeroizing::new(String::with_capacity(2 * text.len()));
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
    // A certificate that is commented out stays so.
    for part in lines.filter(|line| !line.starts_with('#')).flat_map(|line| line.split("-----")) {
        if part.starts_with("BEGIN ") || part.starts_with("END ") {
            tidy.extend(["-----", part, "-----\n"]);
        } else {
            tidy.extend(part.split_whitespace().flat_map(|word| [word, "\n"]));
        }
    }
    tidy
}
