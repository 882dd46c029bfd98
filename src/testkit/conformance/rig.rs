//! Two hosts, and the events that they have reported. A call that has blocked is repeated only after its event, as by the selector.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use thiserror::Error;

use crate::io::{Clock, Event, Host, ListeningSocket, MioHost, SocketOptions, Stream, Target};

/// How long any one event may take.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// How long one turn may wait. It is short, since the other host may need its own to make the event happen.
const TURN: Duration = Duration::from_millis(1);

/// How a host breaks its contract.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[error("the host fails the check that {check}: {problem}")]
#[non_exhaustive]
pub struct HostFault {
    /// What should hold.
    pub check: &'static str,
    /// What happened.
    pub problem: String,
}

/// A check's result. The error is the problem.
pub(super) type Checked<T = ()> = Result<T, String>;

pub(super) fn failed<E: Display>(call: &str) -> impl FnOnce(E) -> String {
    move |error| format!("{call} failed: {error}")
}

pub(super) fn require(holds: bool, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

/// `None` for `WouldBlock`.
pub(super) fn unless_blocked<T>(call: &str, outcome: io::Result<T>) -> Checked<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some).map_err(failed(call)),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Client = 0,
    Server = 1,
}

/// One end of a connection.
pub(super) struct End {
    pub(super) side: Side,
    pub(super) slot: usize,
    pub(super) stream: Box<dyn Stream>,
}

impl End {
    pub(super) fn readable(&self) -> (Side, Event) {
        (self.side, Event::Readable(self.slot))
    }

    pub(super) fn writable(&self) -> (Side, Event) {
        (self.side, Event::Writable(self.slot))
    }
}

pub(super) struct Rig<T> {
    hosts: [Box<dyn Host>; 2],
    listener: Box<dyn ListeningSocket>,
    clock: Arc<dyn Clock>,
    turn: T,
    /// Events that have come, and that no blocked call has used up.
    latched: Vec<(Side, Event)>,
}

impl<T: AsyncFnMut(Duration)> Rig<T> {
    pub(super) fn new(client: Box<dyn Host>, mut server: Box<dyn Host>, turn: T) -> Checked<Self> {
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let listener = match server.listen(any_port) {
            // A host for clients only gets the default host for its peer.
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                server = MioHost::new().map_err(failed("making a peer"))?.into();
                server.listen(any_port)
            }
            other => other,
        };
        let listener = listener.map_err(failed("listen"))?;
        Ok(Self { clock: client.clock(), hosts: [client, server], listener, turn, latched: Vec::new() })
    }

    pub(super) fn host(&mut self, side: Side) -> &mut dyn Host {
        &mut *self.hosts[side as usize]
    }

    pub(super) fn now(&self) -> Instant {
        self.clock.now()
    }

    /// One turn of a loop that drives the client's host, and may wait up to `limit` for it. Returns how many events came.
    pub(super) async fn take_turn(&mut self, limit: Duration) -> Checked<usize> {
        let limit = if self.hosts.iter().any(|host| host.has_events()) { Duration::ZERO } else { limit };
        let can_wait = self.hosts[0].can_wait();
        if !can_wait {
            (self.turn)(limit).await;
        }
        let mut count = 0;
        for (side, timeout) in
            [(Side::Client, if can_wait { limit } else { Duration::ZERO }), (Side::Server, Duration::ZERO)]
        {
            let mut events = Vec::new();
            self.host(side).wait(Some(timeout), &mut events).map_err(failed("wait"))?;
            count += events.len();
            for event in events {
                let event = if let Event::Arrived(slot) = event { Event::Readable(slot) } else { event };
                if !self.has((side, event)) {
                    self.latched.push((side, event));
                }
            }
        }
        Ok(count)
    }

    pub(super) fn has(&self, event: (Side, Event)) -> bool {
        self.latched.contains(&event)
    }

    /// A call has blocked, so it needs a new event.
    pub(super) fn forget(&mut self, event: (Side, Event)) {
        self.latched.retain(|&other| other != event);
    }

    /// Takes turns until one of these has come.
    pub(super) async fn expect(&mut self, events: &[(Side, Event)]) -> Checked {
        let give_up = self.now() + PATIENCE;
        let mut limit = Duration::ZERO;
        while !events.iter().any(|&event| self.has(event)) {
            if self.now() > give_up {
                return Err(format!("none of {events:?} came within {PATIENCE:?}"));
            }
            self.take_turn(limit).await?;
            limit = TURN;
        }
        Ok(())
    }

    /// Repeats a call after each of its events, until it does not block.
    pub(super) async fn retry<R>(
        &mut self,
        event: (Side, Event),
        mut call: impl FnMut() -> io::Result<R>,
    ) -> Checked<io::Result<R>> {
        let give_up = self.now() + PATIENCE;
        loop {
            self.expect(&[event]).await?;
            match call() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.forget(event),
                outcome => return Ok(outcome),
            }
            require(self.now() < give_up, "a call still blocks, though its event keeps coming")?;
        }
    }

    /// Starts a connection, and returns it once it has been made or has failed.
    pub(super) async fn dial(&mut self, slot: usize, address: SocketAddr) -> Checked<io::Result<End>> {
        let stream =
            match self.host(Side::Client).connect(slot, Target::Tcp(address), &SocketOptions::default()) {
                Ok(stream) => stream,
                Err(error) => return Ok(Err(error)),
            };
        let mut end = End { side: Side::Client, slot, stream };
        let writable = end.writable();
        let finish = || end.stream.finish_connect()?.then_some(()).ok_or(ErrorKind::WouldBlock.into());
        if let Err(error) = self.retry(writable, finish).await? {
            self.close(end);
            return Ok(Err(error));
        }
        // The selector tries both directions of a new connection.
        self.latched.push(end.readable());
        Ok(Ok(end))
    }

    pub(super) async fn connect(&mut self, slot: usize) -> Checked<(End, End)> {
        let address = self.listener.local_addr().map_err(failed("local_addr"))?;
        let early = unless_blocked("accept", self.listener.accept())?;
        require(early.is_none(), "a connection was accepted that nobody had made")?;
        let acceptable = (Side::Server, Event::Acceptable);
        self.forget(acceptable);
        let client = self.dial(slot, address).await?.map_err(failed("connect"))?;
        let (incoming, _) = loop {
            self.expect(&[acceptable]).await?;
            match unless_blocked("accept", self.listener.accept())? {
                Some(accepted) => break accepted,
                None => self.forget(acceptable),
            }
        };
        let stream = self
            .host(Side::Server)
            .adopt(slot, incoming, &SocketOptions::default())
            .map_err(failed("adopt"))?;
        let server = End { side: Side::Server, slot, stream };
        self.expect(&[server.writable()]).await?;
        self.latched.push(server.readable());
        Ok((client, server))
    }

    pub(super) fn close(&mut self, mut end: End) {
        self.host(end.side).on_close(end.slot, &mut *end.stream);
        self.forget(end.readable());
        self.forget(end.writable());
    }

    /// An address that was listened on, and is no longer.
    pub(super) fn closed_port(&mut self) -> Checked<SocketAddr> {
        let server = self.host(Side::Server);
        let mut listener = server.listen((Ipv4Addr::LOCALHOST, 0).into()).map_err(failed("listen"))?;
        server.on_close_listener(&mut *listener);
        listener.local_addr().map_err(failed("local_addr"))
    }
}
