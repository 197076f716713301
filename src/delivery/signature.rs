//! The signature schemes, and the headers that carry them.

mod secret;

pub use secret::{SigningKey, generate_secret, parse_secret};

use super::transport::add_header;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderName;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Scheme {
    Split,
    Combined,
    Standard,
    StandardEd25519,
}

impl Scheme {
    pub fn named(name: &str) -> Self {
        serde_json::from_value(name.into()).expect("checked when the profile was saved")
    }
}

pub struct Signer {
    pub current: SigningKey,
    /// The secret that was rotated out, and the Unix second until which it also signs.
    pub previous: Option<Box<(SigningKey, u64)>>,
}

pub struct Message<'a> {
    pub event_id: &'a str,
    pub delivery_id: &'a str,
    pub body: &'a [u8],
}

/// A scheme with its header names, which are built once for a profile.
pub struct SignatureHeaders {
    scheme: Scheme,
    /// Of the event's id, the delivery's, the timestamp and the signature.
    names: [String; 4],
}

impl SignatureHeaders {
    pub fn new(scheme: Scheme, prefix: &str) -> Option<Self> {
        HeaderName::try_from(prefix).ok()?;
        let suffixes = match scheme {
            Scheme::Split | Scheme::Combined => ["Event-Id", "Delivery-Id", "Timestamp", "Signature"],
            Scheme::Standard | Scheme::StandardEd25519 => ["id", "delivery-id", "timestamp", "signature"],
        };
        Some(Self { scheme, names: suffixes.map(|suffix| format!("{prefix}{suffix}")) })
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn sets(&self, name: &str) -> bool {
        self.names.iter().any(|ours| ours.eq_ignore_ascii_case(name))
    }

    pub fn sign(&self, signer: &Signer, message: &Message, unix_seconds: u64, lines: &mut String) {
        let [event_id, delivery_id, timestamp, signature] = &self.names;
        let time = unix_seconds.to_string();
        let hex_digest = || data_encoding::HEXLOWER.encode(&signer.current.sign(&[&time], message.body));
        add_header(lines, event_id, &[message.event_id]);
        match self.scheme {
            Scheme::Split => {
                add_header(lines, delivery_id, &[message.delivery_id]);
                add_header(lines, timestamp, &[&time]);
                add_header(lines, signature, &["v1=", &hex_digest()]);
            }
            Scheme::Combined => {
                add_header(lines, delivery_id, &[message.delivery_id]);
                add_header(lines, signature, &["t=", &time, ",v1=", &hex_digest()]);
            }
            Scheme::Standard | Scheme::StandardEd25519 => {
                let version = if self.scheme == Scheme::Standard { "v1" } else { "v1a" };
                let overlapping = signer.previous.as_deref().filter(|(_, until)| unix_seconds < *until);
                let signatures: Vec<_> = std::iter::once(&signer.current)
                    .chain(overlapping.map(|(key, _)| key))
                    .map(|key| {
                        format!("{version},{}", STANDARD.encode(key.sign(&[message.event_id, &time], message.body)))
                    })
                    .collect();
                add_header(lines, timestamp, &[&time]);
                add_header(lines, signature, &[&signatures.join(" ")]);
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
            let mut headers = String::new();
            SignatureHeaders::new(scheme, "X-").unwrap().sign(&signer, &message, 1_784_197_800, &mut headers);
            assert!(headers.ends_with(&format!("ignature: {expected}\r\n")), "{headers}");
        }
    }
}
