//! Signing secrets and the three signature schemes.

use super::sealing::random_bytes;
use crate::invalid::Invalid;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use sha2::Sha256;
use std::ops::RangeInclusive;
use zeroize::Zeroizing;

const SECRET_PREFIX: &str = "whsec_";
const SECRET_LENGTH: RangeInclusive<usize> = 16..=256;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Split,
    Combined,
    Standard,
}

impl Scheme {
    pub fn named(name: &str) -> Self {
        serde_json::from_value(name.into()).expect("checked when the profile was saved")
    }
}

pub fn generate_secret() -> String {
    format!("{SECRET_PREFIX}{}", STANDARD.encode(random_bytes::<32>()))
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
    Ok(secret)
}

#[derive(Clone)]
pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    pub fn new(secret: &str, scheme: Scheme) -> Result<Self, String> {
        let key = Zeroizing::new(match scheme {
            Scheme::Split | Scheme::Combined => secret.as_bytes().to_vec(),
            Scheme::Standard => {
                STANDARD_PAD_INDIFFERENT.decode(secret.strip_prefix(SECRET_PREFIX).unwrap_or(secret)).map_err(|_| {
                    format!("The standard scheme needs a secret of \"{SECRET_PREFIX}\" followed by base64.")
                })?
            }
        });
        Ok(Self(Hmac::new_from_slice(&key).expect("HMAC takes a key of any length")))
    }

    fn digest(&self, fields: &[&str], body: &[u8]) -> [u8; 32] {
        let mut mac = self.0.clone();
        for field in fields {
            mac.update(field.as_bytes());
            mac.update(b".");
        }
        mac.update(body);
        mac.finalize().into_bytes().into()
    }
}

pub struct Signer {
    pub current: SigningKey,
    /// The secret that was rotated out, and the Unix second until which it also signs.
    pub previous: Option<(SigningKey, u64)>,
}

pub struct Message<'a> {
    pub event_id: &'a str,
    pub delivery_id: &'a str,
    pub body: &'a [u8],
}

/// A scheme with its header names, which are built once for a profile.
pub struct SignatureHeaders {
    scheme: Scheme,
    event_id: HeaderName,
    delivery_id: HeaderName,
    timestamp: HeaderName,
    signature: HeaderName,
}

impl SignatureHeaders {
    pub fn new(scheme: Scheme, prefix: &str) -> Option<Self> {
        let name = |suffix| HeaderName::try_from(format!("{prefix}{suffix}")).ok();
        Some(Self {
            scheme,
            event_id: name(if matches!(scheme, Scheme::Standard) { "id" } else { "event-id" })?,
            delivery_id: name("delivery-id")?,
            timestamp: name("timestamp")?,
            signature: name("signature")?,
        })
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn sign(&self, signer: &Signer, message: &Message, unix_seconds: u64, headers: &mut HeaderMap) {
        let mut set = |name: &HeaderName, value: &[u8]| {
            headers.insert(name.clone(), HeaderValue::from_bytes(value).expect("ids and digests are ASCII"));
        };
        let time = unix_seconds.to_string();
        let hex_digest = || {
            let mut digits = [0; 64];
            hex::encode_to_slice(signer.current.digest(&[&time], message.body), &mut digits)
                .expect("two digits a byte");
            digits
        };
        set(&self.event_id, message.event_id.as_bytes());
        match self.scheme {
            Scheme::Split => {
                set(&self.delivery_id, message.delivery_id.as_bytes());
                set(&self.timestamp, time.as_bytes());
                set(&self.signature, &[b"v1=", &hex_digest()[..]].concat());
            }
            Scheme::Combined => {
                set(&self.delivery_id, message.delivery_id.as_bytes());
                set(&self.signature, &[b"t=", time.as_bytes(), b",v1=", &hex_digest()].concat());
            }
            Scheme::Standard => {
                let overlapping = signer.previous.iter().filter(|(_, until)| unix_seconds < *until);
                let signatures: Vec<_> = std::iter::once(&signer.current)
                    .chain(overlapping.map(|(key, _)| key))
                    .map(|key| format!("v1,{}", STANDARD.encode(key.digest(&[message.event_id, &time], message.body))))
                    .collect();
                set(&self.timestamp, time.as_bytes());
                set(&self.signature, signatures.join(" ").as_bytes());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
    const BODY: &str = r#"{"id":"evt_1","type":"order.paid","schema_version":"1","created_at":"2026-07-16T10:30:00Z","livemode":true,"data":{"name":"Zoë"}}"#;
    const HEX: &str = "fee570f9a98a0907d8b4821d5ca0b14a14b87641cd57f2af55cd394cea630a9c";

    #[test]
    fn each_scheme_reproduces_the_vector() {
        for (scheme, expected) in [
            (Scheme::Split, format!("v1={HEX}")),
            (Scheme::Combined, format!("t=1784197800,v1={HEX}")),
            (Scheme::Standard, "v1,wjaKHenxpLXy1rr3YYwu/qRxQ/9EOPtdDkhpTzYyCBU=".to_owned()),
        ] {
            let signer = Signer { current: SigningKey::new(SECRET, scheme).unwrap(), previous: None };
            let message = Message { event_id: "evt_1", delivery_id: "dlv_1", body: BODY.as_bytes() };
            let mut headers = HeaderMap::new();
            SignatureHeaders::new(scheme, "X-").unwrap().sign(&signer, &message, 1_784_197_800, &mut headers);
            assert_eq!(headers["x-signature"], expected);
        }
    }
}
