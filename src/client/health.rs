//! [`Health`]: what is wrong with a client now, and since when.

use std::fmt;
use std::time::{Duration, Instant, SystemTime};

use super::NetworkClient;
use crate::common::{Life, TopicPartition};

/// A shorter wait for a broker is part of normal work.
const NOTABLE_WAIT: Duration = Duration::from_secs(5);

/// Whether a client is connected, in its group and making progress. Its text has a line for each problem.
///
/// A start-up and a rebalance are problems too, for as long as they take. So a probe that restarts the program should go by
/// [`longest_problem`](Self::longest_problem).
#[derive(Clone, Debug)]
pub struct Health {
    is_connected: bool,
    is_in_group: bool,
    problems: Vec<Problem>,
}

/// One thing that is wrong with a client.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// What it keeps the client from.
    pub kind: ProblemKind,
    /// When it began.
    pub since: SystemTime,
    /// How long ago that is.
    pub duration: Duration,
    /// Why, in words for an operator.
    pub cause: String,
    /// The partitions that it is known to concern.
    pub partitions: Vec<TopicPartition>,
}

/// The kinds of [`Problem`], from the most basic on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ProblemKind {
    /// The client has closed.
    Closed,
    /// It is trying to connect, and has no connection to any broker.
    Disconnected,
    /// It is subscribed, and the coordinator has not confirmed its membership.
    NotInGroup,
    /// Records or offsets have been waiting for a broker for 5 s or more, or are being refused.
    Stalled,
    /// Only the application can end this: by a seek, by finishing or dropping records, or with a new client.
    AwaitsApplication,
}

impl Health {
    /// Whether there is no problem.
    pub fn is_healthy(&self) -> bool {
        self.problems.is_empty()
    }

    /// Whether some connection to a broker is set up. An idle client may be healthy with none.
    pub fn is_connected(&self) -> bool {
        self.is_connected
    }

    /// Whether it is a confirmed member of a group. A producer never is.
    pub fn is_in_group(&self) -> bool {
        self.is_in_group
    }

    /// The problems, in order of kind.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// How long the oldest problem has lasted, or zero if there is none.
    pub fn longest_problem(&self) -> Duration {
        self.problems.iter().map(|problem| problem.duration).max().unwrap_or_default()
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, others)) = self.problems.split_first() else { return f.write_str("healthy") };
        write!(f, "{first}")?;
        others.iter().try_for_each(|problem| write!(f, "\n{problem}"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.kind {
            ProblemKind::Closed => "closed",
            ProblemKind::Disconnected => "disconnected",
            ProblemKind::NotInGroup => "not in its group",
            ProblemKind::Stalled => "stalled",
            ProblemKind::AwaitsApplication => "waiting for the application",
        };
        write!(f, "{state} for {} s", self.duration.as_secs())?;
        match &self.partitions[..] {
            [] => {}
            [only] => write!(f, " in partition {only}")?,
            [first, others @ ..] => write!(f, " in partition {first} and {} more", others.len())?,
        }
        write!(f, ": {}", self.cause)
    }
}

/// Collects the problems of a client's parts.
pub(crate) struct Checkup<'a> {
    client: &'a NetworkClient,
    now: Instant,
    health: Health,
}

impl<'a> Checkup<'a> {
    /// Has `check` look at the parts of a client that stands on `client`, unless it has closed.
    pub(crate) fn run(client: &'a NetworkClient, life: Life, check: impl FnOnce(&mut Self)) -> Health {
        let health = Health { is_connected: client.is_connected(), is_in_group: false, problems: Vec::new() };
        let mut checkup = Self { client, now: client.now(), health };
        if life == Life::Closed {
            checkup.add(ProblemKind::Closed, client.last_session_end(), "the client has been closed");
            return checkup.health;
        }
        if let Some((since, error)) = client.outage() {
            checkup.add(ProblemKind::Disconnected, since, error);
        }
        check(&mut checkup);
        checkup.health.problems.sort_by_key(|problem| problem.kind);
        checkup.health
    }

    pub(crate) fn client(&self) -> &'a NetworkClient {
        self.client
    }

    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    /// Whether a wait for a broker that began at `since` has become a problem.
    pub(crate) fn is_notable(&self, since: Instant) -> bool {
        self.now.saturating_duration_since(since) >= NOTABLE_WAIT
    }

    pub(crate) fn confirm_membership(&mut self) {
        self.health.is_in_group = true;
    }

    pub(crate) fn add(&mut self, kind: ProblemKind, since: Instant, cause: impl fmt::Display) {
        self.add_for(Vec::new(), kind, since, cause);
    }

    pub(crate) fn add_for(
        &mut self,
        partitions: Vec<TopicPartition>,
        kind: ProblemKind,
        since: Instant,
        cause: impl fmt::Display,
    ) {
        let duration = self.now.saturating_duration_since(since);
        let since = self.client.clock().wall_time().checked_sub(duration).unwrap_or(SystemTime::UNIX_EPOCH);
        self.health.problems.push(Problem { kind, since, duration, cause: cause.to_string(), partitions });
    }
}
