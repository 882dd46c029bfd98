//! [`Reactor`]: each socket's state between operations, and the events that their completions cause.

use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use slab::Slab;
use socket2::SockAddr;

use super::operations::{Completion, Operation, Operations};
use crate::common::LONGEST_WAIT;
use crate::io::{Event, EventQueue};

/// Each connection has a buffer of this size with the kernel. The rest of a longer burst goes straight to the reader's.
const RECEIVE_BUFFER: usize = 16 * 1024;
/// How much of a borrowed write is copied, so that it can wait in the kernel for room.
const COPIED_WRITE: usize = 16 * 1024;
/// The owner of the bell's operations.
const BELL: usize = usize::MAX;

pub(super) struct Reactor {
    operations: Operations,
    sockets: Slab<Socket>,
    /// A byte that arrives here ends a wait.
    bell: Arc<OwnedFd>,
}

struct Socket {
    fd: Arc<OwnedFd>,
    /// `None` once it has been dropped. It keeps its key until its last operation has completed.
    owner: Option<Owner>,
    in_flight: usize,
    is_connected: bool,
    is_sending: bool,
    /// A write or a flush has met that send, and is owed an event.
    is_writer_blocked: bool,
    /// Why the connect or a send has failed.
    send_error: Option<i32>,
    inbox: Inbox,
}

pub(super) struct Owner {
    pub(super) events: EventQueue,
    pub(super) slot: usize,
}

enum Inbox {
    /// The kernel has the buffer. For a listener, it is watching for a connection.
    Awaited,
    /// `is_backlogged` if the last read was large or filled its buffer, so that more has probably arrived.
    Held {
        buffer: Vec<u8>,
        unread: Range<usize>,
        is_backlogged: bool,
    },
    Ended,
    Failed(i32),
}

impl Reactor {
    pub(super) fn new(bell: UnixStream) -> io::Result<Self> {
        let mut reactor =
            Self { operations: Operations::new()?, sockets: Slab::new(), bell: Arc::new(bell.into()) };
        reactor.operations.receive(BELL, &reactor.bell, vec![0; 256])?;
        Ok(reactor)
    }

    pub(super) fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.operations.wait(timeout.map(|limit| limit.min(LONGEST_WAIT)))?;
        self.dispatch()
    }

    /// Takes over a connection or a listener, and returns its key.
    pub(super) fn add(&mut self, fd: OwnedFd, owner: Owner) -> usize {
        self.sockets.insert(Socket {
            fd: Arc::new(fd),
            owner: Some(owner),
            in_flight: 0,
            is_connected: true,
            is_sending: false,
            is_writer_blocked: false,
            send_error: None,
            inbox: Inbox::Held { buffer: Vec::new(), unread: 0..0, is_backlogged: false },
        })
    }

    pub(super) fn connect(&mut self, key: usize, address: &SockAddr) -> io::Result<()> {
        let socket = &mut self.sockets[key];
        socket.is_connected = false;
        socket.in_flight += 1;
        self.operations.connect(key, &socket.fd, address)?;
        self.dispatch()
    }

    pub(super) fn finish_connect(&self, key: usize) -> io::Result<bool> {
        let socket = &self.sockets[key];
        socket.check_sends().map(|()| socket.is_connected)
    }

    pub(super) fn read(&mut self, key: usize, out: &mut [u8]) -> io::Result<usize> {
        let socket = &mut self.sockets[key];
        match &mut socket.inbox {
            Inbox::Awaited => return Err(ErrorKind::WouldBlock.into()),
            Inbox::Ended => return Ok(0),
            Inbox::Failed(code) => return Err(io::Error::from_raw_os_error(*code)),
            Inbox::Held { buffer, unread, .. } if unread.start < unread.end => {
                let count = out.len().min(unread.len());
                out[..count].copy_from_slice(&buffer[unread.start..][..count]);
                unread.start += count;
                return Ok(count);
            }
            Inbox::Held { is_backlogged: is_backlogged @ true, .. } => {
                let outcome = self.operations.receive_now(&socket.fd, out);
                *is_backlogged = outcome.as_ref().is_ok_and(|&count| count >= out.len().min(RECEIVE_BUFFER));
                self.dispatch()?;
                if !is_blocked(&outcome) {
                    return outcome;
                }
            }
            Inbox::Held { .. } => {}
        }
        let socket = &mut self.sockets[key];
        if let Inbox::Held { mut buffer, .. } = std::mem::replace(&mut socket.inbox, Inbox::Awaited) {
            buffer.resize(RECEIVE_BUFFER, 0);
            socket.in_flight += 1;
            self.operations.receive(key, &socket.fd, buffer)?;
        }
        Err(ErrorKind::WouldBlock.into())
    }

    pub(super) fn write(&mut self, key: usize, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.flush(key)?;
        let outcome = self.operations.send_now(&self.sockets[key].fd, parts);
        self.dispatch()?;
        match parts.iter().find(|part| !part.is_empty()) {
            // Only a send that waits in the kernel tells us when there is room again.
            Some(first) if is_blocked(&outcome) => {
                self.write_owned(key, vec![Bytes::copy_from_slice(&first[..first.len().min(COPIED_WRITE)])])
            }
            _ => outcome,
        }
    }

    pub(super) fn write_owned(&mut self, key: usize, parts: Vec<Bytes>) -> io::Result<usize> {
        self.flush(key)?;
        let size = parts.iter().map(Bytes::len).sum();
        self.sockets[key].send(key, parts, &mut self.operations)?;
        self.dispatch()?;
        Ok(size)
    }

    /// A socket has one send in flight at most, since the kernel would not keep two in order.
    pub(super) fn flush(&mut self, key: usize) -> io::Result<()> {
        let socket = &mut self.sockets[key];
        socket.check_sends()?;
        socket.is_writer_blocked = socket.is_sending;
        if socket.is_sending { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
    }

    pub(super) fn await_connection(&mut self, key: usize) -> io::Result<()> {
        let socket = &mut self.sockets[key];
        if let Inbox::Awaited = std::mem::replace(&mut socket.inbox, Inbox::Awaited) {
            return Ok(());
        }
        socket.in_flight += 1;
        self.operations.await_connection(key, &socket.fd)
    }

    pub(super) fn close(&mut self, key: usize) {
        let socket = &mut self.sockets[key];
        socket.owner = None;
        if socket.in_flight == 0 {
            self.sockets.remove(key);
        } else if let Err(error) = self.operations.cancel(&socket.fd).and_then(|()| self.dispatch()) {
            log::debug!("cannot close a socket: {error}");
        }
    }

    /// Follows every call that may have entered the kernel, so that no completion lies unnoticed while the loop sleeps.
    fn dispatch(&mut self) -> io::Result<()> {
        while let Some(Completion { owner: key, operation, result }) = self.operations.next_completion() {
            match (self.sockets.get_mut(key), operation) {
                (Some(socket), operation) => {
                    socket.in_flight -= 1;
                    socket.on_completion(key, operation, result, &mut self.operations)?;
                    if socket.owner.is_none() && socket.in_flight == 0 {
                        self.sockets.remove(key);
                    }
                }
                // With its last waker gone, the bell would complete at once for ever.
                (None, _) if matches!(result, Ok(0)) => {}
                (None, Operation::Receive(buffer)) => self.operations.receive(BELL, &self.bell, buffer)?,
                (None, _) => unreachable!("only the bell has no socket, and it only receives"),
            }
        }
        Ok(())
    }
}

