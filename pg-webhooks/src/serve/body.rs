//! Reads requests' bodies, within limits of size, time and memory.

use super::database::Session;
use super::problem::Problem;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};

/// For any body but events.
pub const USUAL_LIMIT: usize = 1 << 20;
/// A larger body is read only for a good token, and counts against `SHARED_BYTES`.
const SMALL: usize = 128 << 10;
const SHARED_BYTES: usize = 256 << 20;

pub struct Bodies {
    pub events_limit: usize,
    timeout: Duration,
    memory: Semaphore,
}

pub struct Received<'a> {
    pub bytes: Bytes,
    _memory: SemaphorePermit<'a>,
}

impl Bodies {
    pub fn new(events_limit: usize, timeout: Duration) -> Self {
        Self { events_limit, timeout, memory: Semaphore::new(SHARED_BYTES) }
    }

    pub async fn read(&self, body: Body, limit: usize, session: &Session) -> Result<Received<'_>, Problem> {
        let too_large =
            || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body exceeds the limit of {limit} bytes"));
        let size = body.size_hint().exact().map_or(limit, |size| size.try_into().unwrap_or(usize::MAX));
        if size > limit {
            return Err(too_large());
        }
        let counted = if size > SMALL { size as u32 } else { 0 };
        if counted > 0 {
            session.check().await?;
        }
        let read = async {
            let memory = self.memory.acquire_many(counted).await.expect("it is never closed");
            match Limited::new(body, limit).collect().await {
                Ok(collected) => Ok(Received { bytes: collected.to_bytes(), _memory: memory }),
                Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
                Err(_) => Err(Problem::new(StatusCode::BAD_REQUEST, "the body ended early or was badly framed")),
            }
        };
        let too_slow =
            |_| Problem::new(StatusCode::REQUEST_TIMEOUT, format!("the body took more than {:?}", self.timeout));
        tokio::time::timeout(self.timeout, read).await.map_err(too_slow)?
    }
}
