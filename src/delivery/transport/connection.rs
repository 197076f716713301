//! One open connection, and an exchange on it.

use super::failure::{Failure, Phase};
use super::head::{self, Head, Heads, Rest, malformed};
use super::wire::Wire;
use super::{Request, Response};
use bytes::Buf;
use futures_util::FutureExt;
use http::StatusCode;
use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, ready};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use tokio::task::unconstrained;
use tokio::time::timeout_at;
use ureq_proto::BodyMode;
use ureq_proto::client::state::RecvBody;
use ureq_proto::client::{Call, RecvBodyResult};

/// Connections are replaced this often, so that a change in DNS is followed and vetted.
const MAX_AGE: Duration = Duration::from_secs(60);
/// No receiver's idle timeout is this short.
const MOMENT: Duration = Duration::from_millis(50);
/// The status decides the outcome, so a slow or long body is worth only this much.
const BODY_PATIENCE: Duration = Duration::from_secs(1);
const MAX_DRAINED: usize = 64 * 1024;
const MAX_HEAD: usize = 32 * 1024;

pub struct Connection {
    wire: Wire,
    unread: Vec<u8>,
    heads: Heads,
    opened: Instant,
    answers: u32,
    last_answer: Instant,
    /// The thread whose runtime watches the socket.
    pub home: ThreadId,
    runtime: Handle,
    /// Whether the last request and its response both came to their end.
    pub is_reusable: bool,
    /// The mark of a receiver that keeps no connection, and does not say so.
    pub closed_right_after_one_answer: bool,
}

impl Connection {
    pub fn new(wire: Wire) -> Self {
        let now = Instant::now();
        Self {
            wire,
            unread: Vec::new(),
            heads: Heads::default(),
            opened: now,
            answers: 0,
            last_answer: now,
            home: thread::current().id(),
            runtime: Handle::current(),
            is_reusable: false,
            closed_right_after_one_answer: false,
        }
    }

    /// What a receiver says to an idle connection, such as a 408, would pass for the next response.
    pub fn if_still_good(mut self) -> Option<Self> {
        let now = Instant::now();
        let is_good = now - self.opened < MAX_AGE
            // Once a task has used up its turn, the runtime would call every socket quiet.
            && unconstrained(self.read_more()).now_or_never().is_none()
            && (now - self.last_answer < MOMENT || self.wire.has_nothing_waiting());
        if is_good {
            return Some(self);
        }
        self.retire();
        None
    }

    pub async fn post(&mut self, request: &Request<'_>) -> Result<Response, Failure> {
        self.is_reusable = false;
        let request_head = head::write(request);
        let mut unsent = Buf::chain(request_head.as_bytes(), request.body);
        let (mut is_sent, mut received) = (None, 0);
        // A receiver may answer before the body ends, and then hang up or stop reading.
        let exchange = poll_fn(|cx| {
            if is_sent.is_none()
                && let Poll::Ready(result) = self.wire.poll_send(cx, &mut unsent)
            {
                is_sent = Some(result.is_ok());
            }
            self.poll_head(cx, &mut received)
        });
        let head = match Phase::Response.within(request.deadline, exchange).await {
            Ok(head) => head,
            Err(Failure::Broken(..)) if self.answers > 0 && received == 0 => {
                self.closed_right_after_one_answer = self.answers == 1 && self.last_answer.elapsed() < MOMENT * 10;
                return Err(Failure::StaleConnection);
            }
            // Part of the request may have left, so it counts.
            Err(Failure::OutOfResources) => return Err(Failure::Interrupted),
            Err(failure) => Head::of_unfinished_success(&self.unread).ok_or(failure)?,
        };
        // One that has accepted the event may still be reading it.
        if is_sent.is_none() && head.status.is_success() {
            let sending =
                Box::pin(timeout_at(request.deadline.into(), poll_fn(|cx| self.wire.poll_send(cx, &mut unsent))));
            is_sent = Some(matches!(sending.await, Ok(Ok(()))));
        }
        let mut body = Vec::new();
        let must_close = match head.rest {
            Rest::Nothing { must_close } => must_close,
            Rest::Body(call) => {
                let soon = request.deadline.min(Instant::now() + BODY_PATIENCE);
                let deadline = if request.needs_body { request.deadline } else { soon };
                // Boxed, or every request would carry its state.
                let reading = Box::pin(self.read_body(*call, &mut body, request.body_bytes_wanted));
                !matches!(timeout_at(deadline.into(), reading).await, Ok(Ok(false)))
            }
        };
        let may_be_stale = head.status == StatusCode::REQUEST_TIMEOUT && must_close && self.answers > 0;
        self.is_reusable = is_sent == Some(true) && !must_close && self.unread.is_empty();
        (self.answers, self.last_answer) = (self.answers + 1, Instant::now());
        self.unread.shrink_to(1024);
        Ok(Response { status: head.status, headers: head.headers, body, may_be_stale })
    }

    /// Closes it in the background, from any thread.
    pub fn retire(self) {
        self.runtime.spawn(self.wire.close_second());
    }

    /// Interim responses come first, and count towards the limit.
    fn poll_head(&mut self, cx: &mut Context, received: &mut usize) -> Poll<io::Result<Head>> {
        while *received < MAX_HEAD {
            *received += ready!(self.wire.poll_receive(cx, &mut self.unread))?;
            if let Some(head) = self.heads.take(&mut self.unread)? {
                return Poll::Ready(Ok(head));
            }
        }
        Poll::Ready(Err(head_too_long()))
    }

    /// Keeps the start of the body, and reads on for the connection's sake. Says whether to close it.
    async fn read_body(&mut self, mut call: Call<RecvBody>, start: &mut Vec<u8>, wanted: usize) -> io::Result<bool> {
        let mut drained = 0;
        while !call.can_proceed() || call.body_mode() == BodyMode::CloseDelimited {
            let kept = start.len();
            start.resize(kept + self.unread.len(), 0);
            let read = call.read(&self.unread, &mut start[kept..]);
            let (used, decoded) = read.inspect_err(|_| start.truncate(kept)).map_err(malformed)?;
            start.truncate(wanted.min(kept + decoded));
            self.unread.drain(..used);
            drained += used;
            if drained + self.unread.len() > wanted + MAX_DRAINED {
                return Ok(true);
            } else if used == 0 {
                self.read_more().await?;
            }
        }
        Ok(match call.proceed().expect("the body has ended") {
            RecvBodyResult::Cleanup(call) => call.must_close_connection(),
            RecvBodyResult::Redirect(call) => call.must_close_connection(),
        })
    }

    async fn read_more(&mut self) -> io::Result<usize> {
        poll_fn(|cx| self.wire.poll_receive(cx, &mut self.unread)).await
    }
}

fn head_too_long() -> io::Error {
    malformed(format!("its head is longer than {MAX_HEAD} bytes"))
}
