//! One attempt at one delivery: sign, post, follow vetted redirects, and describe what happened.

use super::destination::Destination;
use super::excerpt::Masks;
use super::profile::{Profile, parse_retry_after};
use super::signature::{Message, Signer};
use super::transport::{Client, Failure, Request, Response};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// Where and how to send: one revision of an endpoint, with its present secret.
pub struct Target {
    pub client: Arc<Client>,
    pub profile: Arc<Profile>,
    pub destination: Destination,
    pub signer: Signer,
    pub custom_headers: Vec<(HeaderName, HeaderValue)>,
    pub masks: Masks,
}

pub enum Outcome {
    Attempted(Attempt),
    /// Ends the delivery with no request made.
    Refused(String),
    /// This process ran short of something. The receiver is not at fault, so no attempt is used.
    Deferred,
    /// This server's way to the receiver is broken, for the reason given. No attempt is used.
    Postponed(String),
}

pub struct Attempt {
    pub started: SystemTime,
    pub duration: Duration,
    pub reply: Reply,
    pub error: Option<String>,
    pub excerpt: Option<String>,
    /// It failed on a connection or an access token that had gone stale. It is recorded, since it
    /// may have arrived, but uses no retry delay and does not count against the endpoint.
    pub is_excused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Status { code: u16, retry_after: Option<Duration> },
    BadRedirect { code: u16 },
    TimedOut,
    Unresolved,
    Broken,
}

/// Why an attempt has no response that counts.
enum Setback {
    Failed(Failure),
    BadRedirect(u16, String),
    /// A request was made, and the name that it was sent on to does not resolve.
    LostRedirect(String),
}

impl Attempt {
    pub fn status(&self) -> Option<u16> {
        match self.reply {
            Reply::Status { code, .. } | Reply::BadRedirect { code } => Some(code),
            _ => None,
        }
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.reply, Reply::Status { code: 200..300, .. })
    }
}

impl Target {
    pub async fn send(&self, message: &Message<'_>) -> Outcome {
        let (started, clock) = (SystemTime::now(), Instant::now());
        let (reply, error, excerpt) = match self.exchange(message, started, clock + self.profile.timeout).await {
            Ok(response) => (reply(&response), status_error(response.status), self.excerpt(&response)),
            Err(Setback::BadRedirect(code, why)) => {
                (Reply::BadRedirect { code }, Some(format!("redirect refused: {}", self.cleaned(&why))), None)
            }
            Err(Setback::Failed(Failure::OutOfResources)) => return Outcome::Deferred,
            Err(Setback::Failed(Failure::PrivateAddress)) => {
                return Outcome::Refused(refusal(&self.destination.private_address_error().detail));
            }
            Err(Setback::Failed(Failure::Unresolved(why))) => (Reply::Unresolved, Some(format!("DNS: {why}")), None),
            Err(Setback::LostRedirect(why)) => (Reply::Broken, Some(format!("DNS: {}", self.cleaned(&why))), None),
            Err(Setback::Failed(Failure::TimedOut(phase))) => {
                (Reply::TimedOut, Some(format!("{phase}: timed out after {:?}", self.profile.timeout)), None)
            }
            Err(Setback::Failed(Failure::Broken(phase, why))) => {
                (Reply::Broken, Some(format!("{phase}: {}", self.cleaned(&why))), None)
            }
        };
        Outcome::Attempted(Attempt { started, duration: clock.elapsed(), reply, error, excerpt, is_excused: false })
    }

    /// Follows redirects to the response that counts.
    async fn exchange(
        &self,
        message: &Message<'_>,
        started: SystemTime,
        deadline: Instant,
    ) -> Result<Response, Setback> {
        let unix_seconds = started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut destination = Cow::Borrowed(&self.destination);
        let (mut hops, mut redirected_by) = (0, None);
        loop {
            let at_home = hops == 0 || destination.url.origin() == self.destination.url.origin();
            let request = Request {
                destination: &destination,
                headers: &|| self.headers(message, unix_seconds, at_home),
                body: message.body,
                deadline,
                body_bytes_wanted: self.masks.bytes_needed(),
            };
            let response = self.client.post(&request).await.map_err(|failure| match (failure, redirected_by) {
                (Failure::PrivateAddress, Some(code)) => {
                    Setback::BadRedirect(code, destination.private_address_error().detail)
                }
                (Failure::Unresolved(why), Some(_)) => Setback::LostRedirect(why),
                (failure, _) => Setback::Failed(failure),
            })?;
            let code = response.status.as_u16();
            if self.profile.max_redirects == 0 || !matches!(code, 301 | 302 | 307 | 308) {
                return Ok(response);
            }
            let next = match response.header(header::LOCATION) {
                _ if hops == self.profile.max_redirects => Err(format!("The limit is {hops} redirects.")),
                Some(location) => destination.redirect(location),
                None => Err("It has no Location header.".to_owned()),
            };
            destination = Cow::Owned(next.map_err(|why| Setback::BadRedirect(code, why))?);
            (hops, redirected_by) = (hops + 1, Some(code));
        }
    }

    fn headers(&self, message: &Message, unix_seconds: u64, with_custom: bool) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(8 + self.custom_headers.len());
        if with_custom {
            headers.extend(self.custom_headers.iter().cloned());
        }
        // Some firewalls refuse a request that has none.
        headers.entry(header::ACCEPT).or_insert(const { HeaderValue::from_static("*/*") });
        headers.insert(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        headers.insert(header::USER_AGENT, self.profile.user_agent.clone());
        self.profile.signature.sign(&self.signer, message, unix_seconds, &mut headers);
        headers
    }

    fn excerpt(&self, response: &Response) -> Option<String> {
        match response.header(header::CONTENT_ENCODING) {
            Some(coding) if !coding.eq_ignore_ascii_case("identity") && !response.body.is_empty() => {
                self.masks.excerpt(format!("(a body compressed with {coding})").as_bytes())
            }
            _ => self.masks.excerpt(&response.body),
        }
    }

    /// For text that can quote the response.
    fn cleaned(&self, text: &str) -> String {
        self.masks.excerpt(text.as_bytes()).unwrap_or_default()
    }
}

pub fn refusal(detail: &str) -> String {
    format!("not sent: {detail}")
}

fn reply(response: &Response) -> Reply {
    let retry_after =
        response.header(header::RETRY_AFTER).and_then(|value| parse_retry_after(value, SystemTime::now()));
    Reply::Status { code: response.status.as_u16(), retry_after }
}

fn status_error(status: StatusCode) -> Option<String> {
    let reason = status.canonical_reason().unwrap_or_default();
    (!status.is_success()).then(|| format!("response: HTTP {} {reason}", status.as_u16()).trim_end().to_owned())
}
