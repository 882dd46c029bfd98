//! [`Consumer`]'s calls. None of them does I/O: `polling` does, and `waiting` has the forms that wait.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::assignment::{Assignment, PartitionState, Pauser, Position, Reset};
use super::commit::{Author, Purpose};
use super::fetcher::Fetcher;
use super::group::Group;
use super::lag::EndOffsets;
use super::pacer::Pacer;
use super::position::{Origins, Positions};
use super::queries::Queries;
use super::snapshot::{Snapshot, TopicSources};
use super::topics::Topics;
use super::{ConsumerConfig, ConsumerMetrics, Event, Interceptor, PartitionLag, Seek};
use crate::client::{ConfigError, Network, NetworkClient, OffsetQuery};
use crate::common::{GroupMetadata, Life, Offset, OperationId, Pollable, TopicPartition, map_of, set_of};
use crate::fetch::Signal;
use crate::group::{Events, Subscription, UsageError, check_topic_name};
use crate::io::{Host, MioHost};

/// Reads records from Kafka, alone or in a group, on the caller's thread.
///
/// [`poll`](crate::Pollable::poll) does the I/O, the heartbeats and the commits, and
/// [`next_event`](Self::next_event) returns what has come. There is no heartbeat thread, so a member sizes
/// its events by how long the last ones took, and one record must take well under the session timeout.
/// Dropping the consumer commits nothing and tells the group nothing:
/// [`close`](Self::close) it first.
///
#[cfg_attr(feature = "testkit", doc = "```")]
#[cfg_attr(not(feature = "testkit"), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use kloop::Pollable;
/// use kloop::consumer::{Consumer, ConsumerConfig, Event, OffsetReset};
///
/// let config = ConsumerConfig::new(&servers).group_id("billing").offset_reset(OffsetReset::Earliest);
/// let mut consumer = Consumer::new(config)?;
/// consumer.subscribe(["orders"])?;
/// loop {
///     consumer.poll(None)?;
///     while let Some(event) = consumer.next_event() {
///         match event {
///             Event::Records(records) => {
///                 for record in records.iter() {
///                     println!("{:?}", record.value());
///                 }
///                 records.done();
/// #               return Ok(());
///             }
///             Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
///             Event::Error(error) => return Err(error.into()),
///             _ => {}
///         }
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias("KafkaConsumer", "BaseConsumer"))]
pub struct Consumer {
    pub(super) config: Arc<ConsumerConfig>,
    pub(super) life: Life,
    pub(super) network: Network,
    pub(super) events: Events<Event>,
    /// How many partitions had records when `next_event` gave `None`. Only a poll can free those.
    pub(super) held_back: usize,
    pub(super) topics: Topics,
    pub(super) origins: Origins,
    pub(super) assignment: Assignment,
    pub(super) positions: Positions,
    pub(super) fetcher: Fetcher,
    pub(super) end_offsets: EndOffsets,
    /// A revocation that waits for the records of a stream, with the time when it stops waiting.
    #[cfg(all(unix, feature = "runtime"))]
    pub(super) held_revocation: Option<(super::Revoked, std::time::Instant)>,
    pub(super) gives_whole_batches: bool,
    pub(super) pacer: Pacer,
    pub(super) group: Option<Group>,
    pub(super) queries: Queries,
    pub(super) interceptors: Vec<Box<dyn Interceptor>>,
    /// What the topics whose metadata is being fetched were worked out from.
    pub(super) tracked: TopicSources,
    /// Where the parts stood when the last turn began.
    pub(super) last_snapshot: Option<Snapshot>,
}

impl Consumer {
    /// Checks the settings and makes a consumer. It does no I/O until it is polled.
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it. Also if the system refuses a poller.
    pub fn new(config: ConsumerConfig) -> Result<Self, ConfigError> {
        Self::on_host(MioHost::new()?, config)
    }

