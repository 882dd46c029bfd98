//! [`Fetcher`]: which fetches go out, and how large. `responses` takes them in, and `hand_over` passes them on.

mod aborted;
mod budget;
mod buffer;
mod hand_over;
mod link_speed;
mod oversize;
mod reserve;
mod responses;
mod session;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub(super) use self::aborted::Aborted;
pub(super) use self::budget::Budget;
pub(super) use self::buffer::{Buffer, Step};
use self::link_speed::LinkSpeed;
use self::oversize::Suspects;
use self::session::{Session, Wanted};
use super::TopicPartition;
use super::context::{Context, Retry};
use crate::client::{ClientRequest, Lane, RequestFuture};
use crate::common::{NodeId, after, earliest, millis};
use crate::network::MemoryPool;
use crate::protocol::messages::{FetchRequest, FetchResponse};

/// One response is read while the next is fetched.
const MAX_CHUNKS: usize = 2;
/// Writing the next fetch takes longer than reading this many bytes of records does.
const TRICKLE: usize = 16 * 1024;

pub(super) struct Fetcher {
    brokers: BTreeMap<NodeId, Broker>,
    pub(super) budget: Budget,
    /// In the last response that had any.
    largest_batch: usize,
    /// The bytes of records that came in this turn.
    arrived: usize,
    /// The earliest end of a backoff that the last plan ran into.
    retry_at: Option<Instant>,
    /// How much of the pool must be free before planning is worth it again.
    awaited_room: Option<usize>,
    awaits_reserve: bool,
    /// The metadata's version when an update was last asked for.
    asked_at: Option<u64>,
    closing: Vec<RequestFuture<FetchResponse>>,
}

#[derive(Default)]
struct Broker {
    session: Session,
    in_flight: Option<InFlight>,
    retry: Retry,
    speed: LinkSpeed,
    suspects: Suspects,
    /// It leaves lagging partitions out of responses that have room for them. With tiered storage, Kafka 3.9 serves one
    /// remote partition in each response.
    serves_in_turn: bool,
    /// When it was last fetched from, as a count of fetches.
    last_fetch: u64,
}

struct InFlight {
    future: RequestFuture<FetchResponse>,
    sent_at: Instant,
    max_bytes: usize,
    partition_max_bytes: usize,
    is_overdue: bool,
    /// The one partition that is asked for, if it is suspected of a batch that is too large.
    suspect: Option<TopicPartition>,
}

/// What to fetch from one broker.
#[derive(Default)]
struct Plan {
    /// Each with when it was last served, and its generation.
    wanted: Vec<(u64, TopicPartition, Wanted, u64)>,
    /// How many of them may have records waiting.
    lagging: usize,
    /// A fetch without this partition could wait long for the others, just when it needs more.
    has_full_buffer: bool,
}

impl Plan {
    /// The fetch waits for the application to take records, which is no stall.
    fn on_withheld(&self, cx: &mut Context) {
        for (_, partition, ..) in &self.wanted {
            cx.stalls.on_idle(partition);
        }
    }
}

impl Fetcher {
    pub(super) fn new(pool: MemoryPool, cx: &Context) -> Self {
        Self {
            brokers: BTreeMap::new(),
            budget: Budget::new(pool, cx),
            largest_batch: 0,
            arrived: 0,
            retry_at: None,
            awaited_room: None,
            awaits_reserve: false,
            asked_at: None,
            closing: Vec::new(),
        }
    }

    pub(super) fn send(&mut self, cx: &mut Context) {
        let is_due = self.retry_at.is_some_and(|at| cx.has_passed(at));
        let has_room = self.awaited_room.is_some_and(|room| self.room_or_wake(room).is_some());
        if std::mem::take(&mut cx.assignment.needs_fetch) || is_due || has_room {
            (self.retry_at, self.awaited_room) = (None, None);
            let mut plans = Vec::from_iter(self.plan(cx));
            let share = self.budget.share(plans.len(), cx);
            plans.sort_by_key(|(node, _)| self.brokers.get(node).map(|broker| broker.last_fetch));
            for (node, plan) in plans {
                if plan.has_full_buffer {
                    plan.on_withheld(cx);
                } else if !plan.wanted.is_empty() {
                    self.fetch(node, plan, share, cx);
                }
            }
            let cluster = cx.client.metadata().cluster();
            self.brokers.retain(|&node, broker| broker.in_flight.is_some() || cluster.node(node).is_some());
            self.retry_at.inspect(|&at| _ = cx.has_passed(at));
        }
        self.watch_memory(cx);
        self.watch_silence(cx);
    }

