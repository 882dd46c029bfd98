//! [`ShareConsumer`]'s calls. Only those that say so do I/O.

use std::time::Duration;
use std::{fmt, io};

use super::fetcher::Fetcher;
use super::member::Member;
use super::{ShareConsumerConfig, ShareConsumerMetrics, ShareEvent};
use crate::client::{Checkup, ConfigError, Health, Network, NetworkClient};
use crate::common::{Life, OperationId, poll_until, set_of};
use crate::group::{Events, Liveness, OperationError, Subscription, TopicNames, TopicTracker, UsageError};
use crate::io::{Host, MioHost};

/// Takes records from topics as from a work queue, on the caller's thread (KIP-932).
///
/// The members of a share group read the same partitions. A broker locks each record for one of them, until that
/// member acknowledges it or the lock runs out. Every record is delivered at least once, and in no fixed order.
///
#[cfg_attr(feature = "testkit", doc = "```")]
#[cfg_attr(not(feature = "testkit"), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use kloop::Pollable;
/// use kloop::consumer::{ShareConsumer, ShareConsumerConfig, ShareEvent};
///
/// let mut consumer = ShareConsumer::new(ShareConsumerConfig::new(&servers).group_id("workers"))?;
/// consumer.subscribe(["orders"])?;
/// loop {
///     consumer.poll(None)?;
///     while let Some(event) = consumer.next_event() {
///         match event {
///             ShareEvent::Records(jobs) => {
///                 for job in jobs.iter() {
///                     println!("{:?}", job.value());
///                 }
///                 jobs.done();
/// #               return Ok(());
///             }
///             ShareEvent::Error(error) if error.is_retriable() => eprintln!("{error}"),
///             ShareEvent::Error(error) => return Err(error.into()),
///             _ => {}
///         }
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "KafkaShareConsumer")]
pub struct ShareConsumer {
    pub(super) network: Network,
    pub(super) events: Events<ShareEvent>,
    /// How many partitions had records when `next_event` gave `None`. Only a poll can free those.
    pub(super) held_back: usize,
    pub(super) life: Life,
    pub(super) subscription: Option<TopicNames>,
    pub(super) topics: TopicTracker,
    pub(super) liveness: Liveness,
    pub(super) member: Member,
    pub(super) fetcher: Fetcher,
    /// The inputs as the last turn left them. If they differ now, another turn is due.
    pub(super) settled: Inputs,
    operation_timeout: Duration,
}

/// All that the application's calls can change, and that a turn acts on.
#[derive(Default, PartialEq)]
pub(super) struct Inputs {
    life: Life,
    subscription: Option<TopicNames>,
    is_kept_out: bool,
    commits_started: u64,
    partitions_with_records: usize,
}

impl ShareConsumer {
    /// Checks the settings and makes a consumer. It does no I/O until it is polled.
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it. Also if the system refuses a poller. A `group_id` is required.
    pub fn new(config: ShareConsumerConfig) -> Result<Self, ConfigError> {
        Self::on_host(MioHost::new()?, config)
    }

