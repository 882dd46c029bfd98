//! What the tests on real sockets share: the two ways to drive a client, and small helpers.

use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use kloop::Pollable;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

/// Far longer than anything here should take, so that reaching it means a hang.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) enum Driver {
    Waiting,
    /// Inside an outer, edge-triggered `mio::Poll`.
    Nested(Poll, Events),
}

pub(crate) fn both_ways<P: Pollable>(make: impl Fn() -> P, test: impl Fn(&mut Driver, &mut P)) {
    test(&mut Driver::Waiting, &mut make());

    let (outer, mut inner) = (Poll::new().unwrap(), make());
    // On a host with no descriptor, the first way is the only one.
    if !inner.has_poll_fd() {
        return;
    }
    outer
        .registry()
        .register(&mut SourceFd(&inner.poll_fd().as_raw_fd()), Token(0), Interest::READABLE)
        .unwrap();
    test(&mut Driver::Nested(outer, Events::with_capacity(1)), &mut inner);
}

impl Driver {
    /// Polls until `look` finds something.
    #[track_caller]
    pub(crate) fn until<P: Pollable, T>(
        &mut self,
        inner: &mut P,
        mut look: impl FnMut(&mut P) -> Option<T>,
    ) -> T {
        let give_up = Instant::now() + PATIENCE;
        loop {
            if let Some(found) = look(inner) {
                return found;
            }
            match self {
                Self::Waiting => inner.poll(Some(PATIENCE)).unwrap(),
                Self::Nested(outer, events) => {
                    let deadline = inner.next_deadline().map_or(give_up, |deadline| deadline.min(give_up));
                    outer.poll(events, Some(deadline.saturating_duration_since(Instant::now()))).unwrap();
                    inner.poll(Some(Duration::ZERO)).unwrap();
                }
            }
            assert!(Instant::now() < give_up, "it hangs");
        }
    }
}

/// A port that refuses connections for as long as the socket lives.
pub(crate) fn closed_port() -> (socket2::Socket, SocketAddr) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

#[track_caller]
pub(crate) fn assert_says(text: &impl std::fmt::Display, phrases: &[&str]) {
    let text = text.to_string();
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{phrases:?} should all be in: {text}");
}
