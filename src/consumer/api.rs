//! [`Consumer`]'s calls. None of them does I/O: `polling` does, and `waiting` has the forms that wait.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use super::assignment::{PartitionState, Phase, Reset};
use super::context::Context;
use super::fetch::Fetcher;
use super::group::{Author, Group, Purpose};
use super::metrics::Counters;
use super::offsets::Position;
use super::pacer::Pacer;
use super::positions::Positions;
use super::queries::Queries;
use super::stall::PipelineStall;
use super::subscription::{Subscription, legal};
use super::topics::{Topics, raise_epoch};
use super::{
    ConsumerConfig, ConsumerMetrics, Interceptor, Offset, OffsetQuery, Seek, TopicPartition, UsageError,
};
use crate::client::{ConfigError, NetworkClient};
use crate::common::{GroupMetadata, OperationId};
use crate::network::{KSelector, SelectorConfig};

/// Reads records from Kafka, alone or in a group, on the caller's thread.
///
/// [`poll`](crate::Pollable::poll) does the I/O, the heartbeats and the commits, and
/// [`next_event`](Self::next_event) hands over what has come. There is no heartbeat thread, so a member sizes
/// its events by how long the last ones took, and one record must take well under the session timeout.
/// Dropping the consumer commits nothing and tells the group nothing:
/// [`close`](Self::close) it first.
///
/// ```no_run
/// use kloop::Pollable;
/// use kloop::consumer::{Consumer, ConsumerConfig, Event};
///
/// let mut consumer = Consumer::new(ConsumerConfig::new("localhost:9092").group_id("billing"))?;
/// consumer.subscribe(["orders"])?;
/// loop {
///     consumer.poll(None)?;
///     while let Some(event) = consumer.next_event() {
///         match event {
///             Event::Records(records) => {
///                 records.iter().for_each(|record| println!("{:?}", record.value()));
///                 records.done();
///             }
///             Event::Error(error) if error.is_retriable() => eprintln!("{error}"),
///             Event::Error(error) => return Err(error.into()),
///             _ => {}
///         }
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Consumer {
    pub(super) cx: Context,
    pub(super) topics: Topics,
    pub(super) positions: Positions,
    pub(super) fetcher: Fetcher,
    pub(super) pacer: Pacer,
    pub(super) pipeline_stall: PipelineStall,
    pub(super) group: Option<Group>,
    pub(super) queries: Queries,
    pub(super) interceptors: Vec<Box<dyn Interceptor>>,
    /// `next_event` has said that there is nothing more since the last poll.
    pub(super) is_drained: bool,
}

impl Consumer {
    /// Checks the settings and makes a consumer. It does no I/O until it is polled.
    pub fn new(config: ConsumerConfig) -> Result<Self, ConfigError> {
        Self::on_selector(config, KSelector::new)
    }

    pub(crate) fn on_selector(
        config: ConsumerConfig,
        selector: impl FnOnce(SelectorConfig) -> std::io::Result<KSelector>,
    ) -> Result<Self, ConfigError> {
        let (mut cx, pool) = Context::new(config, selector)?;
        Ok(Self {
            topics: Topics::default(),
            positions: Positions::default(),
            fetcher: Fetcher::new(pool, &cx),
            pacer: Pacer::new(&cx.config),
            pipeline_stall: PipelineStall::default(),
            group: cx.config.group_id.clone().map(|id| Group::new(&id, &mut cx)),
            queries: Queries::default(),
            interceptors: Vec::new(),
            is_drained: true,
            cx,
        })
    }

    /// Adds an interceptor after the others.
    pub fn add_interceptor(&mut self, interceptor: impl Interceptor + 'static) {
        self.interceptors.push(Box::new(interceptor));
    }

