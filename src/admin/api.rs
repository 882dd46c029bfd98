//! [`Admin`] itself: its open calls, its events and its poll. Each call is in `calls`.

use std::any::Any;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::engine::{Context, Task};
use super::ticket::Key;
use super::{AdminConfig, AdminErrorKind, Ending, Ticket};
use crate::client::{ClientMetrics, ConfigError, NetworkClient};
use crate::common::{
    Life, OperationId, Pollable, after, delegate_to_host, earliest, impl_as_fd, map_of, poll_until,
    wait_limit,
};
use crate::io::{Host, MioHost};

/// How many calls may be open, or have their results unread.
const MAX_CALLS: usize = 1024;

/// Looks at and changes a cluster, on the caller's thread.
///
/// Each method gives a [`Call`](super::Call). It goes to the controller, a coordinator or each leader as it must, and is retried
/// until its deadline. One that names several items gives [`Results`](super::Results), in which each fails alone.
/// One that names none does nothing.
///
#[cfg_attr(feature = "testkit", doc = "```")]
#[cfg_attr(not(feature = "testkit"), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use std::time::Duration;
///
/// use kloop::admin::{Admin, AdminConfig, NewTopic};
///
/// let mut admin = Admin::new(AdminConfig::new(&servers))?;
/// let refunds = NewTopic::new("refunds").partitions(6).config("retention.ms", "86400000");
/// admin.create_topics([refunds]).wait(Duration::from_secs(30)).all()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias("AdminClient", "KafkaAdminClient"))]
pub struct Admin {
    cx: Context,
    pub(super) operation_timeout: Duration,
    calls: Vec<OpenCall>,
    events: VecDeque<Event>,
    last_key: Key,
    life: Life,
}

/// What an [`Admin`] has to tell.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A call has ended. Its ticket opens the result.
    Ended(Ending),
    /// [`close`](Admin::close) has ended.
    Closed,
}

struct OpenCall {
    key: Key,
    task: Task<Box<dyn Any + Send>>,
    timeout: Duration,
    deadline: Instant,
}

impl Admin {
    /// Checks the settings and makes a client. It does no I/O until it is polled.
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it. Also if the system refuses a poller.
    pub fn new(config: AdminConfig) -> Result<Self, ConfigError> {
        Self::on_host(MioHost::new()?, config)
    }

