use std::net::SocketAddr;
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use fastrand::Rng;
use slab::Slab;

use super::channel::{KafkaChannel, Turn};
use super::frame_reader::SpareBuffer;
use super::host::{Clock, Event, Host, Stream};
use super::metrics::Counters;
use super::os::OsHost;
use super::schedule::Schedule;
use super::socket::Traffic;
use super::stopwatch::{Nanos, Stopwatch};
use super::{
    ChannelBuilder, ChannelState, ConnectionId, Disconnect, DisconnectCause, MemoryPool, NetworkReceive,
    NetworkSend, Peer, Role, SelectorConfig, SelectorMetrics, SendError,
};
use crate::common::{Pollable, Waker, impl_as_fd};

/// How many channels one poll may serve, and how many it may expire.
const CHANNELS_PER_POLL: usize = 1024;
/// For how long the kernel's last answer is fresh enough to do queued work without asking it again.
const FRESH_FOR: Nanos = 100_000;

/// Moves frames over many non-blocking connections, on the caller's thread.
///
/// [`connect`](Self::connect) and [`send`](Self::send) only start things; [`poll`](Pollable::poll) does the I/O.
/// After each poll, read [`connected`](Self::connected), [`completed_sends`](Self::completed_sends),
/// [`drain_receives`](Self::drain_receives) and [`disconnected`](Self::disconnected), in that order.
/// The next poll empties all four.
///
/// ```no_run
/// use kloop::Pollable;
/// use kloop::network::{KSelector, Plaintext, SelectorConfig};
///
/// let mut selector = KSelector::new(SelectorConfig::new())?;
/// let id = selector.connect("127.0.0.1:7000".parse::<std::net::SocketAddr>()?, &Plaintext)?;
/// selector.send(id, bytes::Bytes::from("ping"))?;
/// while selector.is_open(id) {
///     selector.poll(None)?;
///     for receive in selector.drain_receives() {
///         println!("{:?}", receive.payload);
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct KSelector {
    host: Box<dyn Host>,
    time: Stopwatch,
    waker: Waker,
    rng: Rng,
    config: SelectorConfig,
    pool: MemoryPool,
    spare: SpareBuffer,
    channels: Slab<KafkaChannel>,
    next_serial: u64,
    schedule: Schedule,
    /// The channel that has had its chance at the pool's overdraft since it became the oldest.
    offered_overdraft: Option<usize>,
    events: Vec<Event>,
    /// The next poll must ask the kernel: the last did not, or got a full list, or a socket is new.
    events_left_over: bool,
    found: Found,
    counters: Counters,
}

/// What the last poll found.
#[derive(Default)]
struct Found {
    connected: Vec<ConnectionId>,
    sent: Vec<ConnectionId>,
    receives: Vec<NetworkReceive>,
    disconnected: Vec<Disconnect>,
    turns: Vec<(ConnectionId, Traffic, Nanos)>,
}

impl KSelector {
    /// A selector with no connections.
    pub fn new(config: SelectorConfig) -> io::Result<Self> {
        Ok(Self::on_host(Box::new(OsHost::new()?), config))
    }

    pub(crate) fn on_host(mut host: Box<dyn Host>, config: SelectorConfig) -> Self {
        Self {
            time: Stopwatch::new(host.clock()),
            waker: host.waker(),
            rng: Rng::with_seed(host.random_seed()),
            pool: config.memory_pool.clone().unwrap_or_else(MemoryPool::unbounded),
            spare: SpareBuffer::default(),
            channels: Slab::new(),
            next_serial: 0,
            schedule: Schedule::new(&config),
            offered_overdraft: None,
            events: Vec::new(),
            events_left_over: false,
            found: Found::default(),
            counters: Counters::default(),
            host,
            config,
        }
    }