    /// Like [`new`](Self::new), on another [`Host`].
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it. A `group_id` is required.
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: ShareConsumerConfig) -> Result<Self, ConfigError> {
        let missing =
            ConfigError::Setting { setting: "group_id", requirement: "must be set in a share consumer" };
        let common = &config.common;
        let group_id = common.group_id.as_deref().ok_or(missing)?;
        let (mut network, pool) = common.connect(host.into())?;
        Ok(Self {
            events: Events::new(),
            life: Life::Open,
            held_back: 0,
            subscription: None,
            topics: TopicTracker::default(),
            liveness: Liveness::new(common.max_poll_interval, network.now()),
            member: Member::new(group_id, common, &mut network),
            settled: Inputs::default(),
            operation_timeout: common.operation_timeout,
            fetcher: Fetcher::new(config, pool, &network),
            network,
        })
    }

    pub(super) fn inputs(&self) -> Inputs {
        Inputs {
            life: self.life,
            subscription: self.subscription.clone(),
            is_kept_out: !self.liveness.allows_membership(),
            commits_started: self.fetcher.outcomes().commits_started(),
            partitions_with_records: self.fetcher.waiting(),
        }
    }

    /// Takes records from these topics, in place of those before. No topics is the same as `unsubscribe`.
    ///
    /// # Errors
    /// If a name is one that no topic can have, or the consumer is closing.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), UsageError> {
        if self.life != Life::Open {
            return Err(UsageError::Closed);
        }
        self.subscribe_to(Subscription::named(topics)?.topics().cloned());
        Ok(())
    }

    /// Leaves the group, and releases what has not been returned to the application. You can still acknowledge what you hold.
    pub fn unsubscribe(&mut self) {
        self.subscribe_to(None);
    }

    fn subscribe_to(&mut self, topics: Option<TopicNames>) {
        let names = set_of(topics.iter().flat_map(|topics| topics.iter().map(String::as_str)));
        self.topics.track(&names, false, self.network.metadata_mut());
        self.liveness.on_subscribe(self.network_client().now());
        self.fetcher.subscribe(topics.clone());
        self.subscription = topics;
    }

    /// Ends in [`ShareEvent::Committed`] once every acknowledgement made so far has been answered.
    ///
    /// Acknowledgements are sent without it. With it they do not ride on a fetch, whose answer may be slow to come.
    ///
    /// # Errors
    /// If the consumer has closed, or too many commits are open or unread.
    pub fn commit(&mut self) -> Result<OperationId, UsageError> {
        self.start_commit(self.operation_timeout)
    }

    /// Like [`commit`](Self::commit), and polls until that has ended. Other events are kept for `next_event`.
    ///
    /// # Errors
    /// If the call cannot be started, an acknowledgement has failed, the time runs out, or the host cannot wait.
    pub fn commit_and_wait(&mut self, timeout: Duration) -> Result<(), OperationError> {
        self.network_client().check_can_wait().map_err(OperationError::io)?;
        let own = self.start_commit(timeout)?;
        let (_, event) =
            poll_until(self, |consumer| consumer.take_result(|id| id == own)).map_err(OperationError::io)?;
        // What those polls brought has not been shown to the application, so the next must not wait.
        self.network.skip_next_wait();
        event.into_commit()
    }

    /// Takes the result of a wanted commit out of its turn.
    pub(crate) fn take_result(
        &mut self,
        is_wanted: impl Fn(OperationId) -> bool,
    ) -> Option<(OperationId, ShareEvent)> {
        self.events.take_result(is_wanted)
    }

    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn has_queued_event(&self) -> bool {
        !self.events.is_empty()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.life == Life::Closed
    }

    fn start_commit(&mut self, timeout: Duration) -> Result<OperationId, UsageError> {
        if self.is_closed() {
            return Err(UsageError::Closed);
        }
        let id = self.events.start_operation()?;
        self.fetcher.start_commit(id, self.network.expiry(timeout));
        Ok(id)
    }

    /// Sends the acknowledgements made so far, releases every other record and leaves the group, all within `timeout`.
    /// Poll and read the events until [`ShareEvent::Closed`].
    pub fn close(&mut self, timeout: Duration) {
        self.life.close(self.network.expiry(timeout).at);
        self.fetcher.close();
    }

    /// Calls [`close`](Self::close), and polls until that has ended. The last events are then ready to be read.
    ///
    /// # Errors
    /// If an unread event holds a commit that failed, or an acknowledgement that failed and that no commit has covered.
    /// The error wraps the [`OperationError`]. The consumer has closed all the same.
    pub fn close_and_wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.network_client().check_can_wait()?;
        self.close(timeout);
        poll_until(self, |consumer| consumer.is_closed().then_some(()))?;
        match self.fetcher.outcomes().unread_failure(&self.events) {
            Some(error) => Err(io::Error::other(error.clone())),
            None => Ok(()),
        }
    }

    /// The id that the member has in its group, for life.
    pub fn member_id(&self) -> &str {
        self.member.id()
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ShareConsumerMetrics {
        self.fetcher.metrics(&self.network)
    }

    /// Whether the consumer is connected, in its group and making progress, as of its last poll. It does no I/O.
    pub fn health(&self) -> Health {
        Checkup::run(self.network_client(), self.life, |checkup| {
            if self.subscription.is_some() && self.liveness.allows_membership() {
                self.member.check(checkup);
            }
            self.liveness.check(checkup);
            self.topics.check(checkup);
            self.fetcher.check(checkup);
        })
    }

    /// The client beneath, for its metadata and what it knows of each connection.
    pub fn network_client(&self) -> &NetworkClient {
        self.network.client()
    }
}

impl fmt::Debug for ShareConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShareConsumer")
            .field("group_id", &self.member.group_id())
            .field("state", &self.life)
            .finish_non_exhaustive()
    }
}