    /// Like [`new`](Self::new), on another [`Host`].
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it.
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: AdminConfig) -> Result<Self, ConfigError> {
        static CLIENTS: AtomicU64 = AtomicU64::new(0);
        config.check()?;
        Ok(Self {
            cx: Context::new(NetworkClient::on_host(host, config.client)?),
            operation_timeout: config.operation_timeout,
            calls: Vec::new(),
            events: VecDeque::new(),
            last_key: Key(CLIENTS.fetch_add(1, Ordering::Relaxed), OperationId::default()),
            life: Life::Open,
        })
    }

    /// The oldest event.
    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// One call's result, if it has ended and its event has not been read. That event is then gone.
    pub fn take_result<T: 'static>(&mut self, ticket: &Ticket<T>) -> Option<T> {
        let is_wanted = |event: &Event| matches!(event, Event::Ended(ending) if ending.key == ticket.key);
        match self.events.remove(self.events.iter().position(is_wanted)?)? {
            Event::Ended(ending) => Some(ticket.redeem(ending)),
            Event::Closed => None,
        }
    }

    /// Refuses new calls, and gives the open ones up to `timeout`. Poll until [`Event::Closed`].
    pub fn close(&mut self, timeout: Duration) {
        if self.life != Life::Closed {
            self.life.close(after(self.cx.client.now(), timeout));
            self.cx.wake_at(self.cx.now);
        }
    }

    /// Calls [`close`](Self::close), and polls until that has ended. The last events are then ready to be read.
    ///
    /// # Errors
    /// If the host is one that cannot wait, or the selector fails.
    pub fn close_and_wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.cx.client.check_can_wait()?;
        self.close(timeout);
        poll_until(self, |admin| (admin.life == Life::Closed).then_some(()))
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ClientMetrics {
        self.cx.client.metrics()
    }

    /// The client beneath, for what it knows of each connection.
    pub fn network_client(&self) -> &NetworkClient {
        &self.cx.client
    }

    /// How many more calls may be opened. A client that is closing ends each at once, so it takes any number.
    pub(crate) fn free_places(&self) -> usize {
        let open = if self.life == Life::Open { self.calls.len() + self.events.len() } else { 0 };
        MAX_CALLS.saturating_sub(open)
    }

    pub(crate) fn close_now(&mut self) {
        if self.life != Life::Closed {
            self.end_all(&AdminErrorKind::Closed);
            self.cx.client.shut_down();
            self.life = Life::Closed;
            self.cx.next_timer = None;
            self.events.push_back(Event::Closed);
        }
    }

    pub(super) fn check_room(&self) -> Result<(), AdminErrorKind> {
        match self.life {
            _ if self.free_places() == 0 => Err(AdminErrorKind::TooManyOperations(MAX_CALLS)),
            Life::Open => Ok(()),
            _ => Err(AdminErrorKind::Closed),
        }
    }

    /// With a `refusal`, the call ends in it at once.
    pub(super) fn open<T: Send + 'static>(
        &mut self,
        task: Task<T>,
        timeout: Duration,
        refusal: Option<AdminErrorKind>,
    ) -> Ticket<T> {
        _ = self.last_key.1.advance();
        let task = task.map(|result| Box::new(result) as Box<dyn Any + Send>);
        let mut call =
            OpenCall { key: self.last_key, task, timeout, deadline: after(self.cx.client.now(), timeout) };
        if refusal.is_some() {
            self.events.extend(call.advance(refusal, &mut self.cx));
        } else {
            self.calls.push(call);
            self.cx.wake_at(self.cx.now);
        }
        Ticket { key: self.last_key, result: PhantomData }
    }

    pub(super) fn end_all(&mut self, error: &AdminErrorKind) {
        self.advance_calls(Some(error));
    }

    fn advance_calls(&mut self, stop: Option<&AdminErrorKind>) {
        self.calls.retain_mut(|call| {
            let event = call.advance(stop.cloned(), &mut self.cx);
            let goes_on = event.is_none();
            self.events.extend(event);
            goes_on
        });
    }

    fn turn(&mut self) {
        let cx = &mut self.cx;
        cx.now = cx.client.polled_at();
        cx.next_timer = None;
        // What is left over from the last turn answers calls that have ended.
        cx.responses = map_of(std::iter::from_fn(|| cx.client.next_response()).map(|it| (it.id(), it)));
        self.advance_calls(None);
        let Life::Closing { deadline } = self.life else { return };
        if self.calls.is_empty() || deadline <= self.cx.now {
            self.close_now();
        } else {
            self.cx.wake_at(deadline);
        }
    }
}

impl OpenCall {
    fn advance(&mut self, stop: Option<AdminErrorKind>, cx: &mut Context) -> Option<Event> {
        let timed_out = AdminErrorKind::TimedOut { timeout: self.timeout, last: None };
        cx.deadline = self.deadline;
        cx.stop = stop.or((self.deadline <= cx.now).then_some(timed_out));
        let result = self.task.advance(cx);
        if result.is_none() {
            cx.wake_at(self.deadline);
        }
        result.map(|result| Event::Ended(Ending { key: self.key, result }))
    }
}

impl Pollable for Admin {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.cx.client.check_timeout(timeout)?;
        self.cx.client.poll(wait_limit(timeout, self.cx.next_timer, self.cx.client.now()))?;
        self.turn();
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.cx.next_timer, self.cx.client.next_deadline()])
    }

    fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    delegate_to_host!(|this| this.cx.client);
}

impl_as_fd!(Admin);

impl Drop for Admin {
    fn drop(&mut self) {
        if !self.calls.is_empty() {
            log::warn!("an admin client was dropped with {} open calls", self.calls.len());
        }
        self.cx.client.shut_down();
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin")
            .field("open_calls", &self.calls.len())
            .field("state", &self.life)
            .finish_non_exhaustive()
    }
}