    /// Like [`new`](Self::new), on another [`Host`].
    ///
    /// # Errors
    /// If a setting is out of range or conflicts with another, or an entry of the bootstrap list is no address. The error
    /// names it.
    pub fn on_host(host: impl Into<Box<dyn Host>>, config: ConsumerConfig) -> Result<Self, ConfigError> {
        config.check()?;
        let (mut network, pool) = config.common.connect(host.into())?;
        let config = Arc::new(config);
        let signal = Signal::new(network.client().waker());
        let group = config
            .common
            .group_id
            .as_ref()
            .map(|id| Group::new(id, &config, Arc::clone(&signal), &mut network));
        Ok(Self {
            life: Life::Open,
            held_back: 0,
            events: Events::new(),
            topics: Topics::new(&config),
            origins: Origins::default(),
            assignment: Assignment::new(
                group.is_some().then_some(signal),
                Arc::clone(network.client().clock()),
                config.partition_end_events,
            ),
            positions: Positions::new(&config),
            fetcher: Fetcher::new(&config, pool, &network),
            end_offsets: EndOffsets::default(),
            #[cfg(all(unix, feature = "runtime"))]
            held_revocation: None,
            gives_whole_batches: config.whole_batches,
            pacer: Pacer::new(&config),
            queries: Queries::default(),
            interceptors: Vec::new(),
            tracked: TopicSources::default(),
            last_snapshot: None,
            group,
            network,
            config,
        })
    }

    /// Adds an interceptor after the others.
    pub fn add_interceptor(&mut self, interceptor: impl Interceptor + 'static) {
        self.interceptors.push(Box::new(interceptor));
    }

