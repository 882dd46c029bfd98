//! What every part of the consumer works on.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;

use super::assignment::Assignment;
use super::metrics::Counters;
use super::origins::Origins;
use super::stall::Stalls;
use super::subscription::Subscription;
use super::{
    ConsumerConfig, ConsumerError, Event, Notice, Offset, OffsetReset, OperationError, TopicPartition,
    UsageError,
};
use crate::client::{
    ConfigError, ConnectionError, ConsumerNetworkClient, Destination, NetworkClient, RequestFuture, Sendable,
};
use crate::common::{Life, OperationId, Pollable, StartMark, Waker, after, earliest};
use crate::network::{KSelector, MemoryPool, SelectorConfig};

/// With this many events unread, further notices are only logged.
pub(super) const MAX_UNREAD: usize = 10_000;
/// How many commits and queries may be open, or have their events unread.
const MAX_OPERATIONS: usize = 10_000;
/// How long a backlog may keep the caller from polling when no timer is due. Responses lie unread meanwhile.
pub(super) const MAX_BETWEEN_POLLS: Duration = Duration::from_millis(100);

/// Tells the consumer, from any thread, that a guard or a handle has been dropped.
pub(super) struct Signal {
    is_raised: AtomicBool,
    waker: Waker,
}

impl Signal {
    pub(super) fn raise(&self) {
        if !self.is_raised.swap(true, Ordering::AcqRel) {
            self.waker.wake();
        }
    }

    pub(super) fn take(&self) -> bool {
        self.is_raised.swap(false, Ordering::AcqRel)
    }
}

/// When something that has failed may be tried again.
#[derive(Clone, Copy, Default)]
pub(super) struct Retry {
    pub(super) not_before: Option<Instant>,
    failures: u32,
}

/// When an operation gives up.
#[derive(Clone, Copy)]
pub(super) struct Expiry {
    pub(super) at: Instant,
    timeout: Duration,
}

/// Who stores the group's offsets.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Committer {
    AutoCommit,
    /// The application, by `commit` or `commit_done`, or nobody.
    Application,
    /// The application's transactions. A plain commit could overtake one of them.
    Transactions,
    /// The transactions of an `ExactlyOnce`, which begins one whenever offsets are due.
    Pipeline,
}

pub(super) struct Context {
    pub(super) client: ConsumerNetworkClient,
    pub(super) config: ConsumerConfig,
    pub(super) life: Life,
    /// Commits and queries whose events have not been read.
    pub(super) open_operations: usize,
    last_operation: OperationId,
    pub(super) subscription: Subscription,
    pub(super) assignment: Assignment,
    /// Kept only under `OffsetReset::Latest`.
    pub(super) origins: Origins,
    pub(super) stalls: Stalls,
    /// The error of a subscribed topic whose partitions the metadata does not list, so that none can be assigned.
    pub(super) unassignable: Option<OperationError>,
    /// All but records and partitions' ends, which are made on demand.
    pub(super) events: VecDeque<Event>,
    /// Offsets that were committed, for the interceptors.
    pub(super) committed: Vec<(TopicPartition, Offset)>,
    pub(super) signal: Arc<Signal>,
    pub(super) counters: Counters,
    pub(super) rng: Rng,
    /// When the last poll's I/O ended.
    pub(super) now: Instant,
    /// The earliest of the timers that the last turn found to be running.
    pub(super) next_timer: Option<Instant>,
    /// Another turn could do something at once.
    pub(super) has_work: bool,
    /// A request has been queued that should be written before the poll returns.
    pub(super) has_sent: bool,
    /// The topics in use may have changed.
    pub(super) topics_changed: bool,
    pub(super) committer: Committer,
    /// When the consumer is next to have its offsets stored, if the application does not decide that.
    pub(super) auto_commit_at: Option<Instant>,
    /// When `next_event` must make way for a poll. `None` until it has given records since the last.
    pub(super) yield_at: Option<Instant>,
}

impl Context {
    /// Checks the settings and makes the client, which keeps its responses in the pool.
    pub(super) fn new(
        mut config: ConsumerConfig,
        selector: impl FnOnce(SelectorConfig) -> std::io::Result<KSelector>,
    ) -> Result<(Self, MemoryPool), ConfigError> {
        config.check()?;
        let pool = MemoryPool::new(config.buffer_memory - config.reserve());
        config.client = config.client.memory_pool(pool.clone());
        config.client.metadata_max_idle = None;
        let mut client =
            NetworkClient::on_selector(selector(config.client.selector.clone())?, config.client.clone())?;
        let (rng, client) = (client.fork_rng(), ConsumerNetworkClient::wrap(client));
        let signal = Arc::new(Signal { is_raised: AtomicBool::new(false), waker: client.waker() });
        let cx = Self {
            life: Life::Open,
            open_operations: 0,
            last_operation: OperationId::default(),
            subscription: Subscription::None,
            assignment: Assignment::new(config.group_id.is_some().then(|| Arc::clone(&signal))),
            origins: Origins::default(),
            stalls: Stalls::default(),
            unassignable: None,
            events: VecDeque::new(),
            committed: Vec::new(),
            counters: Counters::default(),
            now: client.network_client().polled_at(),
            next_timer: None,
            has_work: false,
            has_sent: false,
            topics_changed: false,
            committer: if config.commits_automatically() {
                Committer::AutoCommit
            } else {
                Committer::Application
            },
            auto_commit_at: None,
            yield_at: None,
            signal,
            rng,
            client,
            config,
        };
        Ok((cx, pool))
    }

    pub(super) fn begin_turn(&mut self) {
        (self.now, self.next_timer, self.has_work) = (self.client.network_client().polled_at(), None, false);
    }

