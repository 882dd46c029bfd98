//! The state of each connection. Nothing here does I/O; `NetworkClient` does, and reports what happened.

mod addresses;
mod in_flight;
mod retirement;
mod states;
mod versions;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::addresses::Addresses;
pub(super) use self::in_flight::{InFlightRequest, InFlightRequests};
use self::retirement::Retirement;
pub(super) use self::states::ClusterConnectionStates;
use self::versions::FirstVersion;
pub use self::versions::NodeApiVersions;
pub(super) use self::versions::VersionCheck;
use super::connection_error::Stage;
use super::resolver::PendingLookup;
use super::{ClientConfig, ConnectionError, ConnectionErrorKind, Destination};
use crate::common::after;
use crate::io::{Address, Detour, Socks5Target, Target};
use crate::network::{ConnectionId, DisconnectCause, SecurityProtocol};
use crate::protocol::ApiKey;

/// A broker that owes an answer and has sent nothing for this long may be hung. Work that any broker can do goes to another.
pub(super) const SILENCE: Duration = Duration::from_secs(1);

/// One destination, across any number of sockets.
pub(super) struct Connection {
    pub(super) destination: Destination,
    pub(super) state: ConnectionState,
    pub(super) addresses: Addresses,
    /// How the dialer has the broker reached. The addresses are then those of its first hop.
    detour: Option<Arc<Detour>>,
    pub(super) first_version: FirstVersion,
    /// Disconnects since it was last ready.
    failures: u32,
    /// Failures since it last got past `Connecting`.
    setup_failures: u32,
    last_attempt: Option<Instant>,
    /// Since when it has been wanted and not ready.
    unready_since: Option<Instant>,
    pub(super) retirement: Retirement,
    /// When the broker last sent anything, or the attempt to connect began.
    heard_at: Instant,
    protocol: SecurityProtocol,
    /// Kept until the connection is ready again.
    pub(super) error: Option<ConnectionError>,
}

pub(super) enum ConnectionState {
    Disconnected { retry_at: Instant },
    AuthenticationFailed { retry_at: Instant },
    Connecting { step: SetupStep, started: Instant, timeout: Duration },
    CheckingApiVersions { channel: ConnectionId, check: VersionCheck },
    Ready(Session),
}

pub(super) enum SetupStep {
    Starting,
    Resolving(PendingLookup),
    Tcp(ConnectionId),
    Authenticating(ConnectionId),
}

/// All that a ready connection knows. A disconnect drops it.
pub(super) struct Session {
    pub(super) channel: ConnectionId,
    pub(super) versions: NodeApiVersions,
    pub(super) in_flight: InFlightRequests,
    pub(super) throttled_until: Instant,
    pub(super) has_answered: bool,
    /// A request that is sent after this has a SASL renewal go first.
    pub(super) renews_at: Option<Instant>,
}

impl Session {
    /// A broker reads a request only when it has answered those before it, and closes a session that has expired by
    /// then. So close to a renewal, none is sent behind another.
    pub(super) fn would_risk_expiry(&self, now: Instant) -> bool {
        self.renews_at.is_some_and(|at| now < at && self.in_flight.may_last_until(at))
    }

    pub(super) fn throttle(&mut self, duration: Duration, now: Instant) {
        if !duration.is_zero() {
            self.throttled_until = self.throttled_until.max(after(now, duration));
            self.in_flight.extend_deadlines(duration);
        }
    }
}

impl Connection {
    fn new(destination: Destination, now: Instant) -> Self {
        Self {
            destination,
            state: ConnectionState::Disconnected { retry_at: now },
            addresses: Addresses::default(),
            detour: None,
            first_version: FirstVersion::default(),
            failures: 0,
            setup_failures: 0,
            last_attempt: None,
            unready_since: None,
            retirement: Retirement::default(),
            heard_at: now,
            protocol: SecurityProtocol::Plaintext,
            error: None,
        }
    }

    pub(super) fn session(&self) -> Option<&Session> {
        if let ConnectionState::Ready(session) = &self.state { Some(session) } else { None }
    }

    pub(super) fn session_mut(&mut self) -> Option<&mut Session> {
        if let ConnectionState::Ready(session) = &mut self.state { Some(session) } else { None }
    }

    pub(super) fn channel(&self) -> Option<ConnectionId> {
        match self.state {
            ConnectionState::Connecting {
                step: SetupStep::Tcp(channel) | SetupStep::Authenticating(channel),
                ..
            }
            | ConnectionState::CheckingApiVersions { channel, .. }
            | ConnectionState::Ready(Session { channel, .. }) => Some(channel),
            _ => None,
        }
    }