    /// Reads these topics in the group, in place of those before. No topics is the same as `unsubscribe`.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), UsageError> {
        self.subscribe_to(Subscription::named(topics)?)
    }

    /// Reads every topic whose whole name matches a regular expression.
    ///
    /// A classic member finds new topics within `metadata_max_age`. In a KIP-848 group the broker does the matching.
    ///
    /// If the settings were loaded under `Defaults::Librdkafka`, a pattern that begins with `^` is librdkafka's. It need
    /// match only a part of the name, so `^orders` reads `orders-eu` too.
    pub fn subscribe_pattern(&mut self, pattern: &str) -> Result<(), UsageError> {
        // librdkafka takes anything without the `^` for a whole name.
        let is_search = self.cx.config.follows_librdkafka && pattern.starts_with('^');
        let subscription =
            if is_search { Subscription::search(pattern) } else { Subscription::pattern(pattern) };
        self.subscribe_to(subscription?)
    }

    fn subscribe_to(&mut self, subscription: Subscription) -> Result<(), UsageError> {
        self.cx.check_open()?;
        let group = self.group.as_mut().ok_or(UsageError::NoGroup)?;
        if self.cx.subscription.is_manual() {
            return Err(UsageError::MixedAssignment);
        }
        (group.standing.has_failed, group.attended_at) = (false, self.cx.client.network_client().now());
        (self.cx.subscription, self.cx.topics_changed) = (subscription, true);
        Ok(())
    }

    /// Gives up every partition. A member's are revoked as usual, and it then leaves its group.
    pub fn unsubscribe(&mut self) {
        if self.cx.subscription.is_manual() {
            self.keep_assigned(&BTreeSet::new());
        }
        (self.cx.subscription, self.cx.topics_changed) = (Subscription::None, true);
    }

    /// Reads exactly these partitions, with no group to share them. Those that it has already keep their positions.
    ///
    /// A new one starts where you [`seek`](Self::seek) before the next poll, else at the committed offset if there
    /// is a `group_id`, else by `offset_reset`.
    pub fn assign(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<(), UsageError> {
        self.cx.check_open()?;
        let partitions = BTreeSet::from_iter(partitions.into_iter().map(Into::<TopicPartition>::into));
        partitions.iter().try_for_each(|partition| valid(partition, 0))?;
        if self.cx.subscription.is_in_group() || self.cx.is_group_assigned() {
            return Err(UsageError::MixedAssignment);
        }
        self.keep_assigned(&partitions);
        self.cx.subscription = if partitions.is_empty() { Subscription::None } else { Subscription::Manual };
        partitions.into_iter().for_each(|partition| self.cx.assignment.add(partition, true));
        self.cx.topics_changed = true;
        Ok(())
    }

    fn keep_assigned(&mut self, kept: &BTreeSet<TopicPartition>) {
        if let Some(group) = self
            .group
            .as_mut()
            .filter(|_| self.cx.assignment.partitions.keys().any(|own| !kept.contains(own)))
        {
            group.standing.commits.auto_commit(self.cx.config.operation_timeout, &mut self.cx);
        }
        self.cx.assignment.retain(|partition| kept.contains(partition));
    }

    /// The partitions that the consumer has now, in order. Those that are being revoked are among them.
    pub fn assignment(&self) -> impl Iterator<Item = &TopicPartition> {
        self.cx.assignment.partitions.keys()
    }

    /// Changes where a partition is read from. No record from before this call is handed over after it.
    ///
    /// It also restarts a partition that an error has stopped. After a seek back, commits still wait for unfinished
    /// records before that offset. A seek past all that was read skips the records that you have dropped unmarked, and
    /// those of the partition's last event if you drop them before you ask for the next.
    pub fn seek(&mut self, partition: &TopicPartition, to: impl Into<Seek>) -> Result<(), UsageError> {
        let (to, state) = (to.into(), self.cx.assignment.get_mut(partition)?);
        if let Seek::To(Offset { offset: number, .. }) | Seek::Time(number) = to {
            valid(partition, number)?;
        }
        state.progress.on_seek();
        state.stored.forget_explicit();
        state.was_sought = true;
        state.must_store_reset = false;
        let query = match to {
            Seek::To(offset) => {
                self.cx.assignment.move_to(partition, Position::from(&offset));
                raise_epoch(partition, offset.leader_epoch, &mut self.cx);
                self.cx.on_progress();
                return Ok(());
            }
            Seek::Beginning => OffsetQuery::Beginning,
            Seek::End => OffsetQuery::End,
            Seek::Time(time) => OffsetQuery::Time(time),
        };
        self.cx.assignment.restart(partition, Phase::Resetting(Reset::to(query)));
        Ok(())
    }

    /// Stops fetching a partition and handing it over, until [`resume`](Self::resume) or its revocation.
    pub fn pause(&mut self, partition: &TopicPartition) -> Result<(), UsageError> {
        self.set_paused(partition, true)
    }

    /// Goes on with a paused partition, from where it was.
    pub fn resume(&mut self, partition: &TopicPartition) -> Result<(), UsageError> {
        self.set_paused(partition, false)
    }

    fn set_paused(&mut self, partition: &TopicPartition, is_paused: bool) -> Result<(), UsageError> {
        let assignment = &mut self.cx.assignment;
        let state = assignment.get_mut(partition)?;
        let is_unplaced = state.phase != Phase::Fetching;
        if std::mem::replace(&mut state.is_paused, is_paused) != is_paused {
            assignment.enqueue(partition);
            assignment.needs_fetch = true;
            // A partition that waits for its position must be watched for a stall again.
            assignment.needs_positions |= !is_paused && is_unplaced;
            self.cx.stalls.on_idle(partition);
        }
        Ok(())
    }

    /// The partitions that are paused, in order.
    pub fn paused(&self) -> impl Iterator<Item = &TopicPartition> {
        self.cx
            .assignment
            .partitions
            .iter()
            .filter(|(_, state)| state.is_paused)
            .map(|(partition, _)| partition)
    }

    /// The next offset that will be handed over, if the partition is assigned and that is known yet.
    pub fn position(&self, partition: &TopicPartition) -> Option<Offset> {
        self.cx.assignment.partitions.get(partition)?.position.map(Offset::from)
    }

    /// How far the position is behind the end of the log, as of the last fetch.
    pub fn lag(&self, partition: &TopicPartition) -> Option<i64> {
        self.cx.assignment.partitions.get(partition)?.lag()
    }

    /// Stores offsets for the group. Commits take effect in the order made, and each ends in
    /// [`Event::Committed`](super::Event::Committed).
    ///
    /// Every record before such an offset counts as done, and auto-commit does not go behind it until the position
    /// jumps, as by a seek.
    ///
    /// # Errors
    /// A member can commit only for the partitions that it has.
    pub fn commit(
        &mut self,
        offsets: impl IntoIterator<Item = (TopicPartition, impl Into<Offset>)>,
    ) -> Result<OperationId, UsageError> {
        self.start_commit(
            offsets.into_iter().map(|(partition, offset)| (partition, offset.into())).collect(),
            self.cx.config.operation_timeout,
        )
    }

    /// For each partition, the offset of the first record that is not [`done`](super::Records::done), or else its
    /// position. This is what auto-commit stores.
    pub fn done_offsets(&self) -> Vec<(TopicPartition, Offset)> {
        self.cx.assignment.committable()
    }

    /// Commits the [`done_offsets`](Self::done_offsets) now.
    pub fn commit_done(&mut self) -> Result<OperationId, UsageError> {
        self.commit(self.done_offsets())
    }

    pub(super) fn start_commit(
        &mut self,
        offsets: Vec<(TopicPartition, Offset)>,
        timeout: Duration,
    ) -> Result<OperationId, UsageError> {
        for (partition, offset) in &offsets {
            valid(partition, offset.offset)?;
            let is_member = self.cx.subscription.is_in_group() || self.cx.is_group_assigned();
            if is_member && self.cx.assignment.get(partition)?.is_released {
                return Err(UsageError::NotAssigned(partition.clone()));
            }
        }
        // A revocation that `close` has begun is the last chance to commit.
        let (id, group, cx) = self.start_group_operation()?;
        for (partition, offset) in &offsets {
            if let Some(state) = cx.assignment.partitions.get_mut(partition) {
                state.stored.on_explicit_commit(offset);
                state.progress.finish_before(offset.into());
            }
        }
        group.standing.commits.push(Author::Application(id), offsets, timeout, cx);
        Ok(id)
    }

    /// Asks for the group's committed offsets, which come in [`Event::CommittedOffsets`](super::Event::CommittedOffsets).
    /// They reflect every commit made before this call.
    pub fn committed(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<OperationId, UsageError> {
        self.start_committed(partitions, self.cx.config.operation_timeout)
    }

    pub(super) fn start_committed(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        timeout: Duration,
    ) -> Result<OperationId, UsageError> {
        let wanted = BTreeMap::from_iter(partitions.into_iter().map(|partition| (partition.into(), 0)));
        wanted.keys().try_for_each(|partition| valid(partition, 0))?;
        let (id, group, cx) = self.start_group_operation()?;
        group.lookups.start(wanted, Purpose::Query(id, cx.expiry(timeout)), &group.standing.commits);
        Ok(id)
    }

    /// Asks for offsets at either end of any partitions, or at a time. They come in
    /// [`Event::Offsets`](super::Event::Offsets).
    pub fn list_offsets(
        &mut self,
        queries: impl IntoIterator<Item = (TopicPartition, OffsetQuery)>,
    ) -> Result<OperationId, UsageError> {
        self.start_list_offsets(queries, self.cx.config.operation_timeout)
    }

    pub(super) fn start_list_offsets(
        &mut self,
        queries: impl IntoIterator<Item = (TopicPartition, OffsetQuery)>,
        timeout: Duration,
    ) -> Result<OperationId, UsageError> {
        let wanted = BTreeMap::from_iter(queries);
        wanted.iter().try_for_each(|(partition, query)| {
            valid(partition, if let OffsetQuery::Time(time) = *query { time } else { 0 })
        })?;
        let id = self.cx.start_operation()?;
        self.queries.start(id, wanted, self.cx.expiry(timeout));
        self.cx.topics_changed = true;
        Ok(id)
    }

    fn start_group_operation(&mut self) -> Result<(OperationId, &mut Group, &mut Context), UsageError> {
        let id = if self.group.is_some() { self.cx.start_operation()? } else { OperationId::default() };
        Ok((id, self.group.as_mut().ok_or(UsageError::NoGroup)?, &mut self.cx))
    }

    /// Stops reading, revokes the partitions, makes a last auto-commit and leaves the group, all within `timeout`.
    /// Poll and read the events until [`Event::Closed`](super::Event::Closed).
    pub fn close(&mut self, timeout: Duration) {
        self.cx.close(timeout);
    }

    /// Who the consumer is in its group, if it has a `group_id`.
    pub fn group_metadata(&self) -> Option<GroupMetadata> {
        Some(self.group.as_ref()?.metadata(&self.cx))
    }

    /// A snapshot of the counters.
    pub fn metrics(&self) -> ConsumerMetrics {
        let Counters {
            records_consumed,
            bytes_consumed,
            fetches,
            bytes_fetched,
            rebalances,
            losses,
            commits,
            failed_commits,
        } = self.cx.counters;
        let partitions = &self.cx.assignment.partitions;
        ConsumerMetrics {
            records_consumed,
            bytes_consumed,
            fetches,
            bytes_fetched,
            max_lag: partitions.values().filter_map(PartitionState::lag).max(),
            assigned_partitions: partitions.len(),
            buffer_used: self.fetcher.budget.used(),
            rebalances,
            losses,
            commits,
            failed_commits,
            client: self.cx.client.metrics(),
        }
    }

    /// The client beneath, for its metadata and what it knows of each connection.
    pub fn network_client(&self) -> &NetworkClient {
        self.cx.client.network_client()
    }
}

/// Checks a partition, and a number that goes with it.
fn valid(partition: &TopicPartition, number: i64) -> Result<(), UsageError> {
    match number.min(partition.partition.into()) {
        number @ ..0 => Err(UsageError::Negative { partition: partition.clone(), number }),
        _ => legal(partition.topic()),
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("group_id", &self.cx.config.group_id)
            .field("partitions", &self.cx.assignment.partitions.len())
            .field("state", &self.cx.life)
            .finish_non_exhaustive()
    }
}
