//! What an endpoint shows to its origin beside a signature, and the authorities that it alone trusts.

use super::oauth2::{Grant, Tokens};
use super::pem;
use super::trust::{Authorities, Trust};
use crate::delivery::destination::Destination;
use crate::delivery::origins::AllowedOrigins;
use rustls::ClientConfig;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct Credentials {
    /// Keeps its connections and TLS sessions apart from all others. Never 0.
    pub id: u64,
    pub tls: ClientConfig,
    pub tokens: Option<Tokens>,
}

/// As they were saved, unsealed.
pub struct Saved<'a> {
    pub oauth2: Option<&'a str>,
    /// The chain and its key, in one PEM text.
    pub client_identity: Option<&'a str>,
    pub ca_certificate: Option<&'a str>,
}

impl Credentials {
    pub fn new(
        saved: &Saved,
        receiver: &Destination,
        trust: &Arc<Trust>,
        origins: &AllowedOrigins,
    ) -> Result<Self, String> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let authorities = saved.ca_certificate.map(Authorities::parse).transpose()?.map(Arc::new);
        let identity = saved.client_identity.map(|text| pem::identity(pem::certificates(text)?, text)).transpose()?;
        let tls = trust.config(authorities.clone(), identity);
        let tokens = saved.oauth2.map(|json| {
            let grant = Grant::from_saved(json);
            let mut server =
                grant.server(origins).map_err(|invalid| format!("The token URL is refused. {}", invalid.detail))?;
            server.origin.credentials = id;
            // The client certificate is for the receiver's origin alone.
            let tls = if server.url.origin() == receiver.url.origin() {
                tls.clone()
            } else {
                trust.config(authorities, None)
            };
            Ok::<_, String>(Tokens::new(grant, server, tls))
        });
        Ok(Self { id, tokens: tokens.transpose()?, tls })
    }
}