    /// When the next attempt may start, if the connection is down.
    pub(super) fn retry_at(&self) -> Option<Instant> {
        match self.state {
            ConnectionState::Disconnected { retry_at }
            | ConnectionState::AuthenticationFailed { retry_at } => Some(retry_at),
            _ => None,
        }
    }

    /// When a backoff or a throttle ends.
    pub(super) fn held_until(&self) -> Option<Instant> {
        self.retry_at().or_else(|| Some(self.session()?.throttled_until))
    }

    pub(super) fn in_flight_count(&self) -> usize {
        self.session().map_or(0, |session| session.in_flight.len())
    }

    /// When the connection fails unless something arrives, and with what.
    pub(super) fn timeout(&self) -> Option<(Instant, ConnectionErrorKind)> {
        let unanswered =
            |api: ApiKey, timeout: Duration| ConnectionErrorKind::RequestTimeout { api, timeout };
        match &self.state {
            &ConnectionState::Connecting { started, timeout, .. } => {
                Some((after(started, timeout), ConnectionErrorKind::SetupTimeout(timeout)))
            }
            ConnectionState::CheckingApiVersions { check, .. } => {
                Some((after(check.sent_at, check.timeout), unanswered(ApiKey::API_VERSIONS, check.timeout)))
            }
            ConnectionState::Ready(session) => session
                .in_flight
                .first_to_expire()
                .map(|first| (first.deadline, unanswered(first.api, first.timeout))),
            _ => None,
        }
    }

    /// When the broker counts as silent, if it owes us something.
    pub(super) fn silent_at(&self) -> Option<Instant> {
        let since = match &self.state {
            ConnectionState::Connecting { .. } | ConnectionState::CheckingApiVersions { .. } => self.heard_at,
            ConnectionState::Ready(session) => session.in_flight.oldest_sent_at()?.max(self.heard_at),
            _ => return None,
        };
        Some(after(since, SILENCE))
    }

    pub(super) fn on_sign_of_life(&mut self, now: Instant) {
        self.heard_at = now;
    }

    pub(super) fn on_attempt(&mut self, config: &ClientConfig, now: Instant, rng: &mut Rng) {
        let timeout = config.setup_timeout.delay(self.setup_failures, rng);
        self.state = ConnectionState::Connecting { step: SetupStep::Starting, started: now, timeout };
        self.last_attempt = Some(now);
        self.unready_since.get_or_insert(now);
        self.retirement.on_attempt(now);
        self.heard_at = now;
        self.protocol = config.security_protocol();
    }

    pub(super) fn on_setup_step(&mut self, next: SetupStep) {
        if let ConnectionState::Connecting { step, .. } = &mut self.state {
            *step = next;
        }
    }

    pub(super) fn on_version_check(&mut self, channel: ConnectionId, check: VersionCheck) {
        self.state = ConnectionState::CheckingApiVersions { channel, check };
        self.setup_failures = 0;
    }

    pub(super) fn on_ready(
        &mut self,
        channel: ConnectionId,
        versions: NodeApiVersions,
        throttled_until: Instant,
    ) {
        self.first_version.follow(&versions);
        let in_flight = InFlightRequests::default();
        self.state = ConnectionState::Ready(Session {
            channel,
            versions,
            in_flight,
            throttled_until,
            has_answered: false,
            renews_at: None,
        });
        self.failures = 0;
        self.unready_since = None;
        self.error = None;
    }

    /// Takes note of a failure, and says whether to connect again at once with an older ApiVersions request.
    pub(super) fn falls_back_after(&mut self, kind: &ConnectionErrorKind) -> bool {
        use ConnectionErrorKind::{BadResponse, Network, RequestTimeout};
        use DisconnectCause::{CutFrame, Io, PeerClosed};
        let ConnectionState::CheckingApiVersions { check, .. } = self.state else { return false };
        match kind {
            Network(PeerClosed | CutFrame { .. } | Io(_)) | BadResponse { .. } => {
                self.first_version.step_down(check.version)
            }
            // Those who wait for the connection have waited long enough, so the older request is for the next attempt.
            RequestTimeout { .. } => {
                self.first_version.step_down(check.version);
                false
            }
            _ => false,
        }
    }

