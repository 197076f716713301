//! Access tokens from the client credentials grant of RFC 6749.

mod grant;

pub use grant::Grant;

use super::failure::{Failure, Phase};
use super::{Client, Request, Response, add_header};
use crate::delivery::destination::Destination;
use crate::delivery::excerpt::Masks;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use rustls::ClientConfig;
use serde_json::Value;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::OnceCell;
use tokio::time::timeout_at;
use url::form_urlencoded::{Serializer, byte_serialize};
use zeroize::Zeroizing;

const MAX_RESPONSE: usize = 64 * 1024;
const MAX_TOKEN: usize = 16 * 1024;
/// For a server that names no lifetime. A token that ends sooner is renewed on the receiver's 401.
const USUAL_LIFETIME: f64 = 3600.0;
const MAX_LIFETIME: f64 = 86_400.0;
/// A token is renewed this many seconds early, or a tenth of its lifetime if that is less.
const MARGIN: f64 = 30.0;
/// The errors of RFC 6749 and RFC 8707. Nothing else of a response is shown, since it may hold a secret.
const ERRORS: [&str; 8] = [
    "access_denied",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "unsupported_grant_type",
];

pub struct Token {
    pub value: Zeroizing<String>,
    pub masks: Masks,
    renew_at: Instant,
    is_rejected: AtomicBool,
}

type Fetch = OnceCell<Result<Arc<Token>, Failure>>;

pub struct Tokens {
    grant: Grant,
    server: Destination,
    tls: ClientConfig,
    /// Servers must take the secret in a header, but many take it only in the body.
    sends_secret_in_body: AtomicBool,
    /// Those who ask while it runs share its result.
    latest: Mutex<Arc<Fetch>>,
}

impl Token {
    /// The next request gets a new one.
    pub fn reject(&self) {
        self.is_rejected.store(true, Ordering::Relaxed);
    }

    fn is_good(&self) -> bool {
        !self.is_rejected.load(Ordering::Relaxed) && Instant::now() < self.renew_at
    }

    fn parse(response: &Response, asked_at: Instant) -> Result<Self, String> {
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let error = ERRORS.iter().find(|known| body["error"] == **known);
        let error = error.map(|error| format!(" ({error})")).unwrap_or_default();
        if !response.status.is_success() {
            return Err(format!("HTTP {}{error}", response.status.as_u16()));
        }
        let value =
            body["access_token"].as_str().ok_or(format!("it is not a JSON object with an access_token{error}"))?;
        if !(1..=MAX_TOKEN).contains(&value.len()) || !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(format!("the access_token must have 1 to {MAX_TOKEN} printable ASCII characters"));
        }
        // Some servers send the number as a string.
        let lifetime = body["expires_in"].as_f64().or_else(|| body["expires_in"].as_str()?.trim().parse().ok());
        let lifetime = lifetime.filter(|seconds| *seconds > 0.0).unwrap_or(USUAL_LIFETIME).min(MAX_LIFETIME);
        let mut masks = Masks::default();
        masks.add_however_short(value);
        Ok(Self {
            value: Zeroizing::new(value.to_owned()),
            masks,
            renew_at: asked_at + Duration::from_secs_f64(lifetime - MARGIN.min(lifetime / 10.0)),
            is_rejected: AtomicBool::new(false),
        })
    }
}

impl Tokens {
    pub fn new(grant: Grant, server: Destination, tls: ClientConfig) -> Self {
        Self { grant, server, tls, sends_secret_in_body: AtomicBool::new(false), latest: Mutex::default() }
    }

    pub fn cached(&self) -> Option<Arc<Token>> {
        good_token(&self.latest.lock())
    }

    pub async fn get(&self, client: &Client, user_agent: &str, deadline: Instant) -> Result<Arc<Token>, Failure> {
        let fetch = {
            let mut latest = self.latest.lock();
            if let Some(token) = good_token(&latest) {
                return Ok(token);
            } else if latest.initialized() {
                *latest = Arc::default();
            }
            latest.clone()
        };
        // Boxed, or every request would carry the state of a second one. The fetch names its own timeout, so it ends first.
        let fetching = fetch.get_or_init(|| self.fetch(client, user_agent, deadline));
        let result = Box::pin(timeout_at(deadline.into(), fetching)).await;
        result.map_err(|_| Failure::TimedOut(Phase::Response))?.clone()
    }

    async fn fetch(&self, client: &Client, user_agent: &str, deadline: Instant) -> Result<Arc<Token>, Failure> {
        let (asked_at, in_body) = (Instant::now(), self.sends_secret_in_body.load(Ordering::Relaxed));
        let mut response = self.ask(client, user_agent, in_body, deadline).await?;
        if matches!(response.status.as_u16(), 400 | 401 | 403) {
            let other_way = self.ask(client, user_agent, !in_body, deadline).await?;
            if other_way.status.is_success() {
                self.sends_secret_in_body.store(!in_body, Ordering::Relaxed);
                response = other_way;
            }
        }
        Token::parse(&response, asked_at).map(Arc::new).map_err(|why| Failure::Broken(Phase::Response, why))
    }

    async fn ask(
        &self,
        client: &Client,
        user_agent: &str,
        in_body: bool,
        deadline: Instant,
    ) -> Result<Response, Failure> {
        let (headers, body) = self.request(user_agent, in_body);
        let request = Request {
            destination: &self.server,
            tls: Some(&self.tls),
            headers: &headers,
            body: body.as_bytes(),
            deadline,
            body_bytes_wanted: MAX_RESPONSE,
            needs_body: true,
            // Tokens are asked for too seldom for a pooled connection to be worth its risk.
            needs_new_connection: true,
        };
        client.post(&request).await
    }

    fn request(&self, user_agent: &str, in_body: bool) -> (Zeroizing<String>, Zeroizing<String>) {
        let (grant, mut headers, mut form) = (&self.grant, Zeroizing::default(), Serializer::new(String::new()));
        add_header(&mut headers, "Accept", &["application/json"]);
        add_header(&mut headers, "Content-Type", &["application/x-www-form-urlencoded"]);
        add_header(&mut headers, "User-Agent", &[user_agent]);
        form.append_pair("grant_type", "client_credentials").extend_pairs(&grant.parameters);
        if in_body {
            form.append_pair("client_id", &grant.client_id).append_pair("client_secret", &grant.client_secret);
        } else {
            let pair = byte_serialize(grant.client_id.as_bytes())
                .chain([":"])
                .chain(byte_serialize(grant.client_secret.as_bytes()));
            add_header(&mut headers, "Authorization", &["Basic ", &STANDARD.encode(pair.collect::<String>())]);
        }
        (headers, Zeroizing::new(form.finish()))
    }
}

fn good_token(fetch: &Fetch) -> Option<Arc<Token>> {
    fetch.get()?.as_ref().ok().filter(|token| token.is_good()).cloned()
}
