//! A socket whose reads and writes all end at one deadline, however slowly bytes trickle.

use crate::fibers::Stream;
use parking_lot::Mutex;
use std::io::{self, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

pub type Deadline = Arc<Mutex<Instant>>;

pub struct Socket {
    stream: Stream,
    pub deadline: Deadline,
}

impl Socket {
    pub fn connect(address: SocketAddr, deadline: Instant) -> io::Result<Self> {
        Ok(Self { stream: Stream::connect(address, deadline)?, deadline: Arc::new(Mutex::new(deadline)) })
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let deadline = *self.deadline.lock();
        self.stream.read(buffer, deadline)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        let deadline = *self.deadline.lock();
        self.stream.write(slices, deadline)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
