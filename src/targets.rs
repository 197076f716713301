//! Turns stored revisions into targets: URL vetted, secret and headers unsealed, profile attached.

use crate::delivery::attempt::{Target, refusal};
use crate::delivery::destination::Destination;
use crate::delivery::excerpt::Masks;
use crate::delivery::origins::AllowedOrigins;
use crate::delivery::profile::Profile;
use crate::delivery::sealing::Key;
use crate::delivery::signature::{Signer, SigningKey};
use crate::delivery::transport::{Client, trust};
use crate::postgres::datum::{Bytes, Time};
use crate::postgres::spi::Row;
use crate::{key, settings};
use http::{HeaderName, HeaderValue};
use std::collections::HashMap;
use std::sync::Arc;

pub enum Readiness {
    Ready(Arc<Target>),
    /// Its deliveries end with this error.
    Refused(String),
    /// Its deliveries wait, because the fault is this server's.
    Locked(String),
}

#[derive(Default)]
pub struct Targets {
    client: Option<Arc<Client>>,
    idle_connections: usize,
    profiles: HashMap<String, Arc<Profile>>,
}

struct Stored {
    revision: i32,
    url: String,
    internal: bool,
    profile: String,
    header_names: Vec<Option<String>>,
    header_values: Vec<Option<Bytes>>,
    secret: Option<Bytes>,
    previous_secret: Option<Bytes>,
    previous_until: Option<Time>,
}

impl Targets {
    /// Also closes the open connections, which were vetted under the old settings.
    pub fn forget_settings(&mut self) {
        self.client.take().inspect(|client| client.keep_idle(0));
    }

    pub fn forget_profiles(&mut self) {
        self.profiles.clear();
    }

    pub fn keep_idle_connections(&mut self, limit: usize) {
        self.idle_connections = limit;
        self.client.iter().for_each(|client| client.keep_idle(limit));
    }

    /// Whether a new worker would have to ask for a token that this one has.
    pub fn holds_access_token(&self) -> bool {
        false
    }

    pub fn load(&mut self, revisions: Vec<i32>) -> Vec<(i32, Readiness)> {
        let stored = query!("targets").rows(&[&revisions], Stored::read);
        let (key, origins, client) = (key::stored().ok().flatten(), settings::allowed_origins(), self.client());
        let prepare = |stored: Stored| {
            let target = self.build(&stored, key.as_ref(), &origins, &client);
            (stored.revision, target.map_or_else(|unready| unready, |target| Readiness::Ready(target.into())))
        };
        stored.into_iter().map(prepare).collect()
    }

    fn build(
        &mut self,
        stored: &Stored,
        key: Option<&Key>,
        origins: &AllowedOrigins,
        client: &Result<Arc<Client>, String>,
    ) -> Result<Target, Readiness> {
        let refused = |detail: &str| Readiness::Refused(refusal(detail));
        let open = |sealed: &Bytes| {
            key.and_then(|key| key.open(&sealed.0))
                .ok_or_else(|| Readiness::Locked("the key that seals webhook secrets is missing or wrong".into()))
        };
        let secret = open(stored.secret.as_ref().ok_or_else(|| refused("There is no signing secret."))?)?;
        let profile = self.profile(&stored.profile).ok_or_else(|| refused("The endpoint's profile is missing."))?;
        let signing_key =
            |secret: &str| SigningKey::new(secret, profile.signature.scheme()).map_err(|why| refused(&why));
        let previous = match (&stored.previous_secret, stored.previous_until) {
            (Some(sealed), Some(until)) => {
                signing_key(&open(sealed)?).ok().map(|key| (key, (until.0 as u64).div_ceil(1_000_000)))
            }
            _ => None,
        };
        let (mut custom_headers, mut masks) = (Vec::new(), Masks::default());
        for (name, sealed) in stored.header_names.iter().flatten().zip(stored.header_values.iter().flatten()) {
            let value = open(sealed)?;
            let (Ok(name), Ok(mut header)) = (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes()))
            else {
                return Err(refused("A custom header is not valid."));
            };
            header.set_sensitive(true);
            custom_headers.push((name, header));
            masks.add(&value);
        }
        Ok(Target {
            destination: Destination::parse(&stored.url, stored.internal.then_some(origins))
                .map_err(|invalid| refused(&invalid.detail))?,
            signer: Signer { current: signing_key(&secret)?, previous },
            client: client.clone().map_err(Readiness::Locked)?,
            profile,
            custom_headers,
            masks,
        })
    }

    fn client(&mut self) -> Result<Arc<Client>, String> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let client = Client::new(trust::tls_config(settings::ca_file().as_deref())?, settings::proxy());
        client.keep_idle(self.idle_connections);
        Ok(self.client.insert(client.into()).clone())
    }

    fn profile(&mut self, name: &str) -> Option<Arc<Profile>> {
        if !self.profiles.contains_key(name) {
            let profile =
                Profile::from_json(&query!("profile", until_updated: "0.1.0/profile").first::<String>(&[&name])?)?;
            self.profiles.insert(name.to_owned(), profile.into());
        }
        self.profiles.get(name).cloned()
    }
}

impl Stored {
    fn read(row: &Row) -> Self {
        Self {
            revision: row.next(),
            url: row.next(),
            internal: row.next(),
            profile: row.next(),
            header_names: row.next(),
            header_values: row.next(),
            secret: row.next(),
            previous_secret: row.next(),
            previous_until: row.next(),
        }
    }
}
