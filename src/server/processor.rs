use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::answer::Answer;
use super::connection::{Connection, Output};
use super::listeners::Accepted;
use super::mailbox::Mailbox;
use super::metrics::Recorder;
use super::{
    ClientConnectionId, ConnectionInfo, IncomingRequest, Responder, ServerConfig, ServerMetrics, ThreadTime,
};
use crate::common::{Pollable, after, delegate_to_host, earliest, impl_as_fd, wait_limit};
use crate::io::{Host, MioHost};
use crate::network::{ChannelState, ConnectionId, Disconnect, DisconnectCause, KSelector, NetworkReceive};
use crate::protocol::{ApiKey, RequestHeader};

/// What a [`Processor`] or a [`Server`](super::Server) reports. A connection's events come in this order.
#[derive(Debug)]
#[non_exhaustive]
#[allow(
    clippy::large_enum_variant,
    reason = "nearly every event is a request, and a box would cost each one"
)]
pub enum ServerEvent {
    /// A connection was accepted. It has not yet authenticated.
    Connected(Arc<ConnectionInfo>),
    /// A request arrived.
    Request(IncomingRequest, Responder),
    /// A connection ended, whichever side closed it.
    #[non_exhaustive]
    Disconnected {
        /// The connection.
        connection: Arc<ConnectionInfo>,
        /// Why, unless the server chose to close it.
        cause: Option<DisconnectCause>,
    },
}

/// Reads requests from the connections that an [`Acceptor`](super::Acceptor) gives it, and writes their responses
/// in order. Dropping it closes them all.
pub struct Processor {
    number: u64,
    config: ServerConfig,
    pub(super) selector: KSelector,
    pub(super) mailbox: Arc<Mailbox>,
    /// By the selector's slot.
    connections: Vec<Option<Connection>>,
    events: VecDeque<ServerEvent>,
    throttles: BTreeSet<(Instant, ConnectionId)>,
    /// The caller has nowhere to put more requests.
    pub(super) is_held_back: bool,
    pub(super) was_reading: bool,
    has_excess: bool,
    /// A connection has ended since the last poll returned, and its event is uncollected.
    has_news: bool,
    answers: Vec<Answer>,
    receives: Vec<NetworkReceive>,
    started: Instant,
    recorder: Recorder,
}

impl Processor {
    /// A Processor with no connections.
    ///
    /// # Errors
    /// If the system refuses a poller, most likely for want of descriptors.
    pub fn new(config: &ServerConfig) -> io::Result<Self> {
        Ok(Self::on_host(MioHost::new()?, config))
    }