    /// Reads these topics in the group, in place of those before. No topics is the same as `unsubscribe`.
    ///
    /// # Errors
    /// If there is no `group_id`, a name is one that no topic can have, partitions have been assigned by hand, or the
    /// consumer is closing.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), UsageError> {
        self.subscribe_to(Subscription::named(topics)?)
    }

    /// Reads every topic whose whole name matches a regular expression.
    ///
    /// A classic member finds new topics within `metadata_max_age`. In a KIP-848 group the broker does the matching.
    ///
    /// If the settings were loaded under `Defaults::Librdkafka`, a pattern that begins with `^` is librdkafka's. It need
    /// match only a part of the name, so `^orders` reads `orders-eu` too.
    ///
    /// # Errors
    /// If the pattern is no regular expression, and as [`subscribe`](Self::subscribe).
    pub fn subscribe_pattern(&mut self, pattern: &str) -> Result<(), UsageError> {
        // librdkafka takes anything without the `^` for a whole name.
        let is_search = self.config.follows_librdkafka && pattern.starts_with('^');
        let subscription =
            if is_search { Subscription::search(pattern) } else { Subscription::pattern(pattern) };
        self.subscribe_to(subscription?)
    }

    fn subscribe_to(&mut self, subscription: Subscription) -> Result<(), UsageError> {
        self.check_open()?;
        let group = self.group.as_mut().ok_or(UsageError::NoGroup)?;
        if self.topics.subscription().is_manual() {
            return Err(UsageError::MixedAssignment);
        }
        group.liveness.on_subscribe(self.network.client().now());
        self.topics.subscribe(subscription);
        Ok(())
    }

    fn check_open(&self) -> Result<(), UsageError> {
        if self.life == Life::Open { Ok(()) } else { Err(UsageError::Closed) }
    }

    /// Gives up every partition. A member's are revoked as usual, and it then leaves its group.
    pub fn unsubscribe(&mut self) {
        if self.topics.subscription().is_manual() {
            self.keep_assigned(&BTreeSet::new());
        }
        self.topics.subscribe(Subscription::None);
    }

    /// Reads exactly these partitions, with no group to share them. Those that it has already keep their positions.
    ///
    /// A new one starts where you [`seek`](Self::seek) before the next poll, else at the committed offset if there
    /// is a `group_id`, else by `offset_reset`.
    ///
    /// # Errors
    /// If a topic's name is invalid, a partition's number is negative, the consumer has a subscription, or it is closing.
    pub fn assign(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<(), UsageError> {
        self.check_open()?;
        let partitions = set_of(partitions.into_iter().map(Into::<TopicPartition>::into));
        partitions.iter().try_for_each(|partition| valid(partition, 0))?;
        if self.is_member() {
            return Err(UsageError::MixedAssignment);
        }
        self.keep_assigned(&partitions);
        self.topics.subscribe(if partitions.is_empty() { Subscription::None } else { Subscription::Manual });
        // Partitions that share their topic's name are quicker to compare.
        let mut name = Arc::from("");
        for partition in partitions {
            if name != partition.topic {
                name = partition.topic;
            }
            self.assignment.add(TopicPartition::sharing(&name, partition.partition), true);
        }
        Ok(())
    }

    /// Whether it is subscribed, or still has partitions from a subscription.
    fn is_member(&self) -> bool {
        self.topics.subscription().is_in_group() || self.assignment.is_from_group()
    }

    fn keep_assigned(&mut self, kept: &BTreeSet<TopicPartition>) {
        if let Some(group) = &mut self.group
            && self.assignment.partitions().keys().any(|own| !kept.contains(own))
        {
            let timeout = self.config.common.operation_timeout;
            group.committer.auto_commit(timeout, &mut self.origins, &mut self.assignment, &self.network);
        }
        self.assignment.retain(|partition| kept.contains(partition));
    }

    /// The partitions that the consumer has now, in order. Those that are being revoked are among them.
    pub fn assignment(&self) -> impl Iterator<Item = &TopicPartition> {
        self.assignment.partitions().keys()
    }

    /// Changes where a partition is read from. No record from before this call is returned to the application after it.
    ///
    /// It also restarts a partition that an error has stopped. After a seek back, commits still wait for unfinished
    /// records before that offset. A seek past all that was read skips the records that you have dropped unmarked, and
    /// those of the partition's last event if you drop them before you ask for the next.
    ///
    /// # Errors
    /// If the consumer does not have the partition, or the offset or the time is negative.
    #[doc(alias("seekToBeginning", "seekToEnd"))]
    pub fn seek(&mut self, partition: &TopicPartition, to: impl Into<Seek>) -> Result<(), UsageError> {
        let to = to.into();
        self.assignment.get(partition)?;
        if let Seek::To(Offset { offset: number, .. }) | Seek::Time(number) = to {
            valid(partition, number)?;
        }
        let reset_to = |query| Position::Resetting { reset: Reset::to(query), must_commit: false };
        self.assignment.update(partition, |state| {
            state.on_seek();
            match &to {
                Seek::To(offset) => state.move_to(offset.into()),
                Seek::Beginning => state.restart(reset_to(OffsetQuery::Beginning)),
                Seek::End => state.restart(reset_to(OffsetQuery::End)),
                Seek::Time(time) => state.restart(reset_to(OffsetQuery::Time(*time))),
            }
        });
        if let Seek::To(offset) = to {
            self.assignment.check_leader_epoch(partition, offset.leader_epoch, self.network.metadata_mut());
        }
        Ok(())
    }

    /// Stops fetching a partition and handing it over, until [`resume`](Self::resume) or its revocation.
    ///
    /// What was fetched is kept, unless other partitions lack room for half a second. Under `OffsetReset::None`, a
    /// partition with no offset raises its error only when it is resumed.
    ///
    /// # Errors
    /// If the consumer does not have the partition.
    pub fn pause(&mut self, partition: &TopicPartition) -> Result<(), UsageError> {
        self.set_paused(partition, Pauser::Application, true)
    }

    /// Goes on with a paused partition, from where it was.
    ///
    /// # Errors
    /// If the consumer does not have the partition.
    pub fn resume(&mut self, partition: &TopicPartition) -> Result<(), UsageError> {
        self.set_paused(partition, Pauser::Application, false)
    }

    pub(super) fn set_paused(
        &mut self,
        partition: &TopicPartition,
        pauser: Pauser,
        is_paused: bool,
    ) -> Result<(), UsageError> {
        let state = self.assignment.get(partition)?;
        let waits_again = state.is_paused() && !is_paused && state.position().is_pending();
        self.assignment.update(partition, |state| state.set_paused(pauser, is_paused));
        if waits_again {
            self.assignment.stalls().on_wait(partition, self.network.client().now());
            // That wait has a timer, which only a turn can set.
            self.network.skip_next_wait();
        }
        Ok(())
    }

    /// The partitions that are paused, in order.
    pub fn paused(&self) -> impl Iterator<Item = &TopicPartition> {
        let is_own = |state: &PartitionState| state.is_paused_by(Pauser::Application);
        self.assignment
            .paused()
            .iter()
            .filter(move |partition| self.assignment.get(partition).is_ok_and(is_own))
    }

    /// The next offset that will be returned to the application, if the partition is assigned and that is known yet.
    pub fn position(&self, partition: &TopicPartition) -> Option<Offset> {
        self.assignment.partitions().get(partition)?.position().next().map(Offset::from)
    }

    /// How far the position is behind the end of the log, as of the last fetch.
    ///
    /// Once lag has been read, here or by [`metrics`](Self::metrics), the consumer asks for the ends every 5 s while
    /// a pause or a slow handler keeps it from fetching.
    #[doc(alias = "currentLag")]
    pub fn lag(&self, partition: &TopicPartition) -> Option<i64> {
        self.end_offsets.on_lag_read();
        self.assignment.partitions().get(partition)?.lag()
    }

    /// Stores offsets for the group. Commits take effect in the order made, and each ends in
    /// [`Event::Committed`](super::Event::Committed).
    ///
    /// Every record before such an offset counts as done, and auto-commit does not go behind it until the position
    /// jumps, as by a seek.
    ///
    /// # Errors
    /// If an offset is negative, a member names a partition that it does not have, and as [`commit_done`](Self::commit_done).
    #[doc(alias = "commitAsync")]
    pub fn commit(
        &mut self,
        offsets: impl IntoIterator<Item = (TopicPartition, impl Into<Offset>)>,
    ) -> Result<OperationId, UsageError> {
        self.start_commit(
            offsets.into_iter().map(|(partition, offset)| (partition, offset.into())).collect(),
            self.config.common.operation_timeout,
        )
    }

    /// For each partition, the offset of the first record that is not [`done`](super::Records::done), or else its
    /// position. This is what auto-commit stores.
    pub fn done_offsets(&self) -> Vec<(TopicPartition, Offset)> {
        self.assignment.committable()
    }

    /// Commits the [`done_offsets`](Self::done_offsets) now. It sends only those that the group is not known to have.
    ///
    /// # Errors
    /// If there is no `group_id`, the consumer has closed, or too many commits and queries are open or unread. A broker's
    /// refusal comes later, in the commit's event.
    #[doc(alias("commitAsync", "commit_consumer_state"))]
    pub fn commit_done(&mut self) -> Result<OperationId, UsageError> {
        self.start_commit_done(self.config.common.operation_timeout)
    }

    pub(super) fn start_commit_done(&mut self, timeout: Duration) -> Result<OperationId, UsageError> {
        let group = self.group.as_ref().ok_or(UsageError::NoGroup)?;
        let offsets = self.assignment.uncommitted(group.committer.is_idle());
        self.start_commit(offsets, timeout)
    }

    pub(super) fn start_commit(
        &mut self,
        offsets: Vec<(TopicPartition, Offset)>,
        timeout: Duration,
    ) -> Result<OperationId, UsageError> {
        for (partition, offset) in &offsets {
            valid(partition, offset.offset)?;
            if self.is_member() && self.assignment.get(partition)?.is_released() {
                return Err(UsageError::NotAssigned(partition.clone()));
            }
        }
        let group = self.group.as_mut().ok_or(UsageError::NoGroup)?;
        let id = start_operation(self.life, &mut self.events)?;
        if offsets.is_empty() {
            self.events.push(Event::Committed { id, result: Ok(()) });
            self.network.skip_next_wait();
        }
        for (partition, offset) in &offsets {
            self.assignment.update(partition, |state| {
                state.stored_mut().on_explicit_commit(offset);
                state.progress().finish_before(offset.into());
            });
        }
        let author = Author::Application(id);
        group.committer.commit(
            author,
            offsets,
            timeout,
            &mut self.origins,
            &mut self.assignment,
            &self.network,
        );
        Ok(id)
    }

    /// Asks for the group's committed offsets, which come in [`Event::CommittedOffsets`](super::Event::CommittedOffsets).
    /// They reflect every commit made before this call.
    ///
    /// # Errors
    /// If there is no `group_id`, a partition is invalid, the consumer has closed, or too many commits and queries are open
    /// or unread.
    pub fn committed(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<OperationId, UsageError> {
        self.start_committed(partitions, self.config.common.operation_timeout)
    }

    pub(super) fn start_committed(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        timeout: Duration,
    ) -> Result<OperationId, UsageError> {
        let wanted = Vec::from_iter(partitions.into_iter().map(Into::<TopicPartition>::into));
        wanted.iter().try_for_each(|partition| valid(partition, 0))?;
        let group = self.group.as_mut().ok_or(UsageError::NoGroup)?;
        let id = start_operation(self.life, &mut self.events)?;
        let purpose = Purpose::Query(id, self.network.expiry(timeout));
        group.lookups.start(purpose, wanted.into_iter(), group.committer.last_serial());
        Ok(id)
    }

    /// Asks for offsets at either end of any partitions, or at a time. They come in
    /// [`Event::Offsets`](super::Event::Offsets).
    ///
    /// # Errors
    /// If a partition or a time is invalid, the consumer has closed, or too many commits and queries are open or unread.
    #[doc(alias(
        "beginningOffsets",
        "endOffsets",
        "offsetsForTimes",
        "fetch_watermarks",
        "offsets_for_times"
    ))]
    pub fn list_offsets(
        &mut self,
        queries: impl IntoIterator<Item = (TopicPartition, OffsetQuery)>,
    ) -> Result<OperationId, UsageError> {
        self.start_list_offsets(queries, self.config.common.operation_timeout)
    }

    pub(super) fn start_list_offsets(
        &mut self,
        queries: impl IntoIterator<Item = (TopicPartition, OffsetQuery)>,
        timeout: Duration,
    ) -> Result<OperationId, UsageError> {
        let wanted = map_of(queries);
        wanted.iter().try_for_each(|(partition, query)| {
            valid(partition, if let OffsetQuery::Time(time) = *query { time } else { 0 })
        })?;
        let id = start_operation(self.life, &mut self.events)?;
        self.queries.start(id, wanted, self.positions.isolation_level(), self.network.expiry(timeout));
        Ok(id)
    }

    /// Stops reading, revokes the partitions, makes a last auto-commit and leaves the group, all within `timeout`.
    /// Poll and read the events until [`Event::Closed`](super::Event::Closed).
    pub fn close(&mut self, timeout: Duration) {
        self.life.close(self.network.expiry(timeout).at);
    }

    /// Who the consumer is in its group, if it has a `group_id`.
    pub fn group_metadata(&self) -> Option<GroupMetadata> {
        Some(self.group.as_ref()?.metadata())
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ConsumerMetrics {
        self.end_offsets.on_lag_read();
        let counters = self.fetcher.counters();
        let partitions = self.assignment.partitions();
        let (rebalances, losses) = self.group.as_ref().map_or((0, 0), |group| group.rebalance.totals());
        let (commits, failed_commits) = self.group.as_ref().map_or((0, 0), |group| group.committer.totals());
        ConsumerMetrics {
            records_consumed: counters.records_consumed,
            bytes_consumed: counters.bytes_consumed,
            fetches: counters.fetches,
            bytes_fetched: counters.bytes_fetched,
            max_lag: partitions.values().filter_map(PartitionState::lag).max(),
            lags: Vec::from_iter(partitions.iter().map(|(partition, state)| PartitionLag {
                partition: partition.clone(),
                lag: state.lag(),
                committed_lag: state.committed_lag(),
            })),
            assigned_partitions: partitions.len(),
            buffer_used: self.fetcher.buffer_used(),
            rebalances,
            losses,
            commits,
            failed_commits,
            client: self.network.client().metrics(),
        }
    }

    /// The client beneath, for its metadata and what it knows of each connection.
    pub fn network_client(&self) -> &NetworkClient {
        self.network.client()
    }
}

/// It may start during a close, since the revocation that a close begins is the last chance to commit.
fn start_operation(life: Life, events: &mut Events<Event>) -> Result<OperationId, UsageError> {
    if life == Life::Closed { Err(UsageError::Closed) } else { events.start_operation() }
}

/// Checks a partition, and a number that goes with it.
fn valid(partition: &TopicPartition, number: i64) -> Result<(), UsageError> {
    match number.min(partition.partition.into()) {
        number @ ..0 => Err(UsageError::Negative { partition: partition.clone(), number }),
        _ => check_topic_name(partition.topic()),
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("group_id", &self.config.common.group_id)
            .field("partitions", &self.assignment.partitions().len())
            .field("state", &self.life)
            .finish_non_exhaustive()
    }
}
