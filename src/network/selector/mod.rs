mod polling;

use std::net::SocketAddr;
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, io};

use bytes::Bytes;
use fastrand::Rng;
use slab::Slab;

use super::channel::KafkaChannel;
use super::frame_reader::SpareBuffer;
use super::login::LoginState;
use super::metrics::Counters;
use super::work_budget::WorkBudget;
use crate::io::{Clock, Event, Helper, Host, Incoming, MioHost, SocketOptions, Stream, Target};

use super::schedule::Schedule;
use super::socket::Traffic;
use super::stopwatch::{Nanos, Stopwatch};
use super::{
    ChannelBuilder, ConnectionId, Disconnect, MemoryPool, NetworkReceive, NetworkSend, Peer, Role,
    SelectorConfig, SelectorMetrics, SendError,
};
use crate::common::{Pollable, Waker, impl_as_fd};

/// Moves frames over many non-blocking connections, on the caller's thread.
///
/// [`connect`](Self::connect) and [`send`](Self::send) only start things; [`poll`](Pollable::poll) does the I/O.
/// After each poll, read [`connected`](Self::connected), [`completed_sends`](Self::completed_sends),
/// [`drain_receives`](Self::drain_receives) and [`disconnected`](Self::disconnected), in that order.
/// The next poll empties all four.
///
/// ```
/// use std::net::TcpListener;
///
/// use kloop::Pollable;
/// use kloop::network::{KSelector, Plaintext, SelectorConfig};
///
/// // One selector holds both ends of a connection here.
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// let mut selector = KSelector::new(SelectorConfig::new())?;
/// let id = selector.connect(listener.local_addr()?, &Plaintext)?;
/// selector.adopt(mio::net::TcpStream::from_std(listener.accept()?.0), &Plaintext)?;
/// selector.send(id, bytes::Bytes::from("ping"))?;
/// while selector.completed_receives().is_empty() {
///     selector.poll(None)?;
/// }
/// assert_eq!(selector.completed_receives()[0].payload, "ping");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "Selector")]
pub struct KSelector {
    number: u64,
    host: Box<dyn Host>,
    can_wait: bool,
    helper: Arc<dyn Helper>,
    time: Stopwatch,
    budget: WorkBudget,
    /// A client above begins the budget, since its poll has other work too.
    shares_budget: bool,
    /// The poll of the client above was allowed to wait, so no other loop is watching our descriptor for it.
    caller_may_wait: bool,
    /// The last poll ran out of time while a channel was waiting for its turn.
    was_cut_short: bool,
    waker: Waker,
    rng: Rng,
    config: SelectorConfig,
    pool: MemoryPool,
    next_sweep: Nanos,
    spare: SpareBuffer,
    channels: Slab<KafkaChannel>,
    next_serial: u64,
    schedule: Schedule,
    /// The channel that has had its chance at the pool's overdraft since it became the oldest.
    offered_overdraft: Option<usize>,
    events: Vec<Event>,
    /// The next poll must ask the kernel: the last did not, or got a full list, or a socket is new.
    events_left_over: bool,
    /// How many polls have begun, and the last that looked for expired channels.
    polls: u64,
    expired_in: u64,
    is_paused: bool,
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
    is_acceptable: bool,
    turns: Vec<(ConnectionId, Traffic, Nanos)>,
}

impl KSelector {
    /// A selector with no connections.
    ///
    /// # Errors
    /// If the system refuses a poller, most likely for want of descriptors.
    pub fn new(config: SelectorConfig) -> io::Result<Self> {
        Ok(Self::on_host(MioHost::new()?, config))
    }

