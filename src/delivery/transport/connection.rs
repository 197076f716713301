//! One open connection. ureq's protocol core writes the requests and reads the responses.

use super::failure::{Failure, Phase};
use super::{Request, Response};
use bytes::Buf;
use futures_util::FutureExt;
use http::header::CONTENT_LENGTH;
use std::io::{self, ErrorKind};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout_at;
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};

/// Connections are replaced this often, so that a change in DNS is followed and vetted.
const MAX_AGE: Duration = Duration::from_secs(60);
/// The status decides the outcome, so a slow or long body is worth only this much.
const BODY_PATIENCE: Duration = Duration::from_secs(1);
const MAX_DRAINED: usize = 64 * 1024;
const MAX_HEAD: usize = 32 * 1024;
const READ_SIZE: usize = 4096;

pub trait Wire: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Wire for T {}

pub struct Connection {
    wire: Box<dyn Wire>,
    unread: Vec<u8>,
    opened: Instant,
    /// The thread whose runtime watches the socket.
    pub home: ThreadId,
    /// Whether anything has arrived since the last request began.
    pub heard_back: bool,
    /// Whether the last request and its response both came to their end.
    pub is_reusable: bool,
}

impl Connection {
    pub fn new(wire: Box<dyn Wire>) -> Self {
        Self {
            wire,
            unread: Vec::new(),
            opened: Instant::now(),
            home: thread::current().id(),
            heard_back: false,
            is_reusable: false,
        }
    }

    /// What a receiver says to an idle connection, such as a 408, would pass for the next response.
    /// The runtime knows whether anything has come, so this takes no system call.
    pub fn if_still_good(mut self) -> Option<Self> {
        let is_quiet = self.unread.is_empty() && self.read_more().now_or_never().is_none();
        (is_quiet && self.opened.elapsed() < MAX_AGE).then_some(self)
    }

    pub async fn post(&mut self, request: &Request<'_>) -> Result<Response, Failure> {
        self.heard_back = false;
        let (mut call, head) = write_head(request).expect("the URL and the headers were checked");
        // A receiver may answer before the body ends and then hang up or stop reading, so go on to read.
        let is_sent = matches!(timeout_at(request.deadline.into(), self.send(&head, request.body)).await, Ok(Ok(())));
        let head = Phase::Response.within(request.deadline, self.read_head(&mut call)).await?;
        let mut body = Vec::new();
        let must_close = match call.proceed().expect("the head has been read") {
            RecvResponseResult::Cleanup(call) => call.must_close_connection(),
            RecvResponseResult::Redirect(call) => call.must_close_connection(),
            RecvResponseResult::RecvBody(call) => {
                let deadline = request.deadline.min(Instant::now() + BODY_PATIENCE);
                // Boxed, or every request would carry its state.
                let reading = Box::pin(self.read_body(call, &mut body, request.body_bytes_wanted));
                !matches!(timeout_at(deadline.into(), reading).await, Ok(Ok(false)))
            }
        };
        self.is_reusable = is_sent && !must_close;
        Ok(Response { status: head.status, headers: head.headers, body })
    }

    /// A small request leaves in one TLS record and one system call.
    async fn send(&mut self, head: &[u8], body: &[u8]) -> io::Result<()> {
        self.wire.write_all_buf(&mut Buf::chain(head, body)).await?;
        self.wire.flush().await
    }

    /// Interim responses come first, and count towards the limit.
    async fn read_head(&mut self, call: &mut Call<RecvResponse>) -> io::Result<http::response::Parts> {
        let mut parsed = 0;
        // Nothing is unread yet, and even parsing nothing sets up a table of headers.
        self.read_more().await?;
        loop {
            let (used, head) = call.try_response(&self.unread[parsed..], false).map_err(malformed)?;
            parsed += used;
            if let Some(head) = head {
                self.unread.drain(..parsed);
                return Ok(head.into_parts().0);
            } else if used == 0 {
                self.read_more().await?;
            }
        }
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
            if drained > wanted + MAX_DRAINED {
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

    async fn read_more(&mut self) -> io::Result<()> {
        if self.unread.len() >= MAX_HEAD {
            return Err(malformed(format!("its head is longer than {MAX_HEAD} bytes")));
        }
        self.unread.reserve(READ_SIZE);
        if self.wire.read_buf(&mut self.unread).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.heard_back = true;
        Ok(())
    }
}

/// The body is the caller's to send, straight from where it is.
fn write_head(request: &Request) -> Result<(Call<RecvResponse>, Vec<u8>), ureq_proto::Error> {
    let mut headers = (request.headers)();
    headers.insert(CONTENT_LENGTH, request.body.len().into());
    let lines: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len()).sum();
    let mut head = vec![0; lines + request.destination.url.as_str().len() + "POST  HTTP/1.1\r\nhost: \r\n\r\n".len()];
    let mut outgoing = http::Request::new(());
    *outgoing.method_mut() = http::Method::POST;
    *outgoing.uri_mut() = request.destination.uri.clone();
    *outgoing.headers_mut() = headers;
    let mut call = Call::new(outgoing)?.proceed();
    let length = call.write(&mut head)?;
    head.truncate(length);
    let Some(SendRequestResult::SendBody(mut call)) = call.proceed()? else { unreachable!("JSON is never empty") };
    call.consume_direct_write(request.body.len())?;
    Ok((call.proceed().expect("that was the whole body"), head))
}

fn malformed(why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it is not valid HTTP/1.1 ({why})"))
}
