//! A TCP socket whose reads and writes all end at one deadline, however slowly bytes trickle.

use parking_lot::Mutex;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Waiting in steps of this length saves setting the socket's timeouts for every request.
const STEP: Duration = Duration::from_millis(500);

pub type Deadline = Arc<Mutex<Instant>>;

pub struct Socket {
    tcp: TcpStream,
    pub deadline: Deadline,
    step: Duration,
}

impl Socket {
    pub fn new(tcp: TcpStream, deadline: Instant) -> io::Result<Self> {
        tcp.set_nodelay(true)?;
        Ok(Self { tcp, deadline: Arc::new(Mutex::new(deadline)), step: Duration::ZERO })
    }

    fn before_deadline(&mut self, mut operation: impl FnMut(&mut TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            let step = time_left(*self.deadline.lock())?.min(STEP);
            if step != self.step {
                self.tcp.set_read_timeout(Some(step))?;
                self.tcp.set_write_timeout(Some(step))?;
                self.step = step;
            }
            match operation(&mut self.tcp) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                result => return result,
            }
        }
    }
}

pub fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.before_deadline(|tcp| tcp.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.before_deadline(|tcp| tcp.write(bytes))
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        match slices {
            [only] => self.write(only),
            _ => self.before_deadline(|tcp| tcp.write_vectored(slices)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
