//! One connection: its setup, its one send, and its frames.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use fastrand::Rng;

use super::frame_reader::{FrameReader, ReadLimits, ReadStep, SpareBuffer};
use super::link::Link;
use super::login::{Login, LoginState};
use super::memory_pool::Claim;
use super::socket::{Directions, Traffic};
use super::stopwatch::{Nanos, Stopwatch};
use super::{
    AuthenticationContext, ChannelBuilder, ChannelState, ConnectionId, DisconnectCause, MemoryPool,
    NetworkReceive, NetworkSend, Peer, Role, SelectorConfig, SendError,
};
use crate::common::Waker;
use crate::io::{Helper, Stream};

/// Every step counts as at least this many bytes, which bounds a turn of tiny reads or writes.
const MIN_STEP_COST: usize = 256;

pub(super) struct KafkaChannel {
    pub(super) id: ConnectionId,
    pub(super) peer: SocketAddr,
    role: Role,
    link: Link,
    login: Option<Box<Login>>,
    phase: Phase,
    /// Latches: an event sets them and only `WouldBlock` clears them, since no second event will come.
    readable: bool,
    writable: bool,
    pub(super) muted: bool,
    /// Muted by the pool or by a pause of the whole selector, which is apart from being muted by the caller.
    pub(super) starved: bool,
    /// The number of the poll that gave it its last turn.
    pub(super) served_in: u64,
    reader: FrameReader,
    send: Option<NetworkSend>,
}

enum Phase {
    Connecting,
    /// With the directions whose events resume it.
    Handshaking(Directions),
    Authenticating,
    Ready,
    /// Reading has ended, but the peer may only have shut its own half and still wait for a response.
    Closing(DisconnectCause),
}

/// What the selector lends a channel for one turn, and what it gets back.
pub(super) struct Turn<'a> {
    pub(super) config: &'a SelectorConfig,
    pub(super) pool: &'a MemoryPool,
    pub(super) spare: &'a mut SpareBuffer,
    pub(super) waker: &'a Waker,
    pub(super) time: &'a Stopwatch,
    pub(super) rng: &'a mut Rng,
    pub(super) helper: &'a dyn Helper,
    /// How much the channel may read, and how much it may write.
    pub(super) max_bytes: usize,
    pub(super) is_paused: bool,
    pub(super) has_oldest_partial_frame: bool,
    pub(super) receives: &'a mut Vec<NetworkReceive>,
    pub(super) sent: &'a mut Vec<ConnectionId>,
    pub(super) finished_a_frame: bool,
}

impl KafkaChannel {
    pub(super) fn new(
        id: ConnectionId,
        peer: &Peer<'_>,
        builder: &dyn ChannelBuilder,
        open: impl FnOnce() -> io::Result<Box<dyn Stream>>,
    ) -> io::Result<Self> {
        // The stream comes last, so that the host never has one that no channel closes.
        let transport = builder.transport(peer)?;
        let login = builder.authenticator(peer)?.map(|authenticator| Box::new(Login::new(authenticator)));
        Ok(Self {
            id,
            peer: peer.address,
            role: peer.role,
            link: Link::new(open()?, transport),
            login,
            phase: if peer.role == Role::Client {
                Phase::Connecting
            } else {
                Phase::Handshaking(Directions::BOTH)
            },
            readable: false,
            writable: false,
            muted: false,
            starved: false,
            served_in: 0,
            reader: FrameReader::default(),
            send: None,
        })
    }

    pub(super) fn stream(&mut self) -> &mut dyn Stream {
        self.link.socket.stream()
    }

