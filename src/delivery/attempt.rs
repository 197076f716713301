//! One attempt at one delivery: sign, post, follow vetted redirects, and describe what happened.

use super::destination::Destination;
use super::excerpt::Masks;
use super::profile::{Profile, parse_retry_after};
use super::signature::{Message, Signer};
use super::transport::{Client, Failure, Request, Response};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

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
}

pub struct Attempt {
    pub started: SystemTime,
    pub duration: Duration,
    pub reply: Reply,
    pub error: Option<String>,
    pub excerpt: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Status { code: u16, retry_after: Option<Duration> },
    BadRedirect { code: u16 },
    TimedOut,
    Unresolved,
    Broken,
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

type Ending = (Reply, Option<String>, Option<String>);

impl Target {
    pub fn send(&self, message: &Message) -> Outcome {
        let (started, clock) = (SystemTime::now(), Instant::now());
        match self.exchange(message, started, clock + self.profile.timeout) {
            Ok((reply, error, excerpt)) => {
                // An error can quote the response, so it is cleaned like one.
                let error = error.and_then(|error| match reply {
                    Reply::Status { .. } => Some(error),
                    _ => self.masks.excerpt(error.as_bytes()),
                });
                Outcome::Attempted(Attempt { started, duration: clock.elapsed(), reply, error, excerpt })
            }
            Err(outcome) => outcome,
        }
    }

    fn exchange(&self, message: &Message, started: SystemTime, deadline: Instant) -> Result<Ending, Outcome> {
        let unix_seconds = started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut destination = Cow::Borrowed(&self.destination);
        let mut redirected_by = None;
        let mut hops = 0;
        let bad_redirect =
            |code, why| Ok((Reply::BadRedirect { code }, Some(format!("redirect refused: {why}")), None));
        loop {
            let at_home = hops == 0 || destination.url.origin() == self.destination.url.origin();
            let request = Request {
                destination: &destination,
                headers: &|| self.headers(message, unix_seconds, at_home),
                body: message.body,
                deadline,
                body_bytes_wanted: self.masks.bytes_needed(),
            };
            let response = match (self.client.post(&request), redirected_by) {
                (Ok(response), _) => response,
                (Err(Failure::PrivateAddress), Some(code)) => {
                    return bad_redirect(code, destination.private_address_error().detail);
                }
                (Err(failure), _) => return self.failed(failure),
            };
            let code = response.status.as_u16();
            if self.profile.max_redirects == 0 || !matches!(code, 301 | 302 | 307 | 308) {
                return Ok(self.answered(&response));
            }
            if hops == self.profile.max_redirects {
                return bad_redirect(code, format!("The limit is {hops} redirects."));
            }
            let location = response.header(header::LOCATION).ok_or_else(|| "It has no Location header.".to_owned());
            match location.and_then(|location| destination.redirect(location)) {
                Ok(next) => destination = Cow::Owned(next),
                Err(why) => return bad_redirect(code, why),
            }
            (hops, redirected_by) = (hops + 1, Some(code));
        }
    }

    fn headers(&self, message: &Message, unix_seconds: u64, with_custom: bool) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(8 + self.custom_headers.len());
        if with_custom {
            headers.extend(self.custom_headers.iter().cloned());
        }
        headers.insert(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        headers.insert(header::USER_AGENT, self.profile.user_agent.clone());
        self.profile.signature.sign(&self.signer, message, unix_seconds, &mut headers);
        headers
    }

    fn answered(&self, response: &Response) -> Ending {
        let retry_after =
            response.header(header::RETRY_AFTER).and_then(|value| parse_retry_after(value, SystemTime::now()));
        let error = (!response.status.is_success()).then(|| status_error(response.status));
        let excerpt = match response.header(header::CONTENT_ENCODING) {
            Some(coding) if !coding.eq_ignore_ascii_case("identity") && !response.body.is_empty() => {
                self.masks.excerpt(format!("(a body compressed with {coding})").as_bytes())
            }
            _ => self.masks.excerpt(&response.body),
        };
        (Reply::Status { code: response.status.as_u16(), retry_after }, error, excerpt)
    }

    fn failed(&self, failure: Failure) -> Result<Ending, Outcome> {
        let (reply, error) = match failure {
            Failure::OutOfResources => return Err(Outcome::Deferred),
            Failure::PrivateAddress => {
                return Err(Outcome::Refused(refusal(&self.destination.private_address_error().detail)));
            }
            Failure::Unresolved(why) => (Reply::Unresolved, format!("DNS: {why}")),
            Failure::TimedOut(phase) => {
                (Reply::TimedOut, format!("{phase}: timed out after {:?}", self.profile.timeout))
            }
            Failure::Broken(phase, why) => (Reply::Broken, format!("{phase}: {why}")),
        };
        Ok((reply, Some(error), None))
    }
}

pub fn refusal(detail: &str) -> String {
    format!("not sent: {detail}")
}

fn status_error(status: StatusCode) -> String {
    let reason = status.canonical_reason().unwrap_or_default();
    format!("response: HTTP {} {reason}", status.as_u16()).trim_end().to_owned()
}
