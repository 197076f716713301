//! One attempt at one delivery: sign, post, follow vetted redirects, and describe what happened.

mod call;
mod excuses;

pub use excuses::Excuses;

use super::destination::Destination;
use super::excerpt::Masks;
use super::letter::{Letter, Shape};
use super::profile::Profile;
use super::signature::{Message, Signer};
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
    pub shape: Shape,
}

#[derive(Clone)]
pub enum Outcome {
    Attempted(Attempt),
    /// Ends the delivery with no request made.
    Refused(String),
    /// This process ran short of something. The receiver is not at fault, so no attempt is used.
    Deferred,
    /// This server's way to the receiver is broken, for the reason given. No attempt is used.
    Postponed(String),
}

#[derive(Clone)]
pub struct Attempt {
    pub started: SystemTime,
    pub duration: Duration,
    pub reply: Reply,
    pub error: Option<String>,
    pub excerpt: Option<String>,
    /// It failed on a connection or an access token that had gone stale. It is recorded, since it
    /// may have arrived, but uses no retry delay and does not count against the endpoint.
    pub is_excused: bool,
    /// From -1 to 1. It is drawn once, so that the rows of a batch are retried together.
    pub jitter: f64,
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
    /// There is one letter, unless the shape is an array.
    pub async fn send(&self, letters: &[Letter<'_>]) -> Outcome {
        let [event_id, delivery_id] = self.shape.ids(letters);
        let body = match self.shape.body(letters) {
            Ok(body) => body,
            Err(why) => return Outcome::Refused(refusal(&why)),
        };
        let message = &Message { event_id: &event_id, delivery_id: &delivery_id, body: &body };
        let (started, clock) = (SystemTime::now(), Instant::now());
        let used = self.excuses.used_by(letters[0].delivery_id);
        let mut call = Call::new(self, message, clock + self.profile.timeout, used);
        let result = call.exchange().await;
        let (reply, error, excerpt) = match call.describe(result) {
            Ok(description) => description,
            Err(outcome) => return outcome,
        };
        let is_excused = self.excuses.settle(letters[0].delivery_id, used, call.used);
        let jitter = rand::random_range(-1.0..=1.0);
        Outcome::Attempted(Attempt { started, duration: clock.elapsed(), reply, error, excerpt, is_excused, jitter })
    }
}

pub fn refusal(detail: &str) -> String {
    format!("not sent: {detail}")
}