    /// Like [`new`](Self::new), on another [`Host`].
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: &ServerConfig) -> Self {
        static PROCESSORS: AtomicU64 = AtomicU64::new(0);
        let selector = KSelector::on_host(host, config.selector.clone());
        Self {
            number: PROCESSORS.fetch_add(1, Ordering::Relaxed),
            config: config.clone(),
            mailbox: Arc::new(Mailbox::new(selector.waker(), Arc::clone(selector.clock()))),
            connections: Vec::new(),
            events: VecDeque::new(),
            throttles: BTreeSet::new(),
            is_held_back: false,
            was_reading: true,
            has_excess: false,
            has_news: false,
            answers: Vec::new(),
            receives: Vec::new(),
            started: selector.polled_at(),
            recorder: Recorder::default(),
            selector,
        }
    }

    /// The oldest uncollected event. Leaving them uncollected stops the reading, and loses nothing.
    pub fn next_event(&mut self) -> Option<ServerEvent> {
        let mut event = self.events.pop_front()?;
        self.has_news &= !self.events.is_empty();
        if let ServerEvent::Request(_, responder) = &mut event {
            responder.on_dequeued();
            self.recorder.counters.request_queue_size -= 1;
        }
        Some(event)
    }

    /// Closes a connection at once, whatever it has in progress.
    pub fn disconnect(&mut self, id: ClientConnectionId) {
        if id.processor == self.number {
            self.remove(id.channel);
        }
    }

    /// Closes a connection once the responses to the requests that it has in progress are written.
    pub fn disconnect_after_responses(&mut self, id: ClientConnectionId) {
        let Some(connection) =
            find(&mut self.connections, id.channel).filter(|_| id.processor == self.number)
        else {
            return;
        };
        let sequence = connection.reserve_place();
        let no_request = RequestHeader::new(ApiKey::API_VERSIONS, 0, 0, None);
        Responder::new(&self.mailbox, &no_request, id.channel, sequence, self.selector.polled_at()).close();
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ServerMetrics {
        self.current_recorder().snapshot()
    }

    /// A copy of the counters, with the figures that are only read on demand filled in.
    pub(super) fn current_recorder(&self) -> Recorder {
        let mut current = Recorder::default();
        current.add(&self.recorder);
        current.counters.connections = self.selector.connection_count();
        current.counters.response_queue_size = self.mailbox.queued_answers();
        let idle = self.selector.metrics().wait_time;
        let total = self.selector.polled_at() - self.started;
        current.counters.processors = ThreadTime { idle, total };
        current
    }

    pub(super) fn close_those_from(&mut self, listener: &str) {
        let theirs =
            self.connections.iter().flatten().filter(|connection| *connection.info.listener == *listener);
        for channel in Vec::from_iter(theirs.map(|connection| connection.info.id.channel)) {
            self.remove(channel);
        }
    }

    pub(super) fn has_room(&self) -> bool {
        !self.is_held_back && self.events.len() < self.config.max_queued_requests
    }

    pub(super) fn register(&mut self, Accepted { stream, peer, endpoint, slot }: Accepted) {
        let channel = match self.selector.adopt_from(peer, stream, &*endpoint.builder) {
            Ok(channel) => channel,
            Err(error) => return log::debug!("cannot take on the connection from {peer}: {error}"),
        };
        let info = ConnectionInfo {
            id: ClientConnectionId { processor: self.number, channel },
            peer,
            listener: Arc::clone(&endpoint.name),
            listener_address: endpoint.address,
            security_protocol: endpoint.builder.security_protocol(),
            principal: None,
            software: None,
        };
        let connection = Connection::new(info, endpoint.is_inter_broker, slot);
        self.events.push_back(ServerEvent::Connected(Arc::clone(&connection.info)));
        if self.connections.len() <= channel.slot() {
            self.connections.resize_with(channel.slot() + 1, || None);
        }
        self.connections[channel.slot()] = Some(connection);
    }

    fn take_mail(&mut self, now: Instant) {
        let mut answers = std::mem::take(&mut self.answers);
        for accepted in self.mailbox.take(self.has_room(), &mut answers) {
            self.register(accepted);
        }
        let mut answers_left = answers.drain(..).peekable();
        while let Some(answer) = answers_left.next() {
            let channel = answer.channel;
            let Some(connection) = find(&mut self.connections, channel) else { continue };
            let until = Some(after(now, answer.throttle)).filter(|&until| until > now);
            if until > connection.throttled_until {
                connection.throttled_until.inspect(|&earlier| _ = self.throttles.remove(&(earlier, channel)));
                connection.throttled_until = until;
                self.throttles.extend(until.map(|until| (until, channel)));
            }
            connection.on_answer(answer);
            // Waiting for the last of a run lets its responses share a write.
            if answers_left.peek().is_none_or(|next| next.channel != channel) {
                self.advance(channel, now);
            }
        }
        drop(answers_left);
        self.answers = answers;
    }

    /// Writes what is answered, queues for the handlers what may begin, and mutes the connection if nothing more may.
    fn advance(&mut self, channel: ConnectionId, now: Instant) {
        let Some(connection) = find(&mut self.connections, channel) else { return };
        match connection.take_output(&mut self.recorder) {
            Output::Nothing => {}
            // This fails only if the channel ended in this poll, which is about to be handled.
            Output::Send(send) => _ = self.selector.send(channel, send),
            Output::Close => return self.remove(channel),
        }
        while connection.can_begin_request(self.config.max_in_progress) {
            let Some(frame) = connection.waiting.pop_front() else { return self.selector.unmute(channel) };
            let (header, body) = match RequestHeader::decode(&frame) {
                Ok(request) => request,
                Err(error) => {
                    log::debug!("closing the connection from {}: {error}", connection.info.peer);
                    return self.remove(channel);
                }
            };
            if header.api_key == ApiKey::SASL_HANDSHAKE && connection.info.security_protocol.has_sasl() {
                // Its answer must not overtake earlier ones.
                if !connection.is_idle() {
                    connection.waiting.push_front(frame);
                    break;
                } else if connection.waiting.is_empty() && self.selector.reauthenticate(channel, frame) {
                    continue;
                }
            }
            let is_sasl = matches!(header.api_key, ApiKey::SASL_HANDSHAKE | ApiKey::SASL_AUTHENTICATE);
            if is_sasl && connection.info.security_protocol.has_sasl()
                || self.selector.is_session_expired(channel)
            {
                log::debug!(
                    "closing the connection from {}: its session has expired, or cannot be renewed",
                    connection.info.peer
                );
                return self.remove(channel);
            }
            let sequence = connection.begin_request(&header, &body, self.selector.principal(channel));
            let responder = Responder::new(&self.mailbox, &header, channel, sequence, now);
            let request = IncomingRequest { connection: Arc::clone(&connection.info), header, body };
            self.events.push_back(ServerEvent::Request(request, responder));
            self.recorder.counters.requests += 1;
            self.recorder.counters.request_queue_size += 1;
        }
        self.selector.mute(channel);
    }

    fn handle_findings(&mut self, now: Instant) {
        let mut receives = std::mem::take(&mut self.receives);
        receives.extend(self.selector.drain_receives());
        let mut frames = receives.drain(..).peekable();
        while let Some(NetworkReceive { source, payload }) = frames.next() {
            let Some(connection) = find(&mut self.connections, source) else { continue };
            connection.waiting.push_back(payload);
            // All of a connection's frames are queued first, so that none can slip in behind a renewal.
            if frames.peek().is_none_or(|next| next.source != source) {
                self.advance(source, now);
            }
        }
        drop(frames);
        self.receives = receives;
        for index in 0..self.selector.completed_sends().len() {
            let channel = self.selector.completed_sends()[index];
            if let Some(connection) = find(&mut self.connections, channel) {
                connection.on_written(&mut self.recorder, now);
                self.advance(channel, now);
            }
        }
        for index in 0..self.selector.disconnected().len() {
            let Disconnect { id, peer, state, cause, .. } = &self.selector.disconnected()[index];
            if *state == ChannelState::AuthenticationFailed {
                log::info!("refused {peer}: {cause}");
                self.recorder.counters.failed_authentications += 1;
            }
            self.end(*id, Some(cause.clone()));
        }
    }

    fn end_throttles(&mut self, now: Instant) {
        while let Some(&(until, channel)) = self.throttles.first().filter(|&&(until, _)| until <= now) {
            self.throttles.remove(&(until, channel));
            if let Some(connection) = find(&mut self.connections, channel) {
                connection.throttled_until = None;
                self.advance(channel, now);
            }
        }
    }

    fn close_one_excess_connection(&mut self) {
        let is_expendable = |channel: &ConnectionId| {
            self.connections[channel.slot()].as_ref().is_some_and(|connection| !connection.is_inter_broker)
        };
        let is_over = self.config.quotas.is_over_total(&self.selector.waker());
        let excess = is_over.then(|| self.selector.least_recently_used().find(is_expendable)).flatten();
        self.has_excess = excess.is_some();
        if let Some(channel) = excess {
            self.remove(channel);
        }
    }

    fn remove(&mut self, channel: ConnectionId) {
        self.end(channel, None);
    }

    fn end(&mut self, channel: ConnectionId, cause: Option<DisconnectCause>) {
        let place = self.connections.get_mut(channel.slot());
        if let Some(connection) =
            place.and_then(|place| place.take_if(|other| other.info.id.channel == channel))
        {
            self.selector.close(channel);
            connection.throttled_until.inspect(|&until| _ = self.throttles.remove(&(until, channel)));
            self.events.push_back(ServerEvent::Disconnected { connection: connection.info, cause });
            self.has_news = true;
        }
    }

    fn own_deadline(&self) -> Option<Instant> {
        let may_resume = self.has_room() && !self.was_reading;
        if self.mailbox.has_mail(self.has_room()) || may_resume || self.has_excess || self.has_news {
            return Some(self.selector.polled_at());
        }
        self.throttles.first().map(|&(until, _)| until)
    }
}

/// A stale id finds nothing, so a late response cannot reach the slot's next user.
fn find(connections: &mut [Option<Connection>], channel: ConnectionId) -> Option<&mut Connection> {
    connections.get_mut(channel.slot())?.as_mut().filter(|connection| connection.info.id.channel == channel)
}

impl Pollable for Processor {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.selector.check_timeout(timeout)?;
        let started = self.selector.clock().now();
        let events_before = self.events.len();
        self.take_mail(started);
        self.was_reading = self.has_room();
        self.selector.set_paused(!self.was_reading);

        let timeout = if self.events.len() > events_before { Some(Duration::ZERO) } else { timeout };
        self.selector.poll(wait_limit(timeout, self.own_deadline(), started))?;
        self.mailbox.on_awake();

        let now = self.selector.polled_at();
        self.handle_findings(now);
        self.end_throttles(now);
        self.close_one_excess_connection();
        self.has_news = false;
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.own_deadline(), self.selector.next_deadline()])
    }

    fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    delegate_to_host!(|this| this.selector);
}

impl_as_fd!(Processor);

impl Drop for Processor {
    fn drop(&mut self) {
        self.mailbox.close();
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Processor")
            .field("connections", &self.selector.connection_count())
            .finish_non_exhaustive()
    }
}
