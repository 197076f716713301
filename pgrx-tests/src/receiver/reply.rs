//! What the receiver does with a request.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Holds replies back until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    fn pass(&self, receiver_gone: &AtomicBool) {
        let mut open = self.0.0.lock();
        while !*open && !receiver_gone.load(Ordering::SeqCst) {
            self.0.1.wait_for(&mut open, Duration::from_secs(1));
        }
    }
}

#[derive(Clone)]
enum Body {
    Whole(Vec<u8>),
    /// One chunk after another, for as long as the client reads.
    Endless {
        chunk: usize,
        pause: Duration,
    },
}

#[derive(Clone)]
pub struct Reply {
    /// Without one, the body is written as it is, with no head.
    status: Option<u16>,
    headers: Vec<u8>,
    body: Body,
    delay: Duration,
    gate: Option<Gate>,
    pub(super) closes: bool,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status: Some(status), closes: false, ..Self::close() }
    }

    pub fn ok() -> Self {
        Self::status(200)
    }

    pub fn redirect(status: u16, location: &str) -> Self {
        Self::status(status).header("Location", location)
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::close().after(&Gate::default())
    }

    /// Closes the connection without a word.
    pub fn close() -> Self {
        Self::raw("")
    }

    /// Writes exactly these bytes, then closes the connection.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            status: None,
            headers: Vec::new(),
            body: Body::Whole(bytes.into()),
            delay: Duration::ZERO,
            gate: None,
            closes: true,
        }
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let line = [name.as_bytes(), b": ", value.as_ref(), b"\r\n"];
        self.headers.extend(line.concat());
        self
    }

    pub fn body(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.body = Body::Whole(bytes.into());
        self
    }

    /// A body that never ends, as fast as the client takes it.
    pub fn endless_body(mut self) -> Self {
        let (chunk, pause) = (16 * 1024, Duration::ZERO);
        self.body = Body::Endless { chunk, pause };
        self
    }

    /// A body that never ends, one byte at a time.
    pub fn dripping_body(mut self, pause: Duration) -> Self {
        self.body = Body::Endless { chunk: 1, pause };
        self
    }

    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Hangs until the gate is opened.
    pub fn after(mut self, gate: &Gate) -> Self {
        self.gate = Some(gate.clone());
        self
    }

    /// Closes the connection afterwards, without announcing it.
    pub fn then_close(mut self) -> Self {
        self.closes = true;
        self
    }

    pub(super) fn wait(&self, receiver_gone: &AtomicBool) {
        if let Some(gate) = &self.gate {
            gate.pass(receiver_gone);
        }
        sleep(self.delay);
    }

    pub(super) fn write(&self, stream: &mut impl Write) -> io::Result<()> {
        let mut send = |bytes: &[u8]| stream.write_all(bytes).and_then(|()| stream.flush());
        match &self.body {
            Body::Whole(body) => {
                let head = self.head(&format!("Content-Length: {}", body.len()));
                send(&[&head[..], body].concat())
            }
            Body::Endless { chunk, pause } => {
                send(&self.head("Transfer-Encoding: chunked"))?;
                let chunk = format!("{chunk:x}\r\n{}\r\n", "x".repeat(*chunk));
                loop {
                    send(chunk.as_bytes())?;
                    sleep(*pause);
                }
            }
        }
    }

    fn head(&self, framing: &str) -> Vec<u8> {
        let Some(status) = self.status else {
            return Vec::new();
        };
        let start = format!("HTTP/1.1 {status} Status\r\n{framing}\r\n");
        [start.as_bytes(), &self.headers, b"\r\n"].concat()
    }
}