    pub(super) fn is_connected(&self) -> bool {
        !matches!(self.phase, Phase::Connecting)
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Closing(_))
    }

    pub(super) fn principal(&self) -> Option<&str> {
        self.login.as_ref().filter(|_| self.is_ready())?.authenticator.principal()
    }

    /// Where authentication stands, unless none is under way.
    pub(super) fn login_state(&self) -> Option<&LoginState> {
        self.login.as_ref().map(|login| &login.state).filter(|state| !matches!(state, LoginState::Done))
    }

    /// Whether an untrusted peer has yet to prove itself, for the first time or again.
    pub(super) fn is_unproven(&self) -> bool {
        self.role == Role::Server && (!self.is_ready() || self.login_state().is_some())
    }

    pub(super) fn good_until(&self) -> Option<Nanos> {
        self.login.as_ref()?.good_until
    }

    /// Makes the authenticator due a step: to start a renewal, or to end its wait.
    pub(super) fn prompt_login(&mut self, frame: Option<Bytes>) {
        if let Some(login) = &mut self.login {
            login.state = LoginState::Due(frame);
        }
    }

    /// Whether a renewal may start now. It never does in the middle of a write.
    pub(super) fn can_renew(&self) -> bool {
        matches!(self.phase, Phase::Ready)
            && self.good_until().is_some()
            && self.login_state().is_none()
            && self.send.is_none()
    }

    pub(super) fn is_sending(&self) -> bool {
        self.send.is_some()
    }

    /// Whether a turn would get anywhere.
    pub(super) fn has_work(&self) -> bool {
        match &self.phase {
            Phase::Connecting => self.readable || self.writable,
            Phase::Handshaking(awaited) => awaited.read && self.readable || awaited.write && self.writable,
            Phase::Authenticating => self.can_log_in(),
            Phase::Ready => self.can_receive() || self.can_send() || self.can_log_in(),
            Phase::Closing(_) => self.may_report_end() || self.can_send(),
        }
    }

    /// Whether an untrusted peer holds memory of ours that only its next bytes can free.
    pub(super) fn has_partial_frame(&self) -> bool {
        self.role == Role::Server && self.reader.holds_memory() && !(self.muted && self.is_ready())
    }

    pub(super) fn is_mid_frame(&self) -> bool {
        self.reader.holds_memory()
    }

    /// Staged frames count too: the latch is cleared only by a read, and none is made until they are gone.
    fn can_receive(&self) -> bool {
        self.readable && !self.muted && !self.starved && !self.is_unproven()
    }

    fn can_log_in(&self) -> bool {
        match self.login_state() {
            Some(LoginState::Due(_)) => true,
            Some(LoginState::Writing(_)) => self.writable,
            // A client that renews still gets responses, so it reads in the usual way.
            Some(LoginState::Reading) => {
                self.readable && !self.starved && (!self.is_ready() || self.is_unproven())
            }
            _ => false,
        }
    }

    fn may_report_end(&self) -> bool {
        !self.muted && self.send.is_none()
    }

    fn can_send(&self) -> bool {
        self.writable && self.send.is_some() && self.login_state().is_none()
    }

    pub(super) fn on_readable(&mut self) {
        self.readable = true;
        self.link.socket.on_readable();
    }

    pub(super) fn on_arrival(&mut self) {
        self.readable = true;
        self.link.socket.on_arrival();
    }

    pub(super) fn is_writable(&self) -> bool {
        self.writable
    }

    pub(super) fn on_writable(&mut self) {
        self.writable = true;
    }

    pub(super) fn set_send(&mut self, send: NetworkSend, time: &Stopwatch) -> Result<(), SendError> {
        if self.send.is_some() {
            Err(SendError::Busy(send))
        } else if i32::try_from(send.size()).is_err() {
            Err(SendError::TooLarge(send))
        } else {
            if self.role == Role::Client && self.can_renew() && self.good_until() <= Some(time.read()) {
                self.prompt_login(None);
            }
            self.send = Some(send);
            Ok(())
        }
    }

    pub(super) fn take_traffic(&mut self) -> Traffic {
        std::mem::take(&mut self.link.socket.traffic)
    }

    /// Says goodbye, and tells whether a send is left that the transport never had all of.
    pub(super) fn close(&mut self) -> bool {
        if self.is_connected() {
            self.link.close();
        }
        self.send.as_ref().is_some_and(|send| !send.is_taken())
    }

    /// Reads before it writes, so that a failing write does not lose a response that is known to be waiting.
    #[inline(always)]
    pub(super) fn take_turn(&mut self, turn: &mut Turn<'_>) -> Result<(), (ChannelState, DisconnectCause)> {
        let in_state = |state: ChannelState| {
            move |cause: DisconnectCause| match cause {
                DisconnectCause::Authentication(_) => (ChannelState::AuthenticationFailed, cause),
                _ => (state, cause),
            }
        };
        if !self.is_ready() {
            self.connect().map_err(in_state(ChannelState::NotConnected))?;
            self.handshake().map_err(in_state(ChannelState::Authenticating))?;
        }
        if self.login_state().is_some() {
            self.authenticate(turn).map_err(in_state(ChannelState::Authenticating))?;
        }
        if self.is_ready() {
            self.receive(turn).map_err(in_state(ChannelState::Ready))?;
            self.send(turn).map_err(in_state(ChannelState::FailedSend))?;
        }
        Ok(())
    }

    #[cold]
    fn connect(&mut self) -> Result<(), DisconnectCause> {
        if let Phase::Connecting = self.phase {
            if unless_blocked(self.stream().finish_connect())? == Some(true) {
                self.phase = Phase::Handshaking(Directions::BOTH);
            } else {
                self.readable = false;
                self.writable = false;
            }
        }
        Ok(())
    }

    #[cold]
    fn handshake(&mut self) -> Result<(), DisconnectCause> {
        let Phase::Handshaking(awaited) = &mut self.phase else { return Ok(()) };
        self.link.socket.blocked = Directions::default();
        let is_done = unless_blocked(self.link.handshake())?.is_some();
        // We cannot tell what the transport has buffered, so afterwards both directions get a try.
        self.readable = is_done;
        self.writable = is_done;
        if is_done {
            self.phase = if self.login.is_some() { Phase::Authenticating } else { Phase::Ready };
        } else if self.link.socket.blocked == Directions::default() {
            *awaited = Directions::BOTH;
        } else {
            // On Windows each blocked read is followed by a writable event, so resuming on that would spin.
            *awaited = self.link.socket.blocked;
        }
        Ok(())
    }

    /// Takes at most one step of the authenticator.
    #[cold]
    fn authenticate(&mut self, turn: &mut Turn<'_>) -> Result<(), DisconnectCause> {
        if matches!(self.phase, Phase::Connecting | Phase::Handshaking(_)) || !self.can_log_in() {
            return Ok(());
        }
        let is_reading = matches!(self.login_state(), Some(LoginState::Reading));
        let frame = if is_reading { self.next_frame(turn, &mut { turn.max_bytes })? } else { None };
        let Some(login) = &mut self.login else { return Ok(()) };
        let received = match &mut login.state {
            LoginState::Due(frame) => frame.take(),
            LoginState::Writing(send) => {
                match write(send, turn.max_bytes, &mut self.link, &mut self.writable)? {
                    true => None,
                    false => return Ok(()),
                }
            }
            _ if frame.is_some() => frame,
            _ => return Ok(()),
        };
        let now = turn.time.read();
        let context = AuthenticationContext {
            now: turn.time.to_instant(now),
            wall_time: turn.time.clock.wall_time(),
            waker: turn.waker,
            peer_certificate: self.link.peer_certificate(),
            helper: turn.helper,
            random_fraction: turn.rng.f64(),
        };
        login.step(received, &context, now)?;
        if let LoginState::Done = login.state {
            self.phase = Phase::Ready;
        }
        Ok(())
    }

    #[inline(always)]
    fn receive(&mut self, turn: &mut Turn<'_>) -> Result<(), DisconnectCause> {
        if let Phase::Closing(cause) = &self.phase {
            return if self.may_report_end() { Err(cause.clone()) } else { Ok(()) };
        } else if !self.can_receive() {
            return Ok(());
        }
        let before = turn.receives.len();
        match self.deliver_frames(turn) {
            Err(cause)
                if self.role == Role::Server && (turn.receives.len() > before || self.send.is_some()) =>
            {
                self.phase = Phase::Closing(cause);
                Ok(())
            }
            outcome => outcome,
        }
    }

    #[inline(always)]
    fn deliver_frames(&mut self, turn: &mut Turn<'_>) -> Result<(), DisconnectCause> {
        let mut budget = turn.max_bytes;
        for _ in 0..turn.config.max_receives_per_poll {
            let Some(payload) = self.next_frame(turn, &mut budget)? else { return Ok(()) };
            let payload = match &mut self.login {
                Some(login) if !matches!(login.state, LoginState::Done) => login.intercept(payload),
                _ => Some(payload),
            };
            let Some(payload) = payload else { return Ok(()) };
            turn.receives.push(NetworkReceive { source: self.id, payload });
            // With completion-based I/O the response can be read before the event for the end of its request's write.
            self.writable |= self.send.as_ref().is_some_and(NetworkSend::is_taken);
        }
        // Meeting `WouldBlock` now spares the caller a whole poll that would find nothing else.
        if !self.reader.holds_memory() {
            self.read_step(turn, turn.max_bytes)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn next_frame(
        &mut self,
        turn: &mut Turn<'_>,
        budget: &mut usize,
    ) -> Result<Option<Bytes>, DisconnectCause> {
        while *budget > 0 && self.readable && !self.starved {
            match self.read_step(turn, *budget)? {
                ReadStep::Frame(frame) => {
                    turn.finished_a_frame = true;
                    turn.has_oldest_partial_frame = false;
                    return Ok(Some(frame));
                }
                ReadStep::Progress(count) => *budget = budget.saturating_sub(count.max(MIN_STEP_COST)),
                ReadStep::WouldBlock | ReadStep::NoMemory => {}
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn read_step(&mut self, turn: &mut Turn<'_>, max_read: usize) -> Result<ReadStep, DisconnectCause> {
        let claim = match self.role {
            Role::Client => Claim::Always,
            Role::Server if turn.has_oldest_partial_frame => Claim::Overdraft,
            Role::Server => Claim::IfRoom,
        };
        let unproven = self.login.as_ref().filter(|_| !self.is_ready() || self.is_unproven());
        let max_frame = unproven
            .map_or(usize::MAX, |login| login.authenticator.max_receive_size())
            .min(turn.config.max_receive_size);
        let limits = ReadLimits {
            pool: turn.pool,
            claim,
            waker: turn.waker,
            is_paused: turn.is_paused,
            max_frame,
            max_read,
        };
        let step = self.reader.step(&limits, turn.spare, &mut self.link)?;
        match step {
            ReadStep::WouldBlock => self.readable = false,
            ReadStep::NoMemory => self.starved = true,
            ReadStep::Frame(_) | ReadStep::Progress(_) => {}
        }
        Ok(step)
    }

    #[inline(always)]
    fn send(&mut self, turn: &mut Turn<'_>) -> Result<(), DisconnectCause> {
        if self.can_send()
            && let Some(send) = &mut self.send
            && write(send, turn.max_bytes, &mut self.link, &mut self.writable)?
        {
            self.send = None;
            turn.sent.push(self.id);
        }
        Ok(())
    }
}

/// Writes up to `budget` bytes of `send`, and says whether its last byte has left every buffer of ours.
#[inline(always)]
fn write(
    send: &mut NetworkSend,
    mut budget: usize,
    link: &mut Link,
    writable: &mut bool,
) -> io::Result<bool> {
    while *writable && budget > 0 && !send.is_taken() {
        match send.write_to(budget, link) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => break,
            written => match unless_blocked(written)? {
                Some(count) => budget = budget.saturating_sub(count.max(MIN_STEP_COST)),
                None => *writable = false,
            },
        }
    }
    if *writable && send.is_taken() {
        *writable = unless_blocked(link.flush())?.is_some();
        return Ok(*writable);
    }
    Ok(false)
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}