    /// A fetch that is long overdue counts as a stall, even before its request times out.
    fn watch_silence(&mut self, cx: &mut Context) {
        for broker in self.brokers.values_mut() {
            let Some(fetch) = broker.in_flight.as_mut().filter(|fetch| !fetch.is_overdue) else { continue };
            let due_at = after(fetch.sent_at, cx.config.fetch_max_wait);
            fetch.is_overdue = cx.has_passed(after(due_at, cx.config.operation_timeout));
            if fetch.is_overdue {
                for partition in broker.session.wanted_still(&cx.assignment) {
                    cx.stalls.on_wait(partition, due_at);
                }
            }
        }
    }

    /// A plan for each broker that has partitions. Those of a broker that is busy are empty.
    fn plan(&mut self, cx: &mut Context) -> BTreeMap<NodeId, Plan> {
        let (mut plans, mut lacks_leader, now) = (BTreeMap::<NodeId, Plan>::new(), false, cx.now);
        for (partition, state) in cx.assignment.partitions.iter_mut().filter(|(_, state)| state.is_readable())
        {
            state.replica.take_if(|&mut (_, until)| until <= now);
            let (Some(leader), Some(offset)) = (state.leader, state.fetch_offset()) else {
                lacks_leader = true;
                cx.stalls.on_wait(partition, now);
                continue;
            };
            if state.stored.lacks_start() {
                // Its records could not be given out, and would fill buffers that the other partitions need.
                cx.stalls.on_wait(partition, now);
                continue;
            }
            let node = state.replica.map_or(leader, |(replica, _)| replica);
            let (plan, broker) = (plans.entry(node).or_default(), self.brokers.entry(node).or_default());
            if let Some(until) =
                broker.retry.not_before.max(state.retry.not_before).filter(|&until| until > now)
            {
                self.retry_at = earliest([self.retry_at, Some(until)]);
            } else if state.buffer.len() >= MAX_CHUNKS {
                plan.has_full_buffer = true;
                cx.stalls.on_idle(partition);
            } else if broker.in_flight.is_none() && !(state.buffer.must_drain && state.buffer.len() > 0) {
                let wanted = Wanted {
                    topic_id: state.topic_id,
                    offset,
                    max_bytes: 0,
                    leader_epoch: state.leader_epoch.unwrap_or(-1),
                };
                plan.lagging += usize::from(state.end.is_none_or(|end| end > offset));
                plan.wanted.push((state.last_served, partition.clone(), wanted, state.generation));
            }
        }
        let version = cx.client.metadata().version();
        if lacks_leader && self.asked_at.replace(version) != Some(version) {
            cx.client.metadata_mut().request_update();
        }
        plans
    }

