//! Turns stored revisions into targets: URL vetted, secret and headers unsealed, profile attached.

mod credentials;

use crate::delivery::attempt::{Excuses, Target, refusal};
use crate::delivery::destination::Destination;
use crate::delivery::excerpt::Masks;
use crate::delivery::letter::Shape;
use crate::delivery::origins::AllowedOrigins;
use crate::delivery::profile::Profile;
use crate::delivery::sealing::Key;
use crate::delivery::signature::{Signer, SigningKey};
use crate::delivery::template::Template;
use crate::delivery::transport::Client;
use crate::delivery::transport::credentials::{Credentials, Saved};
use crate::delivery::transport::dns::Resolver;
use crate::delivery::transport::trust::Trust;
use crate::postgres::datum::{Bytes, Time};
use crate::postgres::spi::Row;
use crate::{key, settings};
use credentials::Cache;
use http::{HeaderName, HeaderValue};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Each takes about 20 kB. More are kept only if more requests may be in flight.
const MAX_IDLE_CONNECTIONS: usize = 4096;
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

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
    credentials: Cache,
    excuses: Arc<Excuses>,
    refreshed: Option<Instant>,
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
    /// For OAuth2, the client's identity and the authorities.
    credentials: [Option<Bytes>; 3],
    template: Option<String>,
    is_array: bool,
}

impl Targets {
    /// Also closes the open connections, which were vetted under the old settings.
    pub fn forget_settings(&mut self) {
        self.client.take().inspect(|client| client.keep_idle(0));
        self.credentials = Cache::default();
    }

    pub fn forget_profiles(&mut self) {
        self.profiles.clear();
    }

    /// Also lets go of whatever else has expired, so it is called often.
    pub fn keep_idle_connections(&mut self, descriptors: usize) {
        self.idle_connections = descriptors.min(MAX_IDLE_CONNECTIONS.max(settings::MAX_CONCURRENCY.get() as usize));
        let Some(client) = &self.client else { return };
        client.keep_idle(self.idle_connections);
        if self.refreshed.is_none_or(|at| at.elapsed() >= REFRESH_INTERVAL) {
            self.refreshed = Some(Instant::now());
            client.refresh();
            self.credentials.forget_unused();
            self.excuses.forget_expired();
        }
    }

    /// Whether a new worker would have to ask for a token that this one has.
    pub fn holds_access_token(&self) -> bool {
        self.credentials.holds_access_token
    }

    pub fn load(&mut self, revisions: Vec<i32>) -> Vec<(i32, Readiness)> {
        let stored = query!("targets", until_updated: "0.1.0/targets").rows(&[&revisions], Stored::read);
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
                signing_key(&open(sealed)?).ok().map(|key| Box::new((key, (until.0 as u64).div_ceil(1_000_000))))
            }
            _ => None,
        };
        let (mut custom_headers, mut masks) = (Vec::new(), Masks::default());
        for (name, sealed) in stored.header_names.iter().flatten().zip(stored.header_values.iter().flatten()) {
            let value = open(sealed)?;
            if HeaderName::try_from(name).is_err() || HeaderValue::from_bytes(value.as_bytes()).is_err() {
                return Err(refused("A custom header is not valid."));
            }
            masks.add(&value);
            custom_headers.push((name.clone(), value));
        }
        let mut destination = Destination::parse(&stored.url, stored.internal.then_some(origins))
            .map_err(|invalid| refused(&invalid.detail))?;
        let signer = Signer { current: signing_key(&secret)?, previous };
        let client = client.clone().map_err(Readiness::Locked)?;
        let credentials = self.credentials.get_or_build(&stored.credentials, || {
            let [oauth2, client_identity, ca_certificate] =
                stored.credentials.each_ref().map(|sealed| sealed.as_ref().map(open).transpose());
            let opened = [oauth2?, client_identity?, ca_certificate?];
            let [oauth2, client_identity, ca_certificate] =
                opened.each_ref().map(|text| text.as_deref().map(String::as_str));
            let saved = Saved { oauth2, client_identity, ca_certificate };
            Credentials::new(&saved, &destination, &client.trust, origins).map_err(|why| refused(&why))
        })?;
        destination.origin.credentials = credentials.as_ref().map_or(0, |credentials| credentials.id);
        Ok(Target {
            client,
            excuses: self.excuses.clone(),
            profile,
            destination,
            signer,
            credentials,
            custom_headers,
            masks,
            shape: match &stored.template {
                Some(json) => Shape::Template(Template::parse(json).map_err(|why| refused(&why))?),
                None if stored.is_array => Shape::Array,
                None => Shape::Plain,
            },
        })
    }

    fn client(&mut self) -> Result<Arc<Client>, String> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let client = Client::new(
            Trust::load(settings::ca_file().as_deref())?,
            Resolver::new(settings::nat64_prefixes()),
            settings::proxy(),
        );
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

/// The process may end before the last target is dropped, and its connections are to close cleanly.
impl Drop for Targets {
    fn drop(&mut self) {
        self.forget_settings();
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
            credentials: std::array::from_fn(|_| row.next()),
            template: row.next(),
            is_array: row.next(),
        }
    }
}
