//! One attempt at one delivery: sign, post, follow vetted redirects, and describe what happened.

mod call;
mod excuses;

pub use excuses::Excuses;

use super::destination::Destination;
use super::envelope::Body;
use super::excerpt::Masks;
use super::profile::Profile;
use super::signature::{Message, Signer};
use super::template::Template;
use super::transport::Client;
use super::transport::credentials::Credentials;
use call::Call;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use zeroize::Zeroizing;

/// Where and how to send: one revision of an endpoint, with its present secret and credentials.
pub struct Target {
    pub client: Arc<Client>,
    pub excuses: Arc<Excuses>,
    pub profile: Arc<Profile>,
    pub destination: Destination,
    pub signer: Signer,
    pub credentials: Option<Arc<Credentials>>,
    pub custom_headers: Vec<(String, Zeroizing<String>)>,
    pub masks: Masks,
    pub template: Option<Template>,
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
    pub async fn send(&self, event_id: &str, delivery_id: &str, body: &Body, envelope: bool) -> Outcome {
        let rendered = match self.template.as_ref().map(|template| template.render(body.envelope())).transpose() {
            Ok(rendered) => rendered,
            Err(why) => return Outcome::Refused(refusal(&why)),
        };
        let body = rendered.as_ref().map_or_else(|| body.bytes(envelope), String::as_bytes);
        let message = &Message { event_id, delivery_id, body };
        let (started, clock) = (SystemTime::now(), Instant::now());
        let used = self.excuses.used_by(message.delivery_id);
        let mut call = Call::new(self, message, clock + self.profile.timeout, used);
        let result = call.exchange().await;
        let (reply, error, excerpt) = match call.describe(result) {
            Ok(description) => description,
            Err(outcome) => return outcome,
        };
        let is_excused = self.excuses.settle(message.delivery_id, used, call.used);
        Outcome::Attempted(Attempt { started, duration: clock.elapsed(), reply, error, excerpt, is_excused })
    }
}

pub fn refusal(detail: &str) -> String {
    format!("not sent: {detail}")
}