    fn fetch(&mut self, id: NodeId, mut plan: Plan, share: usize, cx: &mut Context) {
        let Some(node) = cx.client.metadata().cluster().node(id).cloned() else { return };
        let Some(room) = self.room_or_wake(share / 2).or_else(|| self.make_room(share / 2, cx)) else {
            self.awaited_room = Some(share / 2);
            return plan.on_withheld(cx);
        };
        let broker = self.brokers.entry(id).or_default();
        plan.wanted.sort_by_key(|&(last_served, ..)| last_served);
        let suspect = plan
            .wanted
            .iter()
            .map(|(_, partition, ..)| partition)
            .find(|it| broker.suspects.contains(it))
            .cloned();
        let fits_link = broker.speed.max_bytes().max(cx.config.fetch_min_bytes);
        let mut max_bytes = room.min(share).min(fits_link).max(1);
        let mut max_wait = cx.config.fetch_max_wait;
        if let Some(suspect) = &suspect {
            // This brings its next batch alone, and does not keep the other partitions waiting.
            plan.wanted.retain(|(_, partition, ..)| partition == suspect);
            max_bytes = 1;
            max_wait = Duration::ZERO;
        }
        // With many behind, each gets a part, so that none has to wait while another's whole backlog is read.
        // That part holds a few batches, since one that is cut short was fetched in vain.
        let sharers = if broker.serves_in_turn { 1 } else { plan.lagging.max(1) };
        let part = (max_bytes / sharers).max(4 * self.largest_batch).next_power_of_two();
        let part = part.min(cx.config.max_partition_fetch_bytes).min(1 << 30) as i32;
        let wanted = plan.wanted.into_iter().map(|(_, partition, wanted, generation)| {
            (partition, Wanted { max_bytes: part, ..wanted }, generation)
        });

        let config = &cx.config;
        let request = (broker.session.request(wanted.collect()))
            .max_wait_ms(millis(max_wait))
            .min_bytes(config.fetch_min_bytes.min(max_bytes) as i32)
            .max_bytes(max_bytes as i32)
            .isolation_level(config.isolation_level as i8)
            .rack_id(config.rack.as_deref().unwrap_or_default());
        let request = ClientRequest::new(request)
            .versions(broker.session.versions())
            .timeout(config.client.request_timeout.saturating_add(config.fetch_max_wait));
        cx.counters.fetches += 1;
        broker.last_fetch = cx.counters.fetches;
        // At the end of the log there is nothing to fetch ahead, so a few fresh records go to the caller first.
        cx.has_sent |= plan.lagging > 0 || !(1..=TRICKLE).contains(&self.arrived);
        let future = cx.client.send(node.lane(Lane::FETCH), request);
        broker.in_flight = Some(InFlight {
            future,
            sent_at: cx.now,
            max_bytes,
            partition_max_bytes: part as usize,
            is_overdue: false,
            suspect,
        });
        self.budget.end_starvation();
    }

    fn room_or_wake(&self, least: usize) -> Option<usize> {
        let asked = self.brokers.values().filter_map(|broker| Some(broker.in_flight.as_ref()?.max_bytes));
        self.budget.room_or_wake(least, asked.sum())
    }

    /// A paused partition can tie up whole responses for as long as it likes. Its bytes can be fetched again.
    fn make_room(&self, least: usize, cx: &mut Context) -> Option<usize> {
        let paused = cx.assignment.partitions.values_mut().filter(|state| state.is_paused);
        paused.for_each(|state| state.buffer = Buffer::default());
        self.room_or_wake(least)
    }

    /// Looks out for a budget that only the caller can free.
    fn watch_memory(&mut self, cx: &mut Context) {
        if self.awaits_reserve {
            let paused = cx
                .assignment
                .partitions
                .values_mut()
                .filter(|state| state.is_paused && state.buffer.has_open_batch());
            paused.for_each(|state| state.buffer = Buffer::default());
            self.awaits_reserve = !self.budget.can_unpack_or_wake();
        }
        let is_idle = || {
            cx.assignment.ready.is_empty() && self.brokers.values().all(|broker| broker.in_flight.is_none())
        };
        if self.awaits_reserve || self.awaited_room.is_some() && is_idle() {
            self.budget.starve(cx);
        } else {
            self.budget.end_starvation();
        }
    }

    /// Ends the sessions, and says whether that is done. A broker would keep them for minutes.
    pub(super) fn close(&mut self, cx: &mut Context) -> bool {
        for (id, broker) in std::mem::take(&mut self.brokers) {
            let Some(node) = cx.client.metadata().cluster().node(id).cloned() else { continue };
            let is_up = cx.client.network_client().api_versions(node.lane(Lane::FETCH)).is_some();
            cx.client.disconnect(node.lane(Lane::FETCH));
            // A fetch that waits would hold this up on its own lane.
            if broker.session.id != 0 && is_up {
                let request = ClientRequest::new(
                    FetchRequest::default().session_id(broker.session.id).session_epoch(-1),
                );
                self.closing.push(cx.send(&node, request.timeout(Duration::from_secs(1))));
            }
        }
        cx.assignment.needs_fetch = false;
        self.closing.iter().all(RequestFuture::is_done)
    }
}