    /// Like [`new`](Self::new), on another [`Host`].
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: SelectorConfig) -> Self {
        static SELECTORS: AtomicU64 = AtomicU64::new(1);
        let mut host = host.into();
        Self {
            number: SELECTORS.fetch_add(1, Ordering::Relaxed),
            can_wait: host.can_wait(),
            helper: config.helper.clone().unwrap_or_else(|| host.helper()),
            budget: WorkBudget::new(config.work_budget),
            shares_budget: false,
            caller_may_wait: false,
            was_cut_short: false,
            time: Stopwatch::new(host.clock()),
            waker: host.waker(),
            rng: Rng::with_seed(host.random_seed()),
            pool: config.memory_pool.clone().unwrap_or_else(MemoryPool::unbounded),
            next_sweep: 0,
            spare: SpareBuffer::default(),
            channels: Slab::new(),
            next_serial: 0,
            schedule: Schedule::new(&config),
            offered_overdraft: None,
            events: Vec::new(),
            events_left_over: false,
            polls: 0,
            expired_in: 0,
            is_paused: false,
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
        let peer = peer.into();
        self.connect_by(Target::Tcp(peer.address), peer, builder)
    }

    /// Reaches `peer` by a socket to `target`.
    pub(crate) fn connect_by(
        &mut self,
        target: Target<'_>,
        peer: Peer<'_>,
        builder: &dyn ChannelBuilder,
    ) -> io::Result<ConnectionId> {
        let peer = Peer { role: Role::Client, ..peer };
        self.register(&peer, builder, |host, slot, options| host.connect(slot, target, options))
    }

    /// Takes over a socket that a listener accepted. It is not reported as connected.
    ///
    /// # Errors
    /// If the peer has gone already, the socket cannot be set up, or `builder` fails.
    pub fn adopt(
        &mut self,
        stream: mio::net::TcpStream,
        builder: &dyn ChannelBuilder,
    ) -> io::Result<ConnectionId> {
        let address = stream.peer_addr()?;
        self.adopt_from(address, Incoming::Tcp(stream.into()), builder)
    }

    pub(crate) fn adopt_from(
        &mut self,
        address: SocketAddr,
        incoming: Incoming,
        builder: &dyn ChannelBuilder,
    ) -> io::Result<ConnectionId> {
        let peer = Peer { address, host: None, role: Role::Server };
        let id = self.register(&peer, builder, |host, slot, options| host.adopt(slot, incoming, options))?;
        self.counters.connections_opened += 1;
        Ok(id)
    }

    fn register(
        &mut self,
        peer: &Peer<'_>,
        builder: &dyn ChannelBuilder,
        open: impl FnOnce(&mut dyn Host, usize, &SocketOptions) -> io::Result<Box<dyn Stream>>,
    ) -> io::Result<ConnectionId> {
        let id = ConnectionId { serial: self.next_serial, slot: self.channels.vacant_key() };
        let open = || open(&mut *self.host, id.slot, &self.config.socket_options);
        self.channels.insert(KafkaChannel::new(id, peer, builder, open)?);
        self.next_serial += 1;
        self.events_left_over = true;
        self.schedule.on_activity(id.slot, self.time.read());
        Ok(id)
    }

    /// Hands a connection its next frame, which is written once the channel is ready.
    ///
    /// # Errors
    /// If the connection is closed or is still writing its last frame, or the frame is over 2 GiB. The error has the frame.
    pub fn send(&mut self, id: ConnectionId, send: impl Into<NetworkSend>) -> Result<(), SendError> {
        if !self.is_open(id) {
            return Err(SendError::Closed(send.into()));
        }
        let channel = &mut self.channels[id.slot];
        channel.set_send(send.into(), &self.time)?;
        self.schedule.update(channel, || self.time.read());
        Ok(())
    }

    /// Stops reading a connection, so that neither its frames nor the peer's close are reported.
    /// It still writes, and can still expire.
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

    /// When a connection that we made will renew its session, or when an accepted one's expires.
    pub(crate) fn session_deadline(&self, id: ConnectionId) -> Option<Instant> {
        self.channel(id)?.good_until().map(|until| self.time.to_instant(until))
    }

    /// Whether an accepted connection's session has a lifetime, and that is over. It should then be closed,
    /// unless its next frame asks for a [renewal](Self::reauthenticate).
    pub(crate) fn is_session_expired(&self, id: ConnectionId) -> bool {
        self.channel(id).and_then(KafkaChannel::good_until).is_some_and(|until| until <= self.time.read())
    }

    /// Gives an accepted connection's [`Authenticator`](super::Authenticator) the frame that asks for a renewal.
    /// No frame is delivered or sent until that is done.
    ///
    /// Returns `false`, and does nothing, if the session has no lifetime or a send is under way.
    pub(crate) fn reauthenticate(&mut self, id: ConnectionId, frame: Bytes) -> bool {
        let can_renew = self.channel(id).is_some_and(KafkaChannel::can_renew);
        if can_renew {
            self.change(id.slot, |channel| channel.prompt_login(Some(frame)));
        }
        can_renew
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

    /// Whether the last poll may have left bytes unread that have arrived on this connection.
    pub(crate) fn is_behind_on(&self, id: ConnectionId) -> bool {
        self.schedule.active.contains(id.slot) || self.expired_in != self.polls
    }

    /// Whether part of a frame has been read, and the rest is still to come.
    pub(crate) fn is_mid_frame(&self, id: ConnectionId) -> bool {
        self.channel(id).is_some_and(KafkaChannel::is_mid_frame)
    }

    /// Whether a login, or the renewal of one, is under way.
    pub(crate) fn is_logging_in(&self, id: ConnectionId) -> bool {
        self.channel(id).is_some_and(|channel| channel.login_state().is_some())
    }

    /// Whether a login is waiting for something on our own side, such as a token.
    pub(crate) fn awaits_credentials(&self, id: ConnectionId) -> bool {
        matches!(self.channel(id).and_then(KafkaChannel::login_state), Some(LoginState::Waiting))
    }

    /// For listeners and names. Streams are the selector's own business.
    pub(crate) fn host_mut(&mut self) -> &mut dyn Host {
        &mut *self.host
    }

    pub(crate) fn helper(&self) -> &dyn Helper {
        &*self.helper
    }

    /// Refuses a poll with this timeout, if the host cannot wait.
    pub(crate) fn check_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        if self.can_wait || timeout == Some(Duration::ZERO) {
            return Ok(());
        }
        let message = "this client's host cannot wait; poll with a zero timeout, and use the calls that end in an event";
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }

    /// Begins the work budget of a poll that does more than poll the selector. From then on, the selector never begins one itself.
    pub(crate) fn begin_work(&mut self, now: Instant, timeout: Option<Duration>) {
        self.shares_budget = true;
        self.caller_may_wait = timeout != Some(Duration::ZERO);
        self.budget.begin(self.time.to_nanos(now));
    }

    /// Whether this poll has time for another step of a long job.
    pub(crate) fn allows_step(&mut self) -> bool {
        self.budget.allows_step(self.time.read())
    }

    /// Whether the last poll ran out of time before it had served every channel that had work.
    pub(crate) fn was_cut_short(&self) -> bool {
        self.was_cut_short
    }

    /// Whether the last poll heard that some listener has connections to accept.
    pub(crate) fn is_acceptable(&self) -> bool {
        self.found.is_acceptable
    }

    /// While paused, channels finish what they have begun to read, and begin nothing new.
    pub(crate) fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.is_paused, paused) && !paused {
            self.waker.wake();
        }
    }

    /// Every connection, starting with the one that has gone longest without activity.
    pub(crate) fn least_recently_used(&self) -> impl Iterator<Item = ConnectionId> {
        self.schedule.idle.slots().map(|slot| self.channels[slot].id)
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
}

impl Pollable for KSelector {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.poll_once(timeout)
    }

    fn next_deadline(&self) -> Option<Instant> {
        if self.events_left_over || self.schedule.active.len() > 0 || self.host.has_events() {
            return Some(self.polled_at());
        }
        self.schedule.next_expiry().map(|at| self.time.to_instant(at))
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    #[cfg(unix)]
    fn poll_fd(&self) -> BorrowedFd<'_> {
        self.host.fd().expect("this host has no descriptor; see has_poll_fd")
    }

    #[cfg(unix)]
    fn has_poll_fd(&self) -> bool {
        self.host.fd().is_some()
    }

    fn selector_number(&self) -> u64 {
        self.number
    }
}

impl_as_fd!(KSelector);

impl fmt::Debug for KSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KSelector").field("connections", &self.channels.len()).finish_non_exhaustive()
    }
}
