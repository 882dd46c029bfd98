//! What only our own tests do with the simulator: play a peer by hand, and look at what a selector has done.

use std::any::Any;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use super::Sim;
use super::sockets::SimStream;
use crate::common::{Pollable, Waker, after, earliest};
use crate::io::{Incoming, Stream};
use crate::network::{ChannelBuilder, ConnectionId, KSelector, SelectorConfig};

/// The two ways in which a caller can drive a [`Pollable`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Drive {
    Waiting,
    /// Wait for an edge on its descriptor or for its deadline, then poll with no timeout.
    Nested,
}

impl Sim {
    pub(crate) fn selector(&self, config: SelectorConfig) -> KSelector {
        KSelector::on_host(self.host(), config)
    }

    pub(crate) fn listen(&self, address: SocketAddr) {
        self.wires().listen(address);
    }

    /// Makes one `accept` at `address` fail.
    pub(crate) fn fail_accept(&self, address: SocketAddr, error: impl Into<io::Error>) {
        self.wires().fail_accept(address, error.into());
    }

    /// New connections to `address` are refused.
    pub(crate) fn stop_listening(&self, address: SocketAddr) {
        self.wires().stop_listening(address);
    }

    /// New connections to `address` get no answer at all.
    pub(crate) fn drop_packets_to(&self, address: SocketAddr) {
        self.wires().drop_packets_to(address);
    }

    /// A bare stream, for a test that plays the peer by hand.
    pub(crate) fn connect(&self, address: SocketAddr) -> Box<dyn Stream> {
        self.connect_from(Ipv4Addr::LOCALHOST, address)
    }

    pub(crate) fn connect_from(&self, from: Ipv4Addr, address: SocketAddr) -> Box<dyn Stream> {
        let end = self.wires().connect(from, address).expect("the address is reachable");
        Box::new(SimStream::new(&self.wires, end))
    }

    /// Closes a stream's own half. It can still read.
    pub(crate) fn shut_down_writing(&self, stream: &mut dyn Stream) {
        self.wires().shut_down_writing(
            (stream as &mut dyn Any).downcast_mut::<SimStream>().expect("it is one of ours").end,
        );
    }

    pub(crate) fn accept(&self, address: SocketAddr) -> Option<Box<dyn Stream>> {
        let end = self.wires().accept(address).ok()?;
        Some(Box::new(SimStream::new(&self.wires, end)))
    }

    /// When and where each connection was attempted.
    pub(crate) fn attempts(&self) -> Vec<(Instant, SocketAddr)> {
        self.wires().attempts.clone()
    }

    /// How many calls would have been system calls, waits apart.
    pub(crate) fn socket_calls(&self) -> u64 {
        self.wires().socket_calls
    }

    /// One turn of a caller's loop.
    pub(crate) fn drive(&self, drive: Drive, pollable: &mut dyn Pollable, timeout: Duration) {
        let timeout = match drive {
            Drive::Waiting => timeout,
            Drive::Nested => {
                let until = earliest([pollable.next_deadline(), Some(after(self.now(), timeout))]);
                let waker = pollable.waker();
                self.run(until, |wires| wires.take_edge(&waker)).unwrap();
                Duration::ZERO
            }
        };
        pollable.poll(Some(timeout)).expect("a simulated wait cannot fail");
    }

    /// Whether the selector that `waker` belongs to has news, as its descriptor would tell an outer loop.
    pub(crate) fn take_edge(&self, waker: &Waker) -> bool {
        self.wires().take_edge(waker)
    }

    /// From now on each call that would block has readiness reported afresh in both directions, as by mio on Windows.
    #[cfg(feature = "tls")]
    pub(crate) fn rearm_both_directions(&self) {
        self.wires().rearms_both = true;
    }
}

impl KSelector {
    /// Takes over a stream that `Sim::accept` has given.
    pub(crate) fn adopt_stream(
        &mut self,
        stream: Box<dyn Stream>,
        builder: &dyn ChannelBuilder,
    ) -> io::Result<ConnectionId> {
        let peer = (&*stream as &dyn Any).downcast_ref::<SimStream>().expect("it is one of ours").peer_addr();
        self.adopt_from(peer, Incoming::Other(stream), builder)
    }
}
