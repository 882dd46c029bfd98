//! [`ShareConsumer`]'s calls. Only those that say so do I/O.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::fetcher::Fetcher;
use super::member::Member;
use super::{ShareConsumerConfig, ShareConsumerMetrics, ShareEvent};
use crate::client::{ConfigError, NetworkClient};
use crate::common::{Life, OperationId, Pollable};
use crate::consumer::context::Context;
use crate::consumer::subscription::Subscription;
use crate::consumer::topics::Topics;
use crate::consumer::{OperationError, UsageError};
use crate::network::{KSelector, SelectorConfig};

/// Takes records from topics as from a work queue, on the caller's thread (KIP-932).
///
/// The members of a share group read the same partitions. A broker locks each record for one of them, until that
/// member acknowledges it or the lock runs out. Every record is delivered at least once, and in no fixed order.
///
/// ```no_run
/// use kloop::Pollable;
/// use kloop::consumer::{ShareConsumer, ShareConsumerConfig, ShareEvent};
///
/// let mut consumer = ShareConsumer::new(ShareConsumerConfig::new("localhost:9092").group_id("workers"))?;
/// consumer.subscribe(["jobs"])?;
/// loop {
///     consumer.poll(None)?;
///     while let Some(event) = consumer.next_event() {
///         match event {
///             ShareEvent::Records(jobs) => {
///                 jobs.iter().for_each(|job| println!("{:?}", job.value()));
///                 jobs.done();
///             }
///             ShareEvent::Error(error) if error.is_retriable() => eprintln!("{error}"),
///             ShareEvent::Error(error) => return Err(error.into()),
///             _ => {}
///         }
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ShareConsumer {
    pub(super) cx: Context,
    pub(super) topics: Topics,
    pub(super) member: Member,
    pub(super) fetcher: Fetcher,
    /// `next_event` has said that there is nothing more since the last poll.
    pub(super) is_drained: bool,
}

impl ShareConsumer {
    /// Checks the settings and makes a consumer. It does no I/O until it is polled.
    pub fn new(config: ShareConsumerConfig) -> Result<Self, ConfigError> {
        Self::on_selector(config, KSelector::new)
    }

    pub(crate) fn on_selector(
        config: ShareConsumerConfig,
        selector: impl FnOnce(SelectorConfig) -> io::Result<KSelector>,
    ) -> Result<Self, ConfigError> {
        let missing =
            ConfigError::Setting { setting: "group_id", requirement: "must be set in a share consumer" };
        let group_id = config.base.group_id.clone().ok_or(missing)?;
        let (mut cx, pool) = Context::new(config.base, selector)?;
        Ok(Self {
            topics: Topics::default(),
            member: Member::new(&group_id, &mut cx),
            fetcher: Fetcher::new(pool, config.has_strict_limit, &cx),
            is_drained: true,
            cx,
        })
    }

    /// Takes records from these topics, in place of those before. No topics is the same as `unsubscribe`.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), UsageError> {
        self.cx.check_open()?;
        self.subscribe_to(Subscription::named(topics)?);
        Ok(())
    }

    /// Leaves the group, and releases what has not been handed over. You can still acknowledge what you hold.
    pub fn unsubscribe(&mut self) {
        self.subscribe_to(Subscription::None);
    }

    fn subscribe_to(&mut self, subscription: Subscription) {
        (self.member.has_failed, self.member.attended_at) = (false, self.network_client().now());
        (self.cx.subscription, self.cx.topics_changed, self.member.has_changed) = (subscription, true, true);
        self.fetcher.let_go(&self.member, &self.cx);
    }

    /// Ends in [`ShareEvent::Committed`] once every acknowledgement made so far has been answered.
    ///
    /// Acknowledgements are sent without it. With it they do not ride on a fetch, whose answer may be slow to come.
    pub fn commit(&mut self) -> Result<OperationId, UsageError> {
        self.start_commit(self.cx.config.operation_timeout)
    }

    /// Like [`commit`](Self::commit), and polls until that has ended. Other events are kept for `next_event`.
    pub fn commit_and_wait(&mut self, timeout: Duration) -> Result<(), OperationError> {
        let own = self.start_commit(timeout)?;
        loop {
            self.poll(None).map_err(|error| OperationError::Io(Arc::new(error)))?;
            if let Some((_, event)) = self.take_ending(|id| id == own) {
                // What these polls brought has not been shown to the caller, so the next must not wait.
                self.cx.has_work = true;
                return event.into_commit();
            }
        }
    }

    /// Takes the ending of a wanted commit out of its turn.
    pub(crate) fn take_ending(
        &mut self,
        is_wanted: impl Fn(OperationId) -> bool,
    ) -> Option<(OperationId, ShareEvent)> {
        let events = &mut self.fetcher.outcomes.events;
        let event =
            events.remove(events.iter().rposition(|event| event.operation().is_some_and(&is_wanted))?)?;
        self.cx.open_operations -= 1;
        Some((event.operation()?, event))
    }

    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn has_queued_event(&self) -> bool {
        !(self.cx.events.is_empty() && self.fetcher.outcomes.events.is_empty())
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.cx.life == Life::Closed
    }

    fn start_commit(&mut self, timeout: Duration) -> Result<OperationId, UsageError> {
        let id = self.cx.start_operation()?;
        self.fetcher.outcomes.start_commit(id, self.fetcher.ledger.commit(), self.cx.expiry(timeout));
        Ok(id)
    }

    /// Sends the acknowledgements made so far, releases every other record and leaves the group, all within `timeout`.
    /// Poll and read the events until [`ShareEvent::Closed`].
    pub fn close(&mut self, timeout: Duration) {
        self.cx.close(timeout);
        self.member.has_changed = true;
    }

    /// Calls [`close`](Self::close), and polls until that has ended. The last events are then ready to be read.
    ///
    /// # Errors
    /// If an unread event holds a commit that failed, or an acknowledgement that failed and that no commit has covered.
    /// The error wraps the [`OperationError`]. The consumer has closed all the same.
    pub fn close_and_wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.close(timeout);
        while !self.is_closed() {
            self.poll(None)?;
        }
        match self.fetcher.outcomes.unread_failure() {
            Some(error) => Err(io::Error::other(error.clone())),
            None => Ok(()),
        }
    }

    /// The id that the member has in its group, for life.
    pub fn member_id(&self) -> &str {
        &self.member.id
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ShareConsumerMetrics {
        let counters = &self.cx.counters;
        ShareConsumerMetrics {
            records_consumed: counters.records_consumed,
            bytes_consumed: counters.bytes_consumed,
            fetches: counters.fetches,
            bytes_fetched: counters.bytes_fetched,
            records_held: self.fetcher.ledger.held(),
            records_acknowledged: self.fetcher.outcomes.stored,
            failed_acknowledgements: self.fetcher.outcomes.failed,
            assigned_partitions: self.member.assignment.len(),
            buffer_used: self.fetcher.budget.used(),
            client: self.cx.client.metrics(),
        }
    }

    /// The client beneath, for its metadata and what it knows of each connection.
    pub fn network_client(&self) -> &NetworkClient {
        self.cx.client.network_client()
    }
}

impl fmt::Debug for ShareConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShareConsumer")
            .field("group_id", &self.member.link.group_id)
            .field("partitions", &self.member.assignment.len())
            .field("state", &self.cx.life)
            .finish_non_exhaustive()
    }
}