    /// Starts a connection. A later poll reports it as connected or as disconnected.
    ///
    /// # Errors
    /// If the attempt fails at once, as when no descriptor is free. Nothing is then left to report.
    pub fn connect<'a>(
        &mut self,
        peer: impl Into<Peer<'a>>,
        builder: &dyn ChannelBuilder,
    ) -> io::Result<ConnectionId> {
        let peer = Peer { role: Role::Client, ..peer.into() };
        let stream = self.host.connect(peer.address, self.config.buffers)?;
        self.register(stream, &peer, builder)
    }

    /// Takes over a socket that a listener accepted. It is not reported as connected.
    pub fn adopt(
        &mut self,
        stream: mio::net::TcpStream,
        builder: &dyn ChannelBuilder,
    ) -> io::Result<ConnectionId> {
        self.adopt_stream(Box::new(stream), builder)
    }

    pub(crate) fn adopt_stream(
        &mut self,
        mut stream: Box<dyn Stream>,
        builder: &dyn ChannelBuilder,
    ) -> io::Result<ConnectionId> {
        let peer = Peer { address: stream.peer_addr()?, host: None, role: Role::Server };
        self.host.configure(&mut *stream, self.config.buffers)?;
        self.register(stream, &peer, builder).inspect(|_| self.counters.connections_opened += 1)
    }

    fn register(
        &mut self,
        stream: Box<dyn Stream>,
        peer: &Peer<'_>,
        builder: &dyn ChannelBuilder,
    ) -> io::Result<ConnectionId> {
        let id = ConnectionId { serial: self.next_serial, slot: self.channels.vacant_key() };
        let mut channel = KafkaChannel::new(id, stream, peer, builder)?;
        self.host.register(channel.stream(), id.slot)?;
        self.channels.insert(channel);
        self.next_serial += 1;
        self.events_left_over = true;
        self.schedule.on_activity(id.slot, self.time.read());
        Ok(id)
    }

    /// Hands a connection its next frame, which is written once the channel is ready.
    pub fn send(&mut self, id: ConnectionId, send: impl Into<NetworkSend>) -> Result<(), SendError> {
        if !self.is_open(id) {
            return Err(SendError::Closed(send.into()));
        }
        self.change(id.slot, |channel| channel.set_send(send.into()))
    }

    /// Stops delivering a connection's frames, and its end. It still writes.
    pub fn mute(&mut self, id: ConnectionId) {
        self.set_muted(id, true);
    }

    /// Undoes [`mute`](Self::mute).
    pub fn unmute(&mut self, id: ConnectionId) {
        self.set_muted(id, false);
    }

    fn set_muted(&mut self, id: ConnectionId, muted: bool) {
        if self.is_open(id) {
            self.change(id.slot, |channel| channel.muted = muted);
            self.offer_overdraft();
        }
    }

    /// Closes a connection at once. It is not reported as disconnected.
    ///
    /// Returns whether a send was under way that the peer is certain not to get all of.
    pub fn close(&mut self, id: ConnectionId) -> bool {
        let send_abandoned = self.is_open(id) && self.remove(id.slot);
        self.offer_overdraft();
        send_abandoned
    }

    /// Whether the connection has been neither closed nor reported as disconnected.
    pub fn is_open(&self, id: ConnectionId) -> bool {
        self.channel(id).is_some()
    }

    /// Whether the connection has finished its transport's handshake and its authentication.
    pub fn is_ready(&self, id: ConnectionId) -> bool {
        self.channel(id).is_some_and(KafkaChannel::is_ready)
    }

    /// Whether the connection holds a send that has not completed.
    pub fn is_sending(&self, id: ConnectionId) -> bool {
        self.channel(id).is_some_and(KafkaChannel::is_sending)
    }

    /// The other end of an open connection.
    pub fn peer_addr(&self, id: ConnectionId) -> Option<SocketAddr> {
        self.channel(id).map(|channel| channel.peer)
    }

    /// Who the connection's [`Authenticator`](super::Authenticator) found the peer to be.
    pub fn principal(&self, id: ConnectionId) -> Option<&str> {
        self.channel(id)?.principal()
    }

    /// How many connections are open.
    pub fn connection_count(&self) -> usize {
        self.channels.len()
    }

    /// Connections whose TCP came up in the last poll.
    pub fn connected(&self) -> &[ConnectionId] {
        &self.found.connected
    }

    /// Connections whose send completed in the last poll.
    pub fn completed_sends(&self) -> &[ConnectionId] {
        &self.found.sent
    }

    /// Frames that the last poll delivered, in order.
    pub fn completed_receives(&self) -> &[NetworkReceive] {
        &self.found.receives
    }

    /// Takes the [`completed_receives`](Self::completed_receives).
    pub fn drain_receives(&mut self) -> impl ExactSizeIterator<Item = NetworkReceive> {
        self.found.receives.drain(..)
    }

    /// Connections that the last poll found to have ended.
    pub fn disconnected(&self) -> &[Disconnect] {
        &self.found.disconnected
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> SelectorMetrics {
        self.counters.snapshot()
    }

    /// Each turn of the last poll: whose it was, what it moved and how long it took.
    pub(crate) fn turns(&self) -> impl Iterator<Item = (ConnectionId, Traffic, Duration)> {
        self.found.turns.iter().map(|&(id, traffic, elapsed)| (id, traffic, Duration::from_nanos(elapsed)))
    }

    pub(crate) fn clock(&self) -> &Arc<dyn Clock> {
        &self.time.clock
    }

    /// When the last poll's I/O ended.
    pub(crate) fn polled_at(&self) -> Instant {
        self.time.to_instant(self.time.now)
    }

    pub(crate) fn fork_rng(&mut self) -> Rng {
        self.rng.fork()
    }

    fn channel(&self, id: ConnectionId) -> Option<&KafkaChannel> {
        self.channels.get(id.slot).filter(|channel| channel.id == id)
    }

    /// Changes a channel outside its turn, and keeps the schedule true to it.
    fn change<T>(&mut self, slot: usize, change: impl FnOnce(&mut KafkaChannel) -> T) -> T {
        let channel = &mut self.channels[slot];
        let outcome = change(channel);
        self.schedule.update(channel, || self.time.read());
        outcome
    }

    fn read_events(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let (since_last_poll, has_work) = (self.time.lap(), self.schedule.active.len() > 0);
        // A send that follows straight on a receive needs no system call before its write. A nested caller
        // would gain nothing, since it may have been woken for events and would have to come back for them.
        if has_work
            && !self.events_left_over
            && since_last_poll < FRESH_FOR
            && timeout != Some(Duration::ZERO)
        {
            self.events_left_over = true;
            return Ok(());
        }

        let own_limit = if has_work {
            Some(0)
        } else {
            self.schedule.next_expiry().map(|at| at.saturating_sub(self.time.now))
        };
        let limit = own_limit.map(Duration::from_nanos).into_iter().chain(timeout).min();
        self.events.clear();
        self.events_left_over = self.host.wait(limit, &mut self.events)?;
        self.counters.wait_time += self.time.lap();
        for index in 0..self.events.len() {
            self.on_event(self.events[index]);
        }
        Ok(())
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Socket { slot, readable, writable } if self.channels.contains(slot) => {
                self.change(slot, |channel| channel.on_event(readable, writable));
            }
            Event::Socket { .. } => {}
            // The pool wakes us when memory returns. After any other wake, they just starve again.
            Event::Woken => {
                while let Some(slot) = self.schedule.starved.pop_front() {
                    self.change(slot, |channel| channel.starved = false);
                }
            }
        }
    }

    /// A starved channel whose frame has become the oldest may now finish it, though no memory has returned.
    fn offer_overdraft(&mut self) {
        let oldest = self.schedule.oldest_partial_frame();
        if std::mem::replace(&mut self.offered_overdraft, oldest) != oldest
            && let Some(slot) = oldest
        {
            self.change(slot, |channel| channel.starved = false);
        }
    }

    #[inline(always)]
    fn serve(&mut self, slot: usize) {
        let channel = &mut self.channels[slot];
        let was_connected = channel.is_connected();
        let mut turn = Turn {
            config: &self.config,
            pool: &self.pool,
            spare: &mut self.spare,
            waker: &self.waker,
            has_oldest_partial_frame: self.schedule.oldest_partial_frame() == Some(slot),
            receives: &mut self.found.receives,
            sent: &mut self.found.sent,
            finished_a_frame: false,
        };
        let outcome = channel.take_turn(&mut turn);
        if turn.finished_a_frame {
            self.schedule.on_frame_finished(slot);
            self.offered_overdraft.take_if(|offered| *offered == slot);
        }

        let (traffic, elapsed) = (channel.take_traffic(), self.time.lap());
        let has_connected = !was_connected && channel.is_connected();
        self.found.turns.push((channel.id, traffic, elapsed));
        self.counters.bytes_sent += traffic.sent;
        self.counters.bytes_received += traffic.received;
        self.counters.io_time += elapsed;
        self.counters.connections_opened += u64::from(has_connected);

        if let Err((state, cause)) = outcome {
            return self.disconnect(slot, state, cause);
        }
        if has_connected {
            self.found.connected.push(channel.id);
        }
        if has_connected || traffic != Traffic::default() {
            self.schedule.on_activity(slot, self.time.now);
        }
        self.schedule.update(channel, || self.time.now);
    }

    fn expire(&mut self) {
        for _ in 0..CHANNELS_PER_POLL {
            let Some((slot, cause)) = self.schedule.expired(self.time.now) else { break };
            self.disconnect(slot, ChannelState::Expired, cause);
        }
    }

    #[cold]
    fn disconnect(&mut self, slot: usize, state: ChannelState, cause: DisconnectCause) {
        let (id, peer) = (self.channels[slot].id, self.channels[slot].peer);
        log::debug!("{id} with {peer} ended in state {state:?}: {cause}");
        let send_abandoned = self.remove(slot);
        self.found.disconnected.push(Disconnect { id, peer, state, cause, send_abandoned });
    }

    fn remove(&mut self, slot: usize) -> bool {
        let mut channel = self.channels.remove(slot);
        let send_abandoned = channel.close();
        self.host.deregister(channel.stream());
        self.schedule.remove(slot);
        self.counters.connections_closed += u64::from(channel.is_connected());
        send_abandoned
    }
}

impl Pollable for KSelector {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let Found { connected, sent, receives, disconnected, turns } = &mut self.found;
        connected.clear();
        sent.clear();
        receives.clear();
        disconnected.clear();
        turns.clear();

        let had_starved = self.schedule.starved.len() > 0;
        self.read_events(timeout)?;

        // In a fixed order, the same channels would always come too late for the last of the memory.
        if self.schedule.active.len() > 1 && (had_starved || self.pool.is_low()) {
            self.schedule.shuffle_active(&mut self.rng);
        }
        for _ in 0..self.schedule.active.len().min(CHANNELS_PER_POLL) {
            if let Some(slot) = self.schedule.active.pop_front() {
                self.serve(slot);
            }
        }
        self.expire();
        self.offer_overdraft();
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        if self.events_left_over || self.schedule.active.len() > 0 {
            return Some(self.polled_at());
        }
        self.schedule.next_expiry().map(|at| self.time.to_instant(at))
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    #[cfg(unix)]
    fn poll_fd(&self) -> BorrowedFd<'_> {
        self.host.fd()
    }
}

impl_as_fd!(KSelector);

impl fmt::Debug for KSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KSelector").field("connections", &self.channels.len()).finish_non_exhaustive()
    }
}
