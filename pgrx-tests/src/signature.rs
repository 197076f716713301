//! Verifies signatures as a receiver would. It shares no code, and no HMAC crate, with the product.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::hmac;

use crate::Request;

/// A signature scheme, with its header prefix.
#[derive(Clone, Copy, Debug)]
pub enum Scheme {
    Split(&'static str),
    Combined(&'static str),
    Standard(&'static str),
}

impl Scheme {
    pub const DEFAULT: Self = Self::Split("X-Webhook-");
    pub const MAILDROPPA: Self = Self::Split("X-Maildroppa-");
    pub const MAILLAND: Self = Self::Combined("X-MLND-");
    pub const STANDARD: Self = Self::Standard("webhook-");

    pub fn verifies(self, request: &Request, secret: &str) -> bool {
        let Some(timestamp) = self.timestamp(request) else {
            return false;
        };
        let id = self.header(request, "id").unwrap_or_default();
        let expected = self.sign(secret, id, timestamp, &request.body);
        let given = self.header(request, "signature").unwrap_or_default();
        match self {
            Self::Standard(_) => given.split(' ').any(|signature| signature == expected),
            _ => given == expected,
        }
    }

    /// The Unix time that the request says it was signed at.
    pub fn timestamp(self, request: &Request) -> Option<u64> {
        let text = match self {
            Self::Combined(_) => {
                let signature = self.header(request, "signature")?;
                signature.strip_prefix("t=")?.split(',').next()?
            }
            _ => self.header(request, "timestamp")?,
        };
        text.parse().ok()
    }

    /// The value of the signature header. Only the standard scheme signs the id.
    pub fn sign(self, secret: &str, id: &str, timestamp: u64, body: &[u8]) -> String {
        let tag = |key: &[u8], prefix: String| {
            let key = hmac::Key::new(hmac::HMAC_SHA256, key);
            hmac::sign(&key, &[prefix.as_bytes(), body].concat())
        };
        let in_hex = || hex::encode(tag(secret.as_bytes(), format!("{timestamp}.")));
        match self {
            Self::Split(_) => format!("v1={}", in_hex()),
            Self::Combined(_) => format!("t={timestamp},v1={}", in_hex()),
            Self::Standard(_) => {
                let key = BASE64.decode(secret.trim_start_matches("whsec_"));
                let tag = tag(&key.expect("a base64 secret"), format!("{id}.{timestamp}."));
                format!("v1,{}", BASE64.encode(tag))
            }
        }
    }

    fn header<'a>(self, request: &'a Request, name: &str) -> Option<&'a str> {
        let (Self::Split(prefix) | Self::Combined(prefix) | Self::Standard(prefix)) = self;
        request.header(&format!("{prefix}{name}"))
    }
}