impl Socket {
    fn check_sends(&self) -> io::Result<()> {
        self.send_error.map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
    }

    fn send(&mut self, key: usize, parts: Vec<Bytes>, operations: &mut Operations) -> io::Result<()> {
        self.is_sending = true;
        self.in_flight += 1;
        operations.send(key, &self.fd, parts)
    }

    fn on_completion(
        &mut self,
        key: usize,
        operation: Operation,
        result: io::Result<usize>,
        operations: &mut Operations,
    ) -> io::Result<()> {
        let Some(&Owner { slot, .. }) = self.owner.as_ref() else { return Ok(()) };
        let result = result.map_err(|error| error.raw_os_error().unwrap_or(libc::EIO));
        // The kernel cancels the operations of a thread that ends, though the ring may have moved to another.
        let event = match (operation, result) {
            (Operation::Connect, result) => {
                self.is_connected = result.is_ok();
                self.send_error = result.err();
                self.report(Event::Readable(slot));
                Event::Writable(slot)
            }
            (Operation::Receive(buffer), result) => {
                self.inbox = match result {
                    Ok(0) => Inbox::Ended,
                    Ok(count) => {
                        Inbox::Held { is_backlogged: count == buffer.len(), buffer, unread: 0..count }
                    }
                    Err(libc::ECANCELED) => Inbox::Held { buffer, unread: 0..0, is_backlogged: false },
                    Err(code) => Inbox::Failed(code),
                };
                Event::Readable(slot)
            }
            (Operation::Send(parts), Err(libc::ECANCELED)) => return self.send(key, parts, operations),
            (Operation::Send(mut parts), result) => {
                drop_sent(&mut parts, result.unwrap_or(0));
                if result.is_ok() && !parts.is_empty() {
                    return self.send(key, parts, operations);
                }
                self.is_sending = false;
                self.send_error = result.err();
                // Most sends complete while they are submitted, and then nobody waits for this.
                if !std::mem::take(&mut self.is_writer_blocked) {
                    return Ok(());
                }
                Event::Writable(slot)
            }
            (Operation::AwaitConnection, _) => {
                self.inbox = Inbox::Ended;
                Event::Acceptable
            }
        };
        self.report(event);
        Ok(())
    }

    fn report(&self, event: Event) {
        if let Some(owner) = &self.owner {
            owner.events.push(event);
        }
    }
}

fn drop_sent(parts: &mut Vec<Bytes>, mut sent: usize) {
    parts.retain_mut(|part| {
        let count = sent.min(part.len());
        part.advance(count);
        sent -= count;
        !part.is_empty()
    });
}

fn is_blocked(outcome: &io::Result<usize>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
