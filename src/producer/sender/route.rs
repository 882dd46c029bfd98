//! [`Route`]: one connection, and the partitions that wait their turn on it.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use crate::client::{Destination, NetworkClient};
use crate::common::earliest;
use crate::producer::accumulator::{PartitionId, RecordAccumulator};
use crate::producer::guarantee::Guarantee;
use crate::producer::idempotence::Confirmation;
use crate::producer::settings::Settings;

/// A broker that has had batches for this much longer than their linger, and has acknowledged none, may be hung.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Route {
    pub(super) to: Destination,
    /// A partition goes to the back after each of its batches. One that has moved to another route is dropped at the front.
    queue: VecDeque<PartitionId>,
    /// The same partitions, so that none is queued twice.
    queued: BTreeSet<PartitionId>,
    /// When the first of their batches is sendable.
    due_at: Option<Instant>,
    drained_at: Option<Instant>,
    confirmation: Confirmation,
    /// The charge of its partitions' batches that have not finished.
    backlog: usize,
    /// When that backlog began, or when the broker last acknowledged a batch.
    backlog_since: Option<Instant>,
}

impl Route {
    pub(super) fn new(to: Destination) -> Self {
        Self {
            to,
            queue: VecDeque::new(),
            queued: BTreeSet::new(),
            due_at: None,
            drained_at: None,
            confirmation: Confirmation::default(),
            backlog: 0,
            backlog_since: None,
        }
    }

    pub(super) fn line_up(&mut self, id: PartitionId, sendable_at: Instant) {
        if self.queued.insert(id) {
            self.queue.push_back(id);
        }
        self.due_at = earliest([self.due_at, Some(sendable_at)]);
    }

    pub(super) fn end_linger(&mut self, now: Instant) {
        self.due_at = self.due_at.map(|due_at| due_at.min(now));
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.due_at.is_some_and(|due_at| due_at <= now)
    }

    /// Whether the connection can take a request, and is known to lead to the cluster that gave the producer id.
    /// If not, that is being seen to.
    pub(super) fn prepare(&mut self, settings: &Settings, client: &mut NetworkClient) -> bool {
        client.ready(&self.to) && (!settings.is_idempotent || self.confirmation.advance(&self.to, client))
    }

    /// The first partition in line that can send, and its batch's place. Those before it are dropped, to be lined up
    /// again by whatever frees them.
    pub(super) fn front(
        &mut self,
        accumulator: &RecordAccumulator,
        guarantee: &Guarantee,
    ) -> Option<(PartitionId, usize)> {
        while let Some(&id) = self.queue.front() {
            match self.sendable(id, accumulator, guarantee) {
                Some((place, _)) => return Some((id, place)),
                None => self.pop_front(),
            }
        }
        self.due_at = None;
        None
    }

    pub(super) fn pop_front(&mut self) {
        if let Some(id) = self.queue.pop_front() {
            self.queued.remove(&id);
        }
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.queue.iter().copied()
    }

    /// As `Guarantee::sendable`, unless the partition has moved to another route.
    pub(super) fn sendable(
        &self,
        id: PartitionId,
        accumulator: &RecordAccumulator,
        guarantee: &Guarantee,
    ) -> Option<(usize, Instant)> {
        let is_ours = accumulator.topics().partition(id)?.route() == Some(self.to.key());
        if is_ours { guarantee.sendable(id, accumulator) } else { None }
    }

    /// A request has been filled from the queue, so the route is next due with the first of those that are left.
    pub(super) fn on_drained(&mut self, accumulator: &RecordAccumulator, guarantee: &Guarantee) {
        let now = accumulator.now();
        self.drained_at = Some(now);
        self.due_at = None;
        for &id in &self.queue {
            self.due_at =
                earliest([self.due_at, self.sendable(id, accumulator, guarantee).map(|(_, at)| at)]);
            if self.is_due(now) {
                break;
            }
        }
    }

    /// A route that is due but cannot send is left to the client's own deadline.
    pub(super) fn deadline(&self, client: &NetworkClient) -> Option<Instant> {
        let now = client.polled_at();
        let can_advance =
            || client.can_advance(&self.to, now) && !self.confirmation.is_awaited(&self.to, client);
        self.due_at.filter(|&due_at| due_at > now || can_advance())
    }

    pub(super) fn add_backlog(&mut self, bytes: usize, now: Instant) {
        if self.backlog == 0 {
            self.backlog_since = Some(now);
        }
        self.backlog += bytes;
    }

    pub(super) fn remove_backlog(&mut self, bytes: usize) {
        // The bytes may have been added to an earlier route, to a broker that has left and come back.
        self.backlog = self.backlog.saturating_sub(bytes);
    }

    pub(super) fn on_acknowledged(&mut self, now: Instant) {
        self.backlog_since = Some(now);
    }

    /// Whether the broker may be hung, and the bytes of the batches that it has yet to acknowledge.
    pub(super) fn load(&self, settings: &Settings, now: Instant) -> (bool, usize) {
        let time_since = |since: Instant| now.saturating_duration_since(since);
        // Java's `partitioner.availability.timeout.ms` counts from when a batch was first sendable and none was taken.
        let unsent_for = self.due_at.and(self.due_at.max(self.drained_at)).map(time_since);
        let is_unavailable = settings.availability_timeout.is_some_and(|limit| unsent_for > Some(limit));
        let unacknowledged_for = self.backlog_since.filter(|_| self.backlog > 0).map(time_since);
        let is_silent = unacknowledged_for > Some(settings.linger.saturating_add(PATIENCE));
        (is_unavailable || is_silent, self.backlog)
    }
}
