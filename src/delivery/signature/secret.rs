//! Signing secrets: how they are made, what may be imported, and the keys that they stand for.

use super::Scheme;
use crate::delivery::sealing::random_bytes;
use crate::invalid::Invalid;
use arrayvec::ArrayVec;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use std::ops::RangeInclusive;
use zeroize::Zeroizing;

const SECRET_PREFIX: &str = "whsec_";
const PRIVATE_KEY_PREFIX: &str = "whsk_";
const PUBLIC_KEY_PREFIX: &str = "whpk_";
const SECRET_LENGTH: RangeInclusive<usize> = 16..=256;
/// What Standard Webhooks specifies. A secret that is already stored signs whatever its length.
const STANDARD_KEY_BYTES: RangeInclusive<usize> = 24..=64;

pub fn generate_secret(scheme: Scheme) -> String {
    let prefix = if scheme == Scheme::StandardEd25519 { PRIVATE_KEY_PREFIX } else { SECRET_PREFIX };
    format!("{prefix}{}", STANDARD.encode(random_bytes::<32>()))
}

pub fn parse_secret(text: &str, scheme: Scheme) -> Result<&str, Invalid> {
    let secret = text.trim();
    let invalid =
        |detail: String| Invalid::new("invalid secret", detail, "Leave the secret out to have one generated.");
    if !SECRET_LENGTH.contains(&secret.len()) || !secret.bytes().all(|b| b.is_ascii_graphic()) {
        let (least, most) = SECRET_LENGTH.into_inner();
        return Err(invalid(format!("A secret has {least} to {most} ASCII characters, with no spaces.")));
    }
    SigningKey::new(secret, scheme).map_err(invalid)?;
    match standard_key(secret).map(|key| key.len()) {
        Some(bytes) if scheme == Scheme::Standard && !STANDARD_KEY_BYTES.contains(&bytes) => {
            let (least, most) = STANDARD_KEY_BYTES.into_inner();
            Err(invalid(format!(
                "The standard scheme needs {least} to {most} bytes, and this secret decodes to {bytes}."
            )))
        }
        _ => Ok(secret),
    }
}

pub enum SigningKey {
    Hmac(Hmac<Sha256>),
    Ed25519(Ed25519KeyPair),
}

impl SigningKey {
    pub fn new(secret: &str, scheme: Scheme) -> Result<Self, String> {
        let hmac = |key: &[u8]| Self::Hmac(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"));
        match scheme {
            Scheme::Split | Scheme::Combined => Ok(hmac(secret.as_bytes())),
            Scheme::Standard => (standard_key(secret).map(|key| hmac(&key)))
                .ok_or_else(|| format!("The standard scheme needs a secret of \"{SECRET_PREFIX}\" followed by base64.")),
            Scheme::StandardEd25519 => key_pair(secret).map(Self::Ed25519).ok_or_else(|| {
                format!(
                    "The standard_ed25519 scheme needs \"{PRIVATE_KEY_PREFIX}\" followed by the base64 of a private key: \
                    its 32 bytes, alone or followed by those of its public key."
                )
            }),
        }
    }

    pub fn public_key(&self) -> Option<String> {
        let Self::Ed25519(pair) = self else { return None };
        Some(format!("{PUBLIC_KEY_PREFIX}{}", STANDARD.encode(pair.public_key())))
    }

    /// Signs the fields and the body, joined by full stops.
    pub(super) fn sign(&self, fields: &[&str], body: &[u8]) -> ArrayVec<u8, 64> {
        let parts = fields.iter().flat_map(|field| [field.as_bytes(), b"."]).chain([body]);
        match self {
            Self::Hmac(mac) => parts.fold(mac.clone(), Mac::chain_update).finalize().into_bytes().into_iter().collect(),
            Self::Ed25519(pair) => pair.sign(&parts.collect::<Vec<_>>().concat()).as_ref().iter().copied().collect(),
        }
    }
}

fn standard_key(secret: &str) -> Option<Zeroizing<Vec<u8>>> {
    decode(secret.strip_prefix(SECRET_PREFIX).unwrap_or(secret))
}

fn key_pair(secret: &str) -> Option<Ed25519KeyPair> {
    match decode(secret.strip_prefix(PRIVATE_KEY_PREFIX)?)?.split_at_checked(32)? {
        (seed, []) => Ed25519KeyPair::from_seed_unchecked(seed).ok(),
        (seed, public) => Ed25519KeyPair::from_seed_and_public_key(seed, public).ok(),
    }
}

fn decode(base64: &str) -> Option<Zeroizing<Vec<u8>>> {
    STANDARD_PAD_INDIFFERENT.decode(base64).ok().map(Zeroizing::new)
}
