//! Hosts whose sockets are in the caller's own `mio::Poll`.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, task};

use mio::{Registry, Token};
use slab::Slab;

use super::{Event, EventQueue, Host, Incoming, ListeningSocket, SocketOptions, Stream, Target, mio_sockets};
use crate::common::{Waker, lock};

/// Puts the sockets of any number of clients and servers in your own `mio::Poll`, so that a turn takes one system call to wait.
///
/// Wait until the earliest of their deadlines, pass each event to [`handle`](Self::handle), and poll with a zero timeout those
/// whose deadline has come. An event makes its client's deadline now. The calls that wait return an error.
#[derive(Clone, Debug)]
pub struct SharedPoll(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    registry: Registry,
    tokens: Range<usize>,
    loop_waker: task::Waker,
    /// Whose each token is, by its place in the range.
    owners: Mutex<Slab<(EventQueue, Socket)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Socket {
    Stream { slot: usize },
    Listeners,
}

impl SharedPoll {
    /// Leave `tokens` to it. Each open connection takes one, and so does each server that listens.
    ///
    /// A `Poll` can have only one waker, so `waker` is yours. Its token must be outside the range, and its events need no handling.
    ///
    /// # Errors
    /// If `tokens` is empty, or the registry cannot be duplicated.
    pub fn new(registry: &Registry, tokens: Range<usize>, waker: Arc<mio::Waker>) -> io::Result<Self> {
        if tokens.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the range of tokens is empty"));
        }
        let registry = registry.try_clone()?;
        let loop_waker = mio_sockets::task_waker(waker);
        Ok(Self(Arc::new(Shared { registry, tokens, loop_waker, owners: Mutex::default() })))
    }

    /// A host for one client or server.
    pub fn host(&self) -> SharedPollHost {
        let events = EventQueue::waking(self.0.loop_waker.clone());
        SharedPollHost { shared: Arc::clone(&self.0), events, tokens: BTreeMap::new() }
    }

    /// Passes an event on to its client. It returns `false` if the token is outside the range, and so is one of your own.
    pub fn handle(&self, event: &mio::event::Event) -> bool {
        let Token(token) = event.token();
        if !self.0.tokens.contains(&token) {
            return false;
        }
        match lock(&self.0.owners).get(token - self.0.tokens.start) {
            Some((events, Socket::Stream { slot })) => {
                mio_sockets::translate(event, *slot, |event| events.push(event));
            }
            Some((events, Socket::Listeners)) => events.push(Event::Acceptable),
            // The socket has been closed since the caller's wait.
            None => {}
        }
        true
    }
}

/// One client's or server's part of a [`SharedPoll`].
#[derive(Debug)]
pub struct SharedPollHost {
    shared: Arc<Shared>,
    events: EventQueue,
    tokens: BTreeMap<Socket, Token>,
}

impl SharedPollHost {
    fn token_for(&mut self, socket: Socket) -> io::Result<Token> {
        if let Some(&token) = self.tokens.get(&socket) {
            return Ok(token);
        }
        let Shared { tokens, owners, .. } = &*self.shared;
        let mut owners = lock(owners);
        if owners.len() == tokens.len() {
            return Err(io::Error::other(format!(
                "the SharedPoll has no free token in {tokens:?}; give it a wider range"
            )));
        }
        let token = Token(tokens.start + owners.insert((self.events.clone(), socket)));
        self.tokens.insert(socket, token);
        Ok(token)
    }

    fn free_token(&mut self, socket: Socket) {
        if let Some(Token(token)) = self.tokens.remove(&socket) {
            lock(&self.shared.owners).remove(token - self.shared.tokens.start);
        }
    }
}

impl Host for SharedPollHost {
    fn connect(
        &mut self,
        slot: usize,
        target: Target<'_>,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        let socket = Socket::Stream { slot };
        let token = self.token_for(socket)?;
        mio_sockets::connect(&self.shared.registry, token, target, options)
            .inspect_err(|_| self.free_token(socket))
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

    fn adopt_listener(&mut self, listener: TcpListener) -> io::Result<Box<dyn ListeningSocket>> {
        let token = self.token_for(Socket::Listeners)?;
        mio_sockets::adopt_listener(&self.shared.registry, token, listener)
    }

    fn adopt(
        &mut self,
        slot: usize,
        incoming: Incoming,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        let socket = Socket::Stream { slot };
        let token = self.token_for(socket)?;
        mio_sockets::adopt(&self.shared.registry, token, incoming, options)
            .inspect_err(|_| self.free_token(socket))
    }

    fn on_close(&mut self, slot: usize, stream: &mut dyn Stream) {
        mio_sockets::deregister(&self.shared.registry, stream);
        self.free_token(Socket::Stream { slot });
    }

    fn on_close_listener(&mut self, listener: &mut dyn ListeningSocket) {
        mio_sockets::deregister(&self.shared.registry, listener);
    }
}

impl Drop for SharedPollHost {
    fn drop(&mut self) {
        while let Some((&socket, _)) = self.tokens.first_key_value() {
            self.free_token(socket);
        }
    }
}