    /// Whether a backlog has kept the caller from polling for long enough. The next poll then does not wait.
    pub(super) fn must_yield(&mut self, now: Instant) -> bool {
        let is_due = self.yield_at.is_some_and(|at| at <= now);
        self.has_work |= is_due;
        self.yield_at = earliest([self.next_timer, Some(after(self.now, MAX_BETWEEN_POLLS))]);
        is_due
    }

    pub(super) fn close(&mut self, timeout: Duration) {
        self.life.close(after(self.client.network_client().now(), timeout));
        self.has_work |= self.life != Life::Closed;
    }

    pub(super) fn start_operation(&mut self) -> Result<OperationId, UsageError> {
        if self.life == Life::Closed {
            return Err(UsageError::Closed);
        } else if self.open_operations == MAX_OPERATIONS {
            return Err(UsageError::TooManyOperations(MAX_OPERATIONS));
        }
        (self.open_operations, self.has_work) = (self.open_operations + 1, true);
        Ok(self.last_operation.advance())
    }

    pub(super) fn check_open(&self) -> Result<(), UsageError> {
        if self.life == Life::Open { Ok(()) } else { Err(UsageError::Closed) }
    }

    /// Whether `at` has come. If not, the loop will wake for it.
    ///
    /// Every timer is looked at through this in every turn. So none is missed, and one that has passed but cannot
    /// be acted on makes no spin.
    pub(super) fn has_passed(&mut self, at: Instant) -> bool {
        if at > self.now {
            self.next_timer = earliest([self.next_timer, Some(at)]);
        }
        at <= self.now
    }

    pub(super) fn may_try(&mut self, retry: Retry) -> bool {
        retry.not_before.is_none_or(|at| self.has_passed(at))
    }

    /// The retry that follows one more failure.
    pub(super) fn backed_off(&mut self, retry: Retry) -> Retry {
        let at = after(self.now, self.config.client.retry_backoff.delay(retry.failures, &mut self.rng));
        self.has_passed(at);
        Retry { not_before: Some(at), failures: retry.failures.saturating_add(1) }
    }

    pub(super) fn expiry(&self, timeout: Duration) -> Expiry {
        Expiry { at: after(self.client.network_client().now(), timeout), timeout }
    }

    /// The error of an operation whose time has run out.
    pub(super) fn timed_out(&self, expiry: Expiry, last: Option<OperationError>) -> OperationError {
        let problem = self.client.network_client().connection_problems().into_iter().next();
        // One broker's refusal of the login explains more than another's being down.
        let is_outranked = matches!(last, Some(OperationError::Request(_) | OperationError::Connection(_)))
            && problem.as_ref().is_some_and(ConnectionError::is_authentication);
        let last = last.filter(|_| !is_outranked).or(problem.map(OperationError::Connection));
        OperationError::TimedOut { timeout: expiry.timeout, last: last.map(Arc::new) }
    }

    pub(super) fn send<R: Sendable>(
        &mut self,
        to: impl Into<Destination>,
        request: R,
    ) -> RequestFuture<R::Response> {
        self.has_sent = true;
        self.client.send(to, request)
    }

    pub(super) fn wall_ms(&self) -> i64 {
        let since_1970 =
            self.client.network_client().clock().wall_time().duration_since(SystemTime::UNIX_EPOCH);
        since_1970.unwrap_or_default().as_millis() as i64
    }

    pub(super) fn notice(&mut self, notice: Notice) {
        let is_good_news = matches!(notice, Notice::Recovered { .. } | Notice::GroupRecovered);
        log::log!(if is_good_news { log::Level::Info } else { log::Level::Warn }, "{notice}");
        if self.events.len() < MAX_UNREAD {
            self.events.push_back(Event::Notice(notice));
        }
    }

    pub(super) fn report(&mut self, error: ConsumerError) {
        log::warn!("{error}");
        self.events.push_back(Event::Error(error));
    }

    /// Whether the consumer has partitions that its group gave it.
    pub(super) fn is_group_assigned(&self) -> bool {
        !self.subscription.is_manual() && !self.assignment.partitions.is_empty()
    }

    /// A position has moved, so there may be something to commit.
    pub(super) fn on_progress(&mut self) {
        if self.auto_commit_at.is_none() && self.committer == Committer::AutoCommit {
            self.commit_within(self.config.auto_commit_interval);
        }
    }

    /// Whether the consumer can have offsets stored when it needs to, and not only when the application says so.
    pub(super) fn stores_offsets(&self) -> bool {
        matches!(self.committer, Committer::AutoCommit | Committer::Pipeline)
    }

    pub(super) fn commit_within(&mut self, delay: Duration) {
        if self.stores_offsets() {
            let at = after(self.now, delay);
            self.auto_commit_at = earliest([self.auto_commit_at, Some(at)]);
            self.has_work |= self.has_passed(at);
        }
    }

    /// The mark to store with each topic of these partitions. One that is no longer subscribed to keeps its last.
    pub(super) fn marks_of<'a>(
        &mut self,
        partitions: impl Iterator<Item = &'a TopicPartition>,
    ) -> BTreeMap<Arc<str>, StartMark> {
        let mut marks = BTreeMap::new();
        if self.config.offset_reset != OffsetReset::Latest {
            return marks;
        }
        let now_ms = self.wall_ms() as u64;
        let mut mark_of = self.origins.marks(now_ms);
        for partition in partitions {
            let last = || self.assignment.get(partition).ok()?.stored.mark().copied();
            if !marks.contains_key(&partition.topic)
                && let Some(mark) = mark_of(partition.topic()).or_else(last)
            {
                marks.insert(Arc::clone(&partition.topic), mark);
            }
        }
        marks
    }
}
