//! A kloop host on monoio, whose I/O is completion-based and whose sockets are not `Send`.
//!
//! Each read and write is a task that owns its buffer, and that reports an event when it ends.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::Shutdown;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use kloop::common::Waker;
use kloop::io::{Event, EventQueue, Host, SocketOptions, Stream, Target};
use monoio::io::{AsyncReadRent, AsyncWriteRentExt, Splitable};
use monoio::net::TcpStream;
use monoio::net::tcp::{TcpOwnedReadHalf, TcpOwnedWriteHalf};
use send_wrapper::SendWrapper;
use socket2::SockRef;

const READ_BUFFER: usize = 256 << 10;
/// `EINPROGRESS` has no stable `ErrorKind`.
const IN_PROGRESS: i32 = if cfg!(target_os = "linux") { 115 } else { 36 };

/// Make it, and use its client, inside a monoio runtime. The client's task awaits `events.ready()`.
pub struct MonoioHost {
    pub events: EventQueue,
}

impl Host for MonoioHost {
    fn connect(
        &mut self,
        slot: usize,
        target: Target<'_>,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        let Target::Tcp(address) = target else { return Err(ErrorKind::Unsupported.into()) };
        let socket = options.open(address)?;
        match SockRef::from(&socket).connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(IN_PROGRESS) => return Err(error),
            _ => {}
        }
        let stream = TcpStream::from_std(socket.try_clone()?)?;
        let shared = Rc::new(Shared { socket, slot, events: self.events.clone(), state: RefCell::default() });
        monoio::spawn(Rc::clone(&shared).await_connect(stream));
        Ok(Box::new(Connection(SendWrapper::new(shared))))
    }

    fn wait(&mut self, _: Option<Duration>, events: &mut Vec<Event>) -> io::Result<()> {
        self.events.drain_into(events);
        Ok(())
    }

    fn has_events(&self) -> bool {
        self.events.has_events()
    }

    fn waker(&self) -> Waker {
        self.events.waker()
    }
}

/// What a stream shares with its tasks.
struct Shared {
    socket: std::net::TcpStream,
    slot: usize,
    events: EventQueue,
    state: RefCell<State>,
}

/// A half is here while no task has it.
#[derive(Default)]
struct State {
    reader: Option<(TcpOwnedReadHalf, io::Cursor<Vec<u8>>)>,
    writer: Option<TcpOwnedWriteHalf>,
    has_ended: bool,
    read_error: Option<io::Error>,
    /// Why the connect or a write has failed.
    write_error: Option<io::Error>,
}

impl Shared {
    async fn await_connect(self: Rc<Self>, stream: TcpStream) {
        let outcome = stream.writable(false).await.and_then(|()| self.socket.take_error());
        let mut state = self.state.borrow_mut();
        match outcome {
            Ok(Some(error)) | Err(error) => state.write_error = Some(error),
            Ok(None) => {
                let (reader, writer) = stream.into_split();
                state.reader = Some((reader, io::Cursor::new(Vec::with_capacity(READ_BUFFER))));
                state.writer = Some(writer);
            }
        }
        self.events.notify(Event::Readable(self.slot));
        self.events.notify(Event::Writable(self.slot));
    }

    async fn read(self: Rc<Self>, mut reader: TcpOwnedReadHalf, mut buffer: Vec<u8>) {
        buffer.clear();
        let (outcome, buffer) = reader.read(buffer).await;
        let mut state = self.state.borrow_mut();
        state.has_ended = buffer.is_empty();
        state.read_error = outcome.err();
        state.reader = Some((reader, io::Cursor::new(buffer)));
        self.events.notify(Event::Readable(self.slot));
    }

    async fn write(self: Rc<Self>, mut writer: TcpOwnedWriteHalf, parts: Vec<Bytes>) {
        let mut error = None;
        for part in parts {
            error = writer.write_all(part).await.0.err();
            if error.is_some() {
                break;
            }
        }
        let mut state = self.state.borrow_mut();
        state.write_error = error;
        state.writer = Some(writer);
        self.events.notify(Event::Writable(self.slot));
    }
}

struct Connection(SendWrapper<Rc<Shared>>);

impl Stream for Connection {
    fn finish_connect(&mut self) -> io::Result<bool> {
        let mut state = self.0.state.borrow_mut();
        state.write_error.take().map_or(Ok(state.writer.is_some()), Err)
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.0.state.borrow_mut();
        if state.has_ended {
            return state.read_error.take().map_or(Ok(0), Err);
        }
        let (_, arrived) = state.reader.as_mut().ok_or(ErrorKind::WouldBlock)?;
        let count = arrived.read(buffer)?;
        if count > 0 {
            return Ok(count);
        }
        if let Some((reader, emptied)) = state.reader.take() {
            monoio::spawn(Rc::clone(&self.0).read(reader, emptied.into_inner()));
        }
        Err(ErrorKind::WouldBlock.into())
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.flush()?;
        let mut copy = Vec::new();
        for part in parts {
            copy.extend_from_slice(part);
        }
        self.write_owned(vec![copy.into()])
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.finish_connect()? { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
    }

    fn prefers_owned_writes(&self) -> bool {
        true
    }

    fn write_owned(&mut self, parts: Vec<Bytes>) -> io::Result<usize> {
        self.flush()?;
        let writer = self.0.state.borrow_mut().writer.take().ok_or(ErrorKind::WouldBlock)?;
        let size = parts.iter().map(Bytes::len).sum();
        monoio::spawn(Rc::clone(&self.0).write(writer, parts));
        Ok(size)
    }
}

impl Drop for Connection {
    /// This ends the tasks, and the socket closes with the last of them.
    fn drop(&mut self) {
        let _ = self.0.socket.shutdown(Shutdown::Both);
    }
}
