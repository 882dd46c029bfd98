//! The fetches from one broker: one at a time, each sized for the budget and for the link.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::link_speed::LinkSpeed;
use super::oversize::Suspects;
use super::session::Session;
use crate::client::{ClientRequest, IsolationLevel, Lane, Network, Node, RequestFuture};
use crate::common::{Retry, TopicPartition, after, millis};
use crate::consumer::assignment::Assignment;
use crate::fetch::CommonConfig;
use crate::group::Stalls;
use crate::protocol::messages::{FetchRequest, FetchResponse};

/// An interim fetch holds up the requests for metadata behind it, and the next partition that is resumed.
const MAX_INTERIM_WAIT: Duration = Duration::from_millis(250);

pub(super) struct FetchSettings {
    pub(super) common: CommonConfig,
    pub(super) isolation_level: IsolationLevel,
    pub(super) max_partition_fetch_bytes: usize,
}

/// What decides the size of a fetch, beside the link.
#[derive(Clone, Copy)]
pub(super) struct Sizing {
    /// The most that the budget allows.
    pub(super) room: usize,
    /// The size of the largest batch that has lately come.
    pub(super) largest_batch: usize,
    /// How many paused partitions will want their part of the budget again.
    pub(super) paused_sharers: usize,
}

#[derive(Default)]
pub(super) struct Broker {
    /// It stands in while the usual fetch waits. Its fetches are brief, have no session, and take the default lane.
    is_interim: bool,
    pub(super) session: Session,
    /// How many readable partitions are fetched from it, whether or not they are wanted now.
    pub(super) partition_count: usize,
    /// Those whose buffers are full. A fetch without them could wait long for the others, just when they need more.
    pub(super) full: BTreeSet<TopicPartition>,
    pub(super) in_flight: Option<InFlight>,
    pub(super) retry: Retry,
    pub(super) speed: LinkSpeed,
    pub(super) suspects: Suspects,
    /// It leaves lagging partitions out of responses that have room for them. With tiered storage, Kafka 3.9 serves one
    /// remote partition in each response.
    pub(super) serves_in_turn: bool,
    /// When it was last fetched from, as a count of fetches.
    pub(super) last_fetch: u64,
}

pub(super) struct InFlight {
    pub(super) future: RequestFuture<FetchResponse>,
    pub(super) sent_at: Instant,
    pub(super) max_wait: Duration,
    /// No partition in it is known to have records, so the broker may hold it for `max_wait`.
    pub(super) may_wait: bool,
    pub(super) max_bytes: usize,
    pub(super) partition_max_bytes: usize,
    is_overdue: bool,
    /// The one partition that is asked for, if it is suspected of a batch that is too large.
    pub(super) suspect: Option<TopicPartition>,
}

impl Broker {
    pub(super) fn interim() -> Self {
        Self { is_interim: true, ..Self::default() }
    }

    /// Queues a fetch of all that the session wants.
    pub(super) fn fetch(
        &mut self,
        node: &Node,
        Sizing { room, largest_batch, paused_sharers }: Sizing,
        is_urgent: bool,
        settings: &FetchSettings,
        network: &mut Network,
    ) {
        let common = &settings.common;
        let wanted = self.session.wanted();
        let suspects = self
            .suspects
            .iter()
            .filter_map(|partition| Some((wanted.get(partition)?.last_served, partition)));
        let suspect = suspects.min().map(|(_, partition)| partition.clone());
        let usual_bytes = room.min(self.speed.max_bytes().max(common.fetch_min_bytes)).max(1);
        let (max_bytes, max_wait) = match suspect {
            // This brings its next batch alone, and does not keep the other partitions waiting.
            Some(_) => (1, Duration::ZERO),
            None if self.is_interim => (usual_bytes, (common.fetch_max_wait / 10).min(MAX_INTERIM_WAIT)),
            None => (usual_bytes, common.fetch_max_wait),
        };
        // With many behind, each gets a part, so that none has to wait while another's whole backlog is read.
        // That part holds a few batches, since one that is cut short was fetched in vain.
        let sharers =
            if self.serves_in_turn { 1 } else { (self.session.lagging_count() + paused_sharers).max(1) };
        let part = (max_bytes / sharers).max(4 * largest_batch).next_power_of_two();
        let partition_max_bytes = part.min(settings.max_partition_fetch_bytes).min(1 << 30);

        let request = (self.session.request(suspect.as_ref(), partition_max_bytes as i32))
            .max_wait_ms(millis(max_wait))
            .min_bytes(common.fetch_min_bytes.min(max_bytes) as i32)
            .max_bytes(max_bytes as i32)
            .isolation_level(settings.isolation_level as i8)
            .rack_id(common.rack.as_deref().unwrap_or_default());
        let (request, lane) =
            if self.is_interim { (request.session_epoch(-1), Lane::DEFAULT) } else { (request, Lane::FETCH) };
        let request =
            ClientRequest::new(request).versions(self.session.versions()).timeout(common.fetch_timeout());
        let to = node.lane(lane);
        self.in_flight = Some(InFlight {
            future: if is_urgent { network.send(to, request) } else { network.queue().send(to, request) },
            sent_at: network.now(),
            max_wait,
            may_wait: suspect.is_none() && !self.session.active().any(|(_, member)| member.is_behind()),
            max_bytes,
            partition_max_bytes,
            is_overdue: false,
            suspect,
        });
    }

    /// The next fetch waits for the application to take records, which is no stall.
    pub(super) fn on_withheld(&self, stalls: &mut Stalls) {
        if stalls.has_any() {
            for partition in self.session.unconfirmed() {
                stalls.on_idle(partition);
            }
        }
    }

    /// A fetch that is long overdue counts as a stall, even before its request times out.
    pub(super) fn watch_silence(
        &mut self,
        common: &CommonConfig,
        assignment: &mut Assignment,
        network: &mut Network,
    ) {
        let Some(fetch) = self.in_flight.as_mut().filter(|fetch| !fetch.is_overdue) else { return };
        let due_at = after(fetch.sent_at, common.fetch_max_wait);
        fetch.is_overdue = network.has_passed(after(due_at, common.operation_timeout));
        if fetch.is_overdue {
            self.session.activate_all();
            for partition in self.awaiting(assignment) {
                assignment.stalls().on_wait(&partition, due_at);
            }
        }
    }

    /// The partitions of the last fetch that still have a use for its response.
    pub(super) fn awaiting(&self, assignment: &Assignment) -> Vec<TopicPartition> {
        let members = self.session.members().iter().filter(|(partition, member)| {
            assignment.current(partition, member.wanted.generation).is_some_and(|state| state.is_readable())
        });
        members.map(|(partition, _)| partition.clone()).collect()
    }

    /// Ends the session, which the broker would keep for minutes.
    pub(super) fn close(self, node: &Node, network: &mut Network) -> Option<RequestFuture<FetchResponse>> {
        let is_up = network.client().api_versions(node.lane(Lane::FETCH)).is_some();
        network.queue().disconnect(node.lane(Lane::FETCH));
        let request = FetchRequest::default().session_id(self.session.id()).session_epoch(-1);
        // It takes the default lane, since a fetch that waits would hold it up on its own.
        (self.session.id() != 0 && is_up)
            .then(|| network.send(node, ClientRequest::new(request).timeout(Duration::from_secs(1))))
    }
}
