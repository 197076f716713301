//! A profile as the sender needs it, and the retry policy that follows from it.

use super::attempt::{Attempt, Reply};
use super::signature::{Scheme, SignatureHeaders};
use serde::Deserialize;
use std::time::{Duration, SystemTime};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Profile {
    pub signature: SignatureHeaders,
    pub user_agent: String,
    pub timeout: Duration,
    pub max_redirects: u8,
    pub retry: RetryPolicy,
}

#[derive(Deserialize)]
pub struct RetryPolicy {
    retry_delay_seconds: Vec<f64>,
    jitter: f64,
    retry_statuses: Vec<u16>,
    honor_retry_after: bool,
    retry_after_shortens: bool,
    /// Whether a failure can pause the endpoint, and so must be counted at once.
    pub pauses: bool,
}

#[derive(Debug, PartialEq, Clone, Copy)]
pub enum Verdict {
    Success,
    Failed,
    Dead,
    RetryAfter(Duration),
}

impl Profile {
    pub fn from_json(json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Stored {
            scheme: Scheme,
            header_prefix: String,
            user_agent: String,
            timeout_seconds: f64,
            max_redirects: u8,
        }
        let stored: Stored = serde_json::from_str(json).ok()?;
        Some(Self {
            signature: SignatureHeaders::new(stored.scheme, &stored.header_prefix)?,
            user_agent: Some(stored.user_agent).filter(|text| !text.contains(char::is_control))?,
            timeout: Duration::try_from_secs_f64(stored.timeout_seconds).ok()?,
            max_redirects: stored.max_redirects,
            retry: serde_json::from_str(json).ok()?,
        })
    }
}

impl RetryPolicy {
    /// `earlier_attempts` leaves out those that were excused.
    pub fn judge(&self, attempt: &Attempt, earlier_attempts: usize) -> Verdict {
        let asked = match attempt.reply {
            _ if attempt.succeeded() => return Verdict::Success,
            _ if attempt.is_excused => return Verdict::RetryAfter(Duration::ZERO),
            Reply::Status { code, retry_after } if self.retry_statuses.contains(&code) => retry_after,
            Reply::Status { .. } | Reply::BadRedirect { .. } => return Verdict::Failed,
            Reply::TimedOut | Reply::Unresolved | Reply::Broken => None,
        };
        let Some(delay) = self.retry_delay_seconds.get(earlier_attempts) else {
            return Verdict::Dead;
        };
        let jittered = delay * (1.0 + self.jitter * attempt.jitter);
        let scheduled = Duration::try_from_secs_f64(jittered).unwrap_or_default();
        Verdict::RetryAfter(match asked.filter(|_| self.honor_retry_after) {
            Some(asked) if self.retry_after_shortens => asked,
            // Caches ask for a few seconds whatever the outage, which would use up every retry in a minute.
            asked => asked.unwrap_or_default().max(scheduled),
        })
    }
}

/// Reads whole seconds or an HTTP date. A date in the past means now.
pub fn parse_retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let value = value.trim();
    let wait = if !value.is_empty() && value.bytes().all(|b| b.is_ascii_digit()) {
        value.parse().map_or(MAX_RETRY_AFTER, Duration::from_secs)
    } else {
        httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default()
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn retry_after_is_read_capped_or_ignored() {
        let now = httpdate::parse_http_date("Thu, 16 Jul 2026 10:30:00 GMT").unwrap();
        for (value, seconds) in [
            (" 120 ", Some(120)),
            ("99999999999999999999999", Some(86_400)),
            ("Thu, 16 Jul 2026 10:31:00 GMT", Some(60)),
            ("Wed, 15 Jul 2026 10:31:00 GMT", Some(0)),
            ("-1", None),
            ("1.5", None),
            ("1e300", None),
            ("", None),
        ] {
            assert_eq!(parse_retry_after(value, now), seconds.map(Duration::from_secs), "{value}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_retry_after_exceeds_a_day(value in r"[0-9]{0,30}|\PC{0,30}|Thu, [0-9]{2} Jul [0-9]{4} [0-9:é]{8} GMT") {
            prop_assert!(parse_retry_after(&value, SystemTime::UNIX_EPOCH).is_none_or(|wait| wait <= MAX_RETRY_AFTER));
        }
    }
}
