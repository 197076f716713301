//! The head of a request and of a response.
//!
//! ureq's protocol core reads responses. It does not write requests, since it would put header
//! names in lower case, and receivers that look them up in a plain table would miss them.

use super::{Request, add_header};
use http::{HeaderMap, StatusCode};
use std::io;
use ureq_proto::client::state::RecvBody;
use ureq_proto::client::{Call, RecvResponseResult, SendRequestResult};
use url::Position;

/// The headers that we act on.
const ESSENTIAL: [&str; 5] = ["content-encoding", "content-length", "location", "retry-after", "transfer-encoding"];
const MAX_REMEMBERED: usize = 512;

pub struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub rest: Rest,
}

pub enum Rest {
    Body(Box<Call<RecvBody>>),
    Nothing { must_close: bool },
}

/// Reads one connection's heads. A busy receiver accepts request after request in the same bytes, which are parsed once.
#[derive(Default)]
pub struct Heads {
    last: Vec<u8>,
    /// Its status, if it was a success with no body that left the connection open.
    last_success: Option<StatusCode>,
}

pub fn write(request: &Request) -> String {
    let url = &request.destination.url;
    let mut head = String::with_capacity(url.as_str().len() + request.headers.len() + 64);
    head.extend(["POST ", &url[Position::BeforePath..], " HTTP/1.1\r\n"]);
    add_header(&mut head, "Host", &[&url[Position::BeforeHost..Position::AfterPort]]);
    add_header(&mut head, "Content-Length", &[&request.body.len().to_string()]);
    head.extend([request.headers, "\r\n"]);
    head
}

impl Heads {
    /// Removes interim responses, and the final head once all of it has arrived.
    pub fn take(&mut self, unread: &mut Vec<u8>) -> io::Result<Option<Head>> {
        if let Some(status) = self.last_success.filter(|_| *unread == self.last) {
            unread.clear();
            return Ok(Some(Head::bare(status, false)));
        }
        loop {
            unread.drain(..unread.len() - unread.trim_ascii_start().len());
            let Some((status, length)) = status(unread)?.zip(length(unread)) else { return Ok(None) };
            let text = &unread[..length];
            let is_final = !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS;
            let head = is_final.then(|| self.read(status, text));
            unread.drain(..length);
            if head.is_some() {
                return Ok(head);
            }
        }
    }

    fn read(&mut self, status: StatusCode, text: &[u8]) -> Head {
        let head = Head::parse(text).or_else(|| Head::parse(&essentials(status, text)));
        let head = head.unwrap_or_else(|| Head::bare(status, true));
        if status.is_success()
            && matches!(head.rest, Rest::Nothing { must_close: false })
            && text.len() <= MAX_REMEMBERED
        {
            text.clone_into(&mut self.last);
            self.last_success = Some(status);
        }
        head
    }
}

impl Head {
    /// A receiver that has said 2xx has the event, whatever became of the rest of its head.
    pub fn of_unfinished_success(unread: &[u8]) -> Option<Self> {
        status(unread).ok().flatten().filter(StatusCode::is_success).map(|status| Self::bare(status, true))
    }

    fn bare(status: StatusCode, must_close: bool) -> Self {
        Self { status, headers: HeaderMap::new(), rest: Rest::Nothing { must_close } }
    }

    fn parse(text: &[u8]) -> Option<Self> {
        // It reads only after it has written, and any request but HEAD has its response framed as ours is.
        let mut call = Call::new(http::Request::new(())).ok()?.proceed();
        call.write(&mut [0; 64]).ok()?;
        let SendRequestResult::RecvResponse(mut call) = call.proceed().ok()?? else { return None };
        let (parts, ()) = call.try_response(text, false).ok()?.1?.into_parts();
        let rest = match call.proceed()? {
            RecvResponseResult::Cleanup(call) => Rest::Nothing { must_close: call.must_close_connection() },
            RecvResponseResult::Redirect(call) => Rest::Nothing { must_close: call.must_close_connection() },
            RecvResponseResult::RecvBody(call) => Rest::Body(call.into()),
        };
        Some(Self { status: parts.status, headers: parts.headers, rest })
    }
}

/// `None` until the status line is whole.
fn status(unread: &[u8]) -> io::Result<Option<StatusCode>> {
    let no_status_line = || malformed("it has no status line");
    if !unread.iter().zip(b"HTTP/").all(|(found, expected)| found == expected) {
        return Err(no_status_line());
    }
    let Some(end) = memchr::memchr(b'\n', unread) else { return Ok(None) };
    let code = unread[..end].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).nth(1);
    code.and_then(|code| StatusCode::from_bytes(code).ok()).map(Some).ok_or_else(no_status_line)
}

/// With the empty line that ends the head.
fn length(unread: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', unread).find_map(|at| match unread[at + 1..] {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}

/// For a head with folded, broken or too many lines. Its framing is in doubt, so the connection is closed.
fn essentials(status: StatusCode, text: &[u8]) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {} \r\nConnection: close\r\n", status.as_u16()).into_bytes();
    for line in text.split(|&byte| byte == b'\n') {
        let Some((name, value)) = memchr::memchr(b':', line).map(|colon| line.split_at(colon)) else { continue };
        let name = name.trim_ascii_end();
        if ESSENTIAL.iter().any(|essential| name.eq_ignore_ascii_case(essential.as_bytes())) {
            head.extend([name, value.trim_ascii_end(), b"\r\n"].concat());
        }
    }
    head.extend(b"\r\n");
    head
}

pub fn malformed(why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it is not valid HTTP/1.1 ({why})"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_head_that_only_resembles_the_last_is_read_afresh() {
        let mut heads = Heads::default();
        let mut read = |text: &str| {
            let mut unread = text.as_bytes().to_vec();
            let head = heads.take(&mut unread).unwrap().unwrap();
            (head.status.as_u16(), matches!(head.rest, Rest::Nothing { must_close: false }), unread.len())
        };
        let accepted = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
        for (text, expected) in [
            (accepted.replace("200", "500"), (500, true, 0)),
            (accepted.replace(": 0", ": 2"), (200, false, 0)),
            (accepted.replace("1.1", "1.0"), (200, false, 0)),
            (format!("{accepted}more"), (200, true, 4)),
        ] {
            assert_eq!([read(accepted), read(accepted)], [(200, true, 0); 2]);
            assert_eq!([read(&text), read(&text)], [expected; 2], "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_2xx_status_line_is_a_success_whatever_follows_it(
            code in 200..300_u16,
            rest in r"((Content-Length|Transfer-Encoding|X|)[: \t\x00é0-9a-c,-]{0,6}(\r\n|\n|\r)){0,6}",
        ) {
            let mut unread = format!("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 {code} Fine\r\n{rest}").into_bytes();
            let head = Heads::default().take(&mut unread).unwrap().or_else(|| Head::of_unfinished_success(&unread));
            prop_assert_eq!(head.unwrap().status.as_u16(), code);
        }
    }
}
