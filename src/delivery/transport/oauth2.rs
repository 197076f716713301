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

/// How the secret is sent. Servers must take the first, but many take only one of the others.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    EncodedBasic,
    Form,
    /// As `curl -u` sends it.
    PlainBasic,
}

/// What the server said.
struct Answer {
    response: Response,
    json: Value,
}

pub struct Tokens {
    grant: Grant,
    server: Destination,
    tls: ClientConfig,
    /// The one that last got a token.
    way: Mutex<Way>,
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

    fn parse(Answer { response, json: body }: &Answer, asked_at: Instant) -> Result<Self, String> {
        let error = ERRORS.iter().find(|known| body["error"] == **known);
        let error = error.map(|error| format!(" ({error})")).unwrap_or_default();
        if !response.status.is_success() {
            return Err(format!("HTTP {}{error}", response.status.as_u16()));
        } else if response.body.len() > MAX_RESPONSE {
            return Err(format!("it is longer than the limit of {MAX_RESPONSE} bytes"));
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

impl Answer {
    /// Whether the secret might be taken in another way. Some servers give their errors the status 200.
    fn may_refuse_the_way(&self) -> bool {
        let status = self.response.status;
        let is_refusal = matches!(status.as_u16(), 400 | 401 | 403 | 422)
            || status.is_success() && self.json["access_token"].is_null() && !self.json["error"].is_null();
        is_refusal && !matches!(self.json["error"].as_str(), Some("invalid_scope" | "invalid_target"))
    }
}

impl Tokens {
    pub fn new(grant: Grant, server: Destination, tls: ClientConfig) -> Self {
        Self { grant, server, tls, way: Way::EncodedBasic.into(), latest: Mutex::default() }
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
        let (asked_at, usual) = (Instant::now(), *self.way.lock());
        let plain = (self.basic_pair(Way::PlainBasic) != self.basic_pair(Way::EncodedBasic)).then_some(Way::PlainBasic);
        let mut answer = self.ask(client, user_agent, usual, deadline).await?;
        for way in [Way::EncodedBasic, Way::Form].into_iter().chain(plain).filter(|way| *way != usual) {
            if !answer.may_refuse_the_way() {
                break;
            }
            let other = self.ask(client, user_agent, way, deadline).await?;
            if other.json["access_token"].is_string() {
                *self.way.lock() = way;
            }
            // A refusal of the way says less than any other answer.
            if !other.may_refuse_the_way() {
                answer = other;
            }
        }
        Token::parse(&answer, asked_at).map(Arc::new).map_err(|why| Failure::Broken(Phase::Response, why))
    }

    async fn ask(&self, client: &Client, user_agent: &str, way: Way, deadline: Instant) -> Result<Answer, Failure> {
        let (headers, body) = self.request(user_agent, way);
        let request = Request {
            destination: &self.server,
            tls: Some(&self.tls),
            headers: &headers,
            body: body.as_bytes(),
            deadline,
            body_bytes_wanted: MAX_RESPONSE + 1,
            needs_body: true,
            // Tokens are asked for too seldom for a pooled connection to be worth its risk.
            needs_new_connection: true,
        };
        let response = client.post(&request).await?;
        match serde_json::from_str(String::from_utf8_lossy(&response.body).trim_start_matches('\u{feff}')) {
            Err(_) if response.status.is_success() && Instant::now() >= deadline => {
                Err(Failure::TimedOut(Phase::Response))
            }
            json => Ok(Answer { json: json.unwrap_or_default(), response }),
        }
    }

    fn request(&self, user_agent: &str, way: Way) -> (Zeroizing<String>, Zeroizing<String>) {
        let (grant, mut headers, mut form) = (&self.grant, Zeroizing::default(), Serializer::new(String::new()));
        add_header(&mut headers, "Accept", &["application/json"]);
        add_header(&mut headers, "Accept-Encoding", &["identity"]);
        add_header(&mut headers, "Content-Type", &["application/x-www-form-urlencoded"]);
        add_header(&mut headers, "User-Agent", &[user_agent]);
        form.append_pair("grant_type", "client_credentials").extend_pairs(&grant.parameters);
        if way == Way::Form {
            form.append_pair("client_id", &grant.client_id).append_pair("client_secret", &grant.client_secret);
        } else {
            add_header(&mut headers, "Authorization", &["Basic ", &STANDARD.encode(self.basic_pair(way))]);
        }
        (headers, Zeroizing::new(form.finish()))
    }

    fn basic_pair(&self, way: Way) -> Zeroizing<String> {
        let (id, secret) = (&self.grant.client_id, &self.grant.client_secret);
        Zeroizing::new(match way {
            Way::PlainBasic => format!("{id}:{secret}"),
            _ => byte_serialize(id.as_bytes()).chain([":"]).chain(byte_serialize(secret.as_bytes())).collect(),
        })
    }
}

fn good_token(fetch: &Fetch) -> Option<Arc<Token>> {
    fetch.get()?.as_ref().ok().filter(|token| token.is_good()).cloned()
}
