//! A socket, with or without TLS.

use super::tls_errors;
use bytes::Buf;
use rustls::ProtocolVersion;
use socket2::SockRef;
use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, Join, ReadBuf, Take, join};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;

const READ_SIZE: usize = 4096;
const FAREWELL_PATIENCE: Duration = Duration::from_millis(200);
/// What a receiver may send in a handshake, and from one request to the next. rustls reads on through any number of
/// records that hold no data, such as session tickets, so a stream of them would keep a sender's thread to itself.
const TLS_ALLOWANCE: u64 = 256 * 1024;

/// A socket that seems to end when its allowance is used up.
pub type Metered = Join<Take<OwnedReadHalf>, OwnedWriteHalf>;

pub fn metered(socket: TcpStream) -> Metered {
    let (reading, writing) = socket.into_split();
    join(reading.take(TLS_ALLOWANCE), writing)
}

trait Duplex: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<Metered>>),
}

pub struct Wire {
    stream: Stream,
    is_sending: bool,
    refused_renegotiation: bool,
}

impl Wire {
    pub fn plain(socket: TcpStream) -> Self {
        Self { stream: Stream::Plain(socket), is_sending: false, refused_renegotiation: false }
    }

    pub fn tls(stream: TlsStream<Metered>) -> Self {
        Self { stream: Stream::Tls(stream.into()), is_sending: false, refused_renegotiation: false }
    }

    /// A small request leaves in one TLS record and one system call.
    pub fn poll_send(&mut self, cx: &mut Context, unsent: &mut impl Buf) -> Poll<io::Result<()>> {
        if let (false, Stream::Tls(stream)) = (self.is_sending, &mut self.stream) {
            stream.get_mut().0.reader_mut().set_limit(TLS_ALLOWANCE);
        }
        self.is_sending = true;
        while unsent.has_remaining() {
            let mut slices = [IoSlice::new(&[]); 2];
            let count = unsent.chunks_vectored(&mut slices);
            match ready!(self.duplex().poll_write_vectored(cx, &slices[..count]))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                written => unsent.advance(written),
            }
        }
        ready!(self.duplex().poll_flush(cx))?;
        self.is_sending = false;
        Poll::Ready(Ok(()))
    }

    /// Appends at least one byte, and says how many. The end of the stream is an error.
    pub fn poll_receive(&mut self, cx: &mut Context, unread: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        let mut space = [MaybeUninit::uninit(); READ_SIZE];
        let mut buffer = ReadBuf::uninit(&mut space);
        let Poll::Ready(result) = self.duplex().poll_read(cx, &mut buffer) else {
            self.send_refusal_to_renegotiate(cx);
            return Poll::Pending;
        };
        unread.extend_from_slice(buffer.filled());
        Poll::Ready(match (result, buffer.filled().len()) {
            (Ok(()), count @ 1..) => Ok(count),
            _ if self.refused_renegotiation => Err(io::Error::other(tls_errors::Renegotiation)),
            _ if matches!(&self.stream, Stream::Tls(stream) if stream.get_ref().0.reader().limit() == 0) => Err(
                io::Error::other(format!("the receiver sent {} kB of TLS records and no answer", TLS_ALLOWANCE / 1024)),
            ),
            (result, _) => result.and(Err(ErrorKind::UnexpectedEof.into())),
        })
    }

    /// Asks the kernel, which knows before the runtime does.
    pub fn has_nothing_waiting(&self) -> bool {
        let socket = match &self.stream {
            Stream::Plain(socket) => socket,
            Stream::Tls(stream) => stream.get_ref().0.writer().as_ref(),
        };
        SockRef::from(socket)
            .peek(&mut [MaybeUninit::uninit()])
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Whoever closes first cannot use that port towards the same address for a minute, and
    /// thousands of hosts can share one. So the receiver is given a moment to go first.
    pub async fn close_second(mut self) {
        self.say_farewell();
        let socket: &mut (dyn AsyncRead + Send + Unpin) = match &mut self.stream {
            Stream::Plain(socket) => socket,
            Stream::Tls(stream) => stream.get_mut().0,
        };
        let _ = timeout(FAREWELL_PATIENCE, socket.take(READ_SIZE as u64).read_to_end(&mut Vec::new())).await;
    }

    /// Receivers log an error for a TLS connection that ends unannounced. This needs no runtime, and never waits.
    fn say_farewell(&mut self) {
        if let Stream::Tls(stream) = &mut self.stream {
            let (socket, session) = stream.get_mut();
            session.send_close_notify();
            let _ = session.write_tls(&mut &*SockRef::from(socket.writer().as_ref()));
        }
    }

    /// rustls only queues it, and the receiver would wait for it until we time out.
    fn send_refusal_to_renegotiate(&mut self, cx: &mut Context) {
        if let Stream::Tls(stream) = &self.stream
            && let (_, session) = stream.get_ref()
            && !self.is_sending
            && session.wants_write()
            && session.protocol_version() == Some(ProtocolVersion::TLSv1_2)
        {
            self.refused_renegotiation = true;
            // If this fails, so does the next read.
            let _ = self.duplex().poll_flush(cx);
        }
    }

    fn duplex(&mut self) -> Pin<&mut dyn Duplex> {
        Pin::new(match &mut self.stream {
            Stream::Plain(socket) => socket,
            Stream::Tls(stream) => &mut **stream,
        })
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.say_farewell();
    }
}
