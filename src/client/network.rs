//! [`Network`]: the requests and the timers of a client that works in turns.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;

use super::{Cluster, ConsumerNetworkClient, Destination, Metadata, NetworkClient, RequestFuture, Sendable};
use crate::common::{Pollable, Retry, Sliced, after, earliest, wait_limit};

/// How long a backlog may keep the application from polling when no timer is due. Responses lie unread meanwhile.
pub(crate) const MAX_BETWEEN_POLLS: Duration = Duration::from_millis(100);

/// What the parts of a consumer use to send requests and to set timers.
///
/// A turn follows each round of I/O. In it every part looks at its futures and at its timers, all at the same `now`.
pub(crate) struct Network {
    client: ConsumerNetworkClient,
    rng: Rng,
    /// When the last round of I/O ended.
    now: Instant,
    /// The earliest of the timers that have been looked at since then.
    next_timer: Option<Instant>,
    skips_next_wait: bool,
    /// A request has been queued that should be written before the poll returns.
    has_urgent_request: bool,
    /// When `next_event` must make way for a poll. `None` until it has been called since the last one.
    yield_at: Option<Instant>,
}

/// When an operation gives up.
#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    pub(crate) at: Instant,
    pub(crate) timeout: Duration,
}

impl Network {
    pub(crate) fn new(mut client: NetworkClient) -> Self {
        Self {
            rng: client.fork_rng(),
            now: client.polled_at(),
            client: ConsumerNetworkClient::wrap(client),
            next_timer: None,
            skips_next_wait: false,
            has_urgent_request: false,
            yield_at: None,
        }
    }

    /// Comes first in a poll with this timeout, and returns the time.
    pub(crate) fn begin_poll(&mut self, timeout: Option<Duration>) -> io::Result<Instant> {
        let client = self.client.network_client_mut();
        client.check_timeout(timeout)?;
        let now = client.now();
        client.begin_work(now, timeout);
        Ok(now)
    }

    /// Works on a long job for as long as this poll has time. If it does not finish, the next poll is due at once.
    pub(crate) fn work_on<T>(&mut self, job: &mut Sliced<'_, T>) -> Option<T> {
        loop {
            if let Some(result) = job.step() {
                return Some(result);
            } else if !self.client.network_client_mut().allows_step() {
                self.skip_next_wait();
                return None;
            }
        }
    }

    /// Does one round of I/O, and begins a turn. With `has_work` it does not wait.
    pub(crate) fn poll(&mut self, timeout: Option<Duration>, has_work: bool) -> io::Result<()> {
        self.client.poll(wait_limit(timeout, self.own_deadline(has_work), self.client().now()))?;
        self.now = self.client().polled_at();
        self.next_timer = None;
        self.skips_next_wait = false;
        self.has_urgent_request = false;
        self.yield_at = None;
        Ok(())
    }

    pub(crate) fn next_deadline(&self, has_work: bool) -> Option<Instant> {
        earliest([self.own_deadline(has_work), self.client.next_deadline()])
    }

    fn own_deadline(&self, has_work: bool) -> Option<Instant> {
        if has_work || self.skips_next_wait { Some(self.now) } else { self.next_timer }
    }

    /// For when the application has events to read that it has not been told of.
    pub(crate) fn skip_next_wait(&mut self) {
        self.skips_next_wait = true;
    }

    /// Whether a backlog has kept the application from polling for long enough. The next poll then does not wait.
    pub(crate) fn must_yield(&mut self, now: Instant) -> bool {
        // A connection that had no turn may hold a heartbeat, which a slow handler must not delay.
        let is_due = self.yield_at.is_some_and(|at| at <= now) || self.client().was_cut_short();
        self.skips_next_wait |= is_due;
        self.yield_at = earliest([self.next_timer, Some(after(self.now, MAX_BETWEEN_POLLS))]);
        is_due
    }

    /// Closes every connection and drops every timer.
    pub(crate) fn shut_down(&mut self) {
        self.client.shut_down();
        self.next_timer = None;
        self.has_urgent_request = false;
    }

    /// The time of this turn.
    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    pub(crate) fn wall_ms(&self) -> i64 {
        let since_1970 = self.client().clock().wall_time().duration_since(SystemTime::UNIX_EPOCH);
        since_1970.unwrap_or_default().as_millis() as i64
    }

    pub(crate) fn next_timer(&self) -> Option<Instant> {
        self.next_timer
    }

    /// Has the loop wake at `at`, unless that has passed. It holds until the next turn.
    pub(crate) fn wake_at(&mut self, at: Instant) {
        if at > self.now {
            self.next_timer = earliest([self.next_timer, Some(at)]);
        }
    }

    /// Whether `at` has come. If not, the loop will wake for it.
    ///
    /// A part asks this of each of its timers in every turn. So none is missed, and one that has passed but cannot be
    /// acted on causes no spin.
    pub(crate) fn has_passed(&mut self, at: Instant) -> bool {
        self.wake_at(at);
        at <= self.now
    }

    pub(crate) fn may_try(&mut self, retry: Retry) -> bool {
        retry.not_before().is_none_or(|at| self.has_passed(at))
    }

    /// The retry that follows one more failure. The loop will wake for it.
    #[must_use]
    pub(crate) fn backed_off(&mut self, retry: Retry) -> Retry {
        let next = retry.after_failure(self.client().config().retry_backoff, self.now, &mut self.rng);
        self.may_try(next);
        next
    }

    pub(crate) fn expiry(&self, timeout: Duration) -> Expiry {
        Expiry { at: after(self.client().now(), timeout), timeout }
    }

    pub(crate) fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    /// Queues a request, which is written before this poll returns.
    pub(crate) fn send<R: Sendable>(
        &mut self,
        to: impl Into<Destination>,
        request: R,
    ) -> RequestFuture<R::Response> {
        self.has_urgent_request = true;
        self.client.send(to, request)
    }

    pub(crate) fn has_urgent_request(&self) -> bool {
        self.has_urgent_request
    }

    /// The client that queues requests. One that is sent through it may wait for the next poll.
    pub(crate) fn queue(&mut self) -> &mut ConsumerNetworkClient {
        &mut self.client
    }

    pub(crate) fn client(&self) -> &NetworkClient {
        self.client.network_client()
    }

    pub(crate) fn metadata(&self) -> &Metadata {
        self.client.metadata()
    }

    pub(crate) fn metadata_mut(&mut self) -> &mut Metadata {
        self.client.metadata_mut()
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        self.metadata().cluster()
    }
}
