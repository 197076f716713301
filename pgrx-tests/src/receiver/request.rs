//! A request as it arrived.

use std::io::{BufRead, Read};
use std::time::Instant;

use serde_json::Value;

const MAX_HEADERS: usize = 64;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query string.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub arrived: Instant,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// Names compare without regard to case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let (_, value) = headers.find(|(found, _)| found.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).expect("a UTF-8 body")
    }

    /// Keys keep their order.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("a JSON body")
    }

    /// The envelope's `id`.
    #[track_caller]
    pub fn event_id(&self) -> String {
        self.envelope_text("id")
    }

    /// The envelope's `type`.
    #[track_caller]
    pub fn event_type(&self) -> String {
        self.envelope_text("type")
    }

    /// The envelope's `data`.
    #[track_caller]
    pub fn data(&self) -> Value {
        self.json()["data"].take()
    }

    #[track_caller]
    fn envelope_text(&self, key: &str) -> String {
        self.json()[key].as_str().expect("an envelope").to_owned()
    }

    /// `None` when the connection ends, or carries something other than HTTP.
    pub(super) fn read_head(stream: &mut impl BufRead) -> Option<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if stream.read_until(b'\n', &mut head).ok()? == 0 {
                return None;
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).ok()?;
        Some(Self {
            method: parsed.method?.into(),
            target: parsed.path?.into(),
            headers: (parsed.headers.iter())
                .map(|header| (header.name.into(), String::from_utf8_lossy(header.value).into()))
                .collect(),
            body: Vec::new(),
            arrived: Instant::now(),
        })
    }

    pub(super) fn content_length(&self) -> u64 {
        self.header("content-length").map_or(0, |length| length.parse().expect("a number"))
    }

    pub(super) fn read_body(mut self, stream: &mut impl Read) -> Option<Self> {
        let read = stream.take(self.content_length()).read_to_end(&mut self.body).ok()?;
        (read as u64 == self.content_length()).then_some(self)
    }
}