    /// Starts the backoff, and gives up the requests that were in flight.
    pub(super) fn on_disconnect(
        &mut self,
        error: ConnectionError,
        config: &ClientConfig,
        now: Instant,
        rng: &mut Rng,
    ) -> InFlightRequests {
        if let ConnectionState::Connecting { .. } = self.state {
            self.setup_failures = self.setup_failures.saturating_add(1);
            self.addresses.on_failed_attempt();
        } else {
            self.addresses.on_lost_connection();
        }
        let retry_at = after(now, config.reconnect_backoff.delay(self.failures, rng));
        self.failures = self.failures.saturating_add(1);
        let down = match error.is_authentication() {
            true => ConnectionState::AuthenticationFailed { retry_at },
            false => ConnectionState::Disconnected { retry_at },
        };
        self.unready_since = (!error.is_routine()).then(|| self.unready_since.unwrap_or(now));
        self.error = Some(error);
        match std::mem::replace(&mut self.state, down) {
            ConnectionState::Ready(session) => session.in_flight,
            _ => InFlightRequests::default(),
        }
    }

    /// When it counts as unused, if it is ready and has no request in flight.
    pub(super) fn unused_at(&self) -> Option<Instant> {
        self.session().filter(|session| session.in_flight.len() == 0)?;
        Some(after(self.heard_at, self.retirement.idle_limit()))
    }

    /// Closes it for want of use. That is no failure, so it can be made again at once.
    pub(super) fn on_retired(&mut self, now: Instant) {
        self.state = ConnectionState::Disconnected { retry_at: now };
        self.retirement.on_retired(now);
    }

    pub(super) fn unready_since(&self) -> Option<Instant> {
        self.unready_since
    }

    /// Takes the dialer's answer for a new attempt.
    pub(super) fn set_detour(&mut self, detour: Option<Detour>) {
        if self.detour.as_ref().map(|old| &old.first_hop) != detour.as_ref().map(|new| &new.first_hop) {
            self.addresses = Addresses::default();
        }
        self.detour = detour.map(Arc::new);
        if let Some(ip) = self.tcp_hop().and_then(|(host, _)| host.trim_matches(['[', ']']).parse().ok()) {
            self.addresses.on_resolved(vec![ip]);
        }
    }

    /// The host and the port that the socket connects to, unless it is a Unix socket.
    fn tcp_hop(&self) -> Option<(&str, u16)> {
        match self.detour.as_ref().map(|detour| &detour.first_hop) {
            None => Some((self.destination.node.host(), self.destination.node.port())),
            Some(Address::Tcp { host, port }) => Some((host, *port)),
            Some(Address::Unix(_)) => None,
        }
    }

    /// The name that must be resolved before there is a target.
    pub(super) fn name_to_look_up(&self) -> Option<&str> {
        let (host, _) = self.tcp_hop()?;
        self.addresses.current().is_none().then_some(host)
    }

    pub(super) fn address(&self) -> Option<SocketAddr> {
        let (_, port) = self.tcp_hop()?;
        Some(SocketAddr::new(self.addresses.current()?, port))
    }

    pub(super) fn target(&self) -> Option<Target<'_>> {
        match self.detour.as_ref().map(|detour| &detour.first_hop) {
            Some(Address::Unix(path)) => Some(Target::Unix(path)),
            _ => self.address().map(Target::Tcp),
        }
    }

    pub(super) fn socks5_target(&self) -> Option<&Socks5Target> {
        self.detour.as_ref()?.socks5.as_ref()
    }

    /// How far the connection has come. `None` while it is down.
    pub(super) fn stage(&self) -> Option<Stage> {
        Some(match &self.state {
            ConnectionState::Disconnected { .. } | ConnectionState::AuthenticationFailed { .. } => {
                return None;
            }
            ConnectionState::Connecting { step: SetupStep::Authenticating(_), .. } => Stage::Authentication,
            ConnectionState::Connecting { .. } if self.target().is_none() => Stage::Lookup,
            ConnectionState::Connecting { .. } => Stage::Tcp,
            ConnectionState::CheckingApiVersions { .. } => Stage::ApiVersions,
            ConnectionState::Ready(session) if !session.has_answered && session.in_flight.len() > 0 => {
                Stage::FirstRequest
            }
            ConnectionState::Ready(_) => Stage::InUse,
        })
    }

    pub(super) fn describe(&self, stage: Stage, kind: ConnectionErrorKind) -> ConnectionError {
        ConnectionError::new(
            self.destination.node.clone(),
            self.address(),
            self.detour.clone(),
            self.protocol,
            stage,
            kind,
        )
    }

    pub(in crate::client) fn is_in_handshake(&self) -> bool {
        matches!(self.stage(), Some(Stage::Authentication | Stage::ApiVersions))
    }

    /// The best explanation for why a caller is still waiting on this connection.
    pub(super) fn problem(&self) -> Option<ConnectionError> {
        let failure = self.error.clone().filter(|error| !error.is_routine());
        failure.or_else(|| {
            self.timeout()
                .and(self.stage())
                .map(|stage| self.describe(stage, ConnectionErrorKind::StillWaiting))
        })
    }
}
