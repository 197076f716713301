//! A TCP stream whose calls look blocking and end at a deadline. It is used on the thread that opened it.

use super::{POLL, Pause, Wait, entry, fiber};
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Token};
use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Instant;

/// Knowing that nothing has come saves a system call on every request.
#[derive(Clone, Copy, Default)]
struct Input {
    has_bytes: bool,
    has_ended: bool,
}

thread_local! {
    /// By descriptor.
    static INPUT: RefCell<Vec<Input>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn note(event: &Event) {
    with_input(event.token().0, |input| {
        input.has_bytes |= event.is_readable();
        input.has_ended |= event.is_read_closed() || event.is_error();
    });
}

fn with_input<T>(descriptor: usize, work: impl FnOnce(&mut Input) -> T) -> T {
    INPUT.with_borrow_mut(|inputs| work(entry(inputs, descriptor)))
}

pub struct Stream(TcpStream);

impl Stream {
    pub fn connect(address: SocketAddr, deadline: Instant) -> io::Result<Self> {
        let mut stream = Self(TcpStream::connect(address)?);
        let descriptor = stream.descriptor();
        with_input(descriptor, |input| *input = Input::default());
        POLL.with_borrow(|poll| {
            let registry = poll.as_ref().expect("we are on a fiber").registry();
            registry.register(&mut stream.0, Token(descriptor), Interest::READABLE | Interest::WRITABLE)
        })?;
        while stream.0.peer_addr().is_err() {
            stream.0.take_error()?.map_or_else(|| stream.wait(deadline), Err)?;
        }
        stream.0.set_nodelay(true)?;
        Ok(stream)
    }

    pub fn read(&mut self, buffer: &mut [u8], deadline: Instant) -> io::Result<usize> {
        loop {
            if with_input(self.descriptor(), |input| std::mem::take(&mut input.has_bytes) || input.has_ended) {
                match self.0.read(buffer) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    // A receiver that never stops sending must neither starve the others nor outlast its deadline.
                    Ok(read) if read == buffer.len() => {
                        with_input(self.descriptor(), |input| input.has_bytes = true);
                        super::pause_until(Instant::now());
                        return check(deadline).map(|()| read);
                    }
                    result => return result,
                }
            }
            self.wait(deadline)?;
        }
    }

    pub fn write(&mut self, slices: &[IoSlice], deadline: Instant) -> io::Result<usize> {
        loop {
            let result = if let [only] = slices { self.0.write(only) } else { self.0.write_vectored(slices) };
            match result {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait(deadline)?,
                result => return result,
            }
        }
    }

    fn wait(&self, deadline: Instant) -> io::Result<()> {
        fiber::suspend(Pause::Until(Wait { descriptor: Some(self.descriptor()), deadline }));
        check(deadline)
    }

    fn descriptor(&self) -> usize {
        self.0.as_raw_fd() as usize
    }
}

fn check(deadline: Instant) -> io::Result<()> {
    if Instant::now() < deadline { Ok(()) } else { Err(ErrorKind::TimedOut.into()) }
}
