//! Accepting within the quotas. It runs on whichever selector watches the listeners.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::listener::Endpoint;
use super::quotas::{Admission, Hold, QuotaSlot};
use super::{ConnectionQuotas, Listener};
use crate::common::{Pollable, Waker, earliest};
use crate::io::{Incoming, ListeningSocket};
use crate::network::KSelector;

/// How many calls of `accept` one listener gets in one poll.
const ACCEPTS_PER_POLL: usize = 20;
/// Nothing tells us when a descriptor is free again, so we look this often.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
/// Past this many, a connection over its address's rate is closed at once. No quota counts these descriptors.
const MAX_HELD: usize = 64;

pub(super) struct Accepted {
    pub(super) stream: Incoming,
    pub(super) peer: SocketAddr,
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) slot: QuotaSlot,
}

pub(super) struct Listeners {
    entries: Vec<Entry>,
    quotas: ConnectionQuotas,
    /// Sockets over their address's rate, unread until they are closed. That slows a client that reconnects at once.
    held: BTreeMap<(Instant, SocketAddr), Incoming>,
}

struct Entry {
    socket: Box<dyn ListeningSocket>,
    endpoint: Arc<Endpoint>,
    /// A latch that only `WouldBlock` clears.
    is_acceptable: bool,
    hold: Option<Hold>,
}

impl Listeners {
    pub(super) fn new(quotas: ConnectionQuotas) -> Self {
        Self { entries: Vec::new(), quotas, held: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, listener: Listener, selector: &mut KSelector) -> io::Result<()> {
        let (socket, endpoint) = listener.start_on(selector.host_mut())?;
        self.entries.push(Entry { socket, endpoint: Arc::new(endpoint), is_acceptable: true, hold: None });
        Ok(())
    }

    pub(super) fn remove(&mut self, name: &str, selector: &mut KSelector) {
        for mut entry in self.entries.extract_if(.., |entry| *entry.endpoint.name == *name) {
            selector.host_mut().on_close_listener(&mut *entry.socket);
        }
    }

    /// `has_room` is whether the caller could take a connection.
    pub(super) fn next_deadline(&self, now: Instant, has_room: bool) -> Option<Instant> {
        let waiting = self.entries.iter().filter(|entry| has_room && entry.is_acceptable);
        let resumptions = waiting.map(|entry| match entry.hold {
            None => Some(now),
            Some(Hold::Until(at)) => Some(at),
            Some(Hold::UntilWoken) => None,
        });
        earliest(resumptions.chain([self.held.first_key_value().map(|(&(at, _), _)| at)]))
    }

    /// Call it after each poll of `selector`. It accepts no more than `room` connections.
    pub(super) fn accept(&mut self, selector: &KSelector, room: usize) -> Vec<Accepted> {
        let now = selector.polled_at();
        let mut accepted = Vec::new();
        while let Some(expired) = self.held.first_entry().filter(|entry| entry.key().0 <= now) {
            expired.remove();
        }
        // A busy listener must not always be the one that gets the room.
        let turn = self.entries.len().min(1);
        self.entries.rotate_left(turn);
        for entry in &mut self.entries {
            entry.is_acceptable |= selector.is_acceptable();
            entry.hold.take_if(|hold| !matches!(hold, Hold::Until(at) if *at > now));
            for _ in 0..ACCEPTS_PER_POLL {
                if !entry.is_acceptable || entry.hold.is_some() || accepted.len() == room {
                    break;
                }
                let Some((stream, peer)) = entry.accept(&self.quotas, now, &selector.waker()) else {
                    continue;
                };
                let endpoint = Arc::clone(&entry.endpoint);
                match self.quotas.admit(&endpoint.name, endpoint.is_inter_broker, peer.ip(), now) {
                    Admission::Granted(slot) => accepted.push(Accepted { stream, peer, endpoint, slot }),
                    Admission::RefusedAt(at) if self.held.len() < MAX_HELD => {
                        _ = self.held.insert((at, peer), stream)
                    }
                    _ => log::debug!("closing a connection from {peer}, which is over its address's limit"),
                }
            }
        }
        accepted
    }
}

impl Entry {
    fn accept(
        &mut self,
        quotas: &ConnectionQuotas,
        now: Instant,
        waker: &Waker,
    ) -> Option<(Incoming, SocketAddr)> {
        self.hold = quotas.hold(&self.endpoint.name, self.endpoint.is_inter_broker, now, waker);
        if self.hold.is_some() {
            return None;
        }
        let outcome = self.socket.accept().inspect_err(|error| match error.kind() {
            ErrorKind::WouldBlock => self.is_acceptable = false,
            ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset | ErrorKind::Interrupted => {}
            _ => {
                log::warn!(
                    "cannot accept on {}, so pausing for {PAUSE_AFTER_ERROR:?}: {error}",
                    self.endpoint.address
                );
                self.hold = Some(Hold::Until(now + PAUSE_AFTER_ERROR));
            }
        });
        outcome.ok()
    }
}
