//! What every request goes through: which broker it reached, what fault hits it, and when it is answered.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant, SystemTime};

use super::faults::Faults;
use super::fetch::WaitingFetch;
use super::fetch_sessions::FetchSessions;
use super::groups::Groups;
use super::partition::Partition;
use super::topics::Topics;
use super::transactions::Transactions;
use super::{ClusterConfig, Effect};
use crate::common::{NodeId, after, earliest};
use crate::network::KSelector;
use crate::network::host::Clock;
use crate::protocol::messages::MetadataResponseTopic;
use crate::protocol::{ErrorCode, Request, Response, VersionRange};
use crate::record::BatchReader;
use crate::server::{Call, Responder, Router};

pub(super) struct Brokers {
    pub(super) config: ClusterConfig,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) topics: Topics,
    pub(super) groups: Groups,
    pub(super) transactions: Transactions,
    pub(super) fetch_sessions: FetchSessions,
    pub(super) faults: Faults,
    /// What each broker whose metadata is frozen still says of the topics.
    pub(super) frozen_metadata: BTreeMap<NodeId, Vec<MetadataResponseTopic>>,
    pub(super) reader: BatchReader,
    pub(super) next_producer_id: i64,
    /// The size of the fetched batches in responses that are not yet written.
    pub(super) unwritten: Arc<AtomicUsize>,
    /// At most one for each connection, and none for longer than a connection may be idle.
    pub(super) fetches: Vec<WaitingFetch>,
    /// When a log or a leader changed, if the waiting fetches have not looked since.
    pub(super) changed_at: Option<Instant>,
    delayed: BTreeMap<Instant, Vec<Box<dyn FnOnce() + Send>>>,
}

/// The circumstances of one request.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub(super) node: NodeId,
    pub(super) version: i16,
    effect: Option<Effect>,
}

impl Context {
    /// The error that a fault puts in place of doing anything.
    pub(super) fn injected(self) -> Result<(), ErrorCode> {
        if let Some(Effect::Error(code)) = self.effect { code.into_result() } else { Ok(()) }
    }

    pub(super) fn throttle_ms(self) -> i32 {
        if let Some(Effect::Throttle(time)) = self.effect {
            time.as_millis().try_into().unwrap_or(i32::MAX)
        } else {
            0
        }
    }

    /// The responder, unless a fault closes the connection.
    pub(super) fn apply_to(self, responder: Responder) -> Option<Responder> {
        (self.effect != Some(Effect::DropResponse))
            .then(|| responder.throttle(Duration::from_millis(self.throttle_ms() as u64)))
    }
}

impl Brokers {
    pub(super) fn new(config: ClusterConfig, addresses: Vec<SocketAddr>, selector: &mut KSelector) -> Self {
        Self {
            config,
            clock: Arc::clone(selector.clock()),
            topics: Topics::new(addresses, selector.fork_rng()),
            groups: Groups::new(selector.fork_rng()),
            transactions: Transactions::default(),
            fetch_sessions: FetchSessions::new(selector.fork_rng()),
            faults: Faults::default(),
            frozen_metadata: BTreeMap::new(),
            reader: BatchReader::new(),
            next_producer_id: 0,
            unwritten: Arc::default(),
            fetches: Vec::new(),
            changed_at: None,
            delayed: BTreeMap::new(),
        }
    }

    pub(super) fn router() -> Router<Self> {
        Router::new()
            .route(Self::produce)
            .route(Self::fetch)
            .route(Self::at_once(Self::metadata))
            .route(Self::at_once(Self::list_offsets))
            .route(Self::at_once(Self::offset_for_leader_epoch))
            .route(Self::at_once(Self::init_producer_id))
            .route(Self::at_once(Self::create_topics))
            .route(Self::at_once(Self::delete_topics))
            .route(Self::at_once(Self::create_partitions))
            .route(Self::at_once(Self::delete_records))
            .route(Self::at_once(Self::elect_leaders))
            .route(Self::at_once(Self::alter_reassignments))
            .route(Self::at_once(Self::list_reassignments))
            .route(Self::at_once(Self::describe_configs))
            .route(Self::at_once(Self::alter_configs))
            .route(Self::at_once(Self::list_groups))
            .route(Self::at_once(Self::describe_groups))
            .route(Self::at_once(Self::consumer_group_describe))
            .route(Self::at_once(Self::delete_groups))
            .route(Self::at_once(Self::offset_delete))
            .route(Self::at_once(Self::find_coordinator))
            .route(Self::join_group)
            .route(Self::sync_group)
            .route(Self::at_once(Self::heartbeat))
            .route(Self::at_once(Self::leave_group))
            .route(Self::consumer_group_heartbeat)
            .route(Self::at_once(Self::offset_commit))
            .route(Self::at_once(Self::offset_fetch))
            // Later versions are for brokers.
            .route_versions(VersionRange::of(..=3), Self::at_once(Self::add_partitions_to_txn))
            .route(Self::at_once(Self::add_offsets_to_txn))
            .route(Self::at_once(Self::txn_offset_commit))
            .route(Self::at_once(Self::end_txn))
    }

    fn at_once<R: Request>(serve: fn(&mut Self, &R, Context) -> R::Response) -> impl Fn(&mut Self, Call<R>) {
        move |brokers, call| {
            let context = brokers.context(&call);
            let response = serve(brokers, &call.request, context);
            brokers.answer(response, context, call.responder);
        }
    }

    pub(super) fn context<R: Request>(&mut self, call: &Call<R>) -> Context {
        let node = NodeId(call.connection.listener.parse().expect("a listener is named after its broker"));
        Context { node, version: call.header.api_version, effect: self.faults.take(R::KEY, node) }
    }

    pub(super) fn answer(&mut self, response: impl Response, context: Context, responder: Responder) {
        let Some(responder) = context.apply_to(responder) else { return };
        if let Some(Effect::Delay(delay)) = context.effect {
            let at = after(self.clock.now(), delay);
            self.delayed.entry(at).or_default().push(Box::new(move || responder.send(&response)));
        } else {
            responder.send(&response);
        }
    }

    pub(super) fn wall_time_ms(&self) -> i64 {
        self.clock.wall_time().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
    }

    pub(super) fn on_change(&mut self) {
        self.changed_at = Some(self.clock.now());
    }

    pub(super) fn partition_to_change(
        &mut self,
        topic: &str,
        index: i32,
    ) -> Result<&mut Partition, ErrorCode> {
        self.on_change();
        self.topics.partition_mut(topic, index)
    }

    pub(super) fn set_running(&mut self, node: NodeId, is_running: bool) -> Result<(), ErrorCode> {
        self.on_change();
        self.topics.set_running(node, is_running)?;
        if !is_running {
            self.fetches.retain(|fetch| fetch.context.node != node);
            self.fetch_sessions.drop_all_of(node);
        }
        self.move_groups();
        Ok(())
    }

    pub(super) fn answer_what_is_due(&mut self) {
        let now = self.clock.now();
        self.advance_transactions(now);
        if self.changed_at.is_some() {
            self.topics.enforce_retention(self.config.retention_bytes);
        }
        self.answer_fetches(now);
        self.expire_members(now);
        while let Some(due) = self.delayed.first_entry().filter(|entry| *entry.key() <= now) {
            due.remove().into_iter().for_each(|send| send());
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let fetches = self.fetches.iter().map(|fetch| Some(fetch.deadline));
        earliest(fetches.chain([
            self.changed_at,
            self.groups.next_deadline(),
            self.transactions.next_deadline(),
            self.delayed.keys().next().copied(),
        ]))
    }
}

pub(super) fn require(holds: bool, otherwise: ErrorCode) -> Result<(), ErrorCode> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// The code of a result, which is `NONE` for a success.
pub(super) fn code_of<T>(result: &Result<T, ErrorCode>) -> ErrorCode {
    result.as_ref().err().copied().unwrap_or_default()
}

/// The first item with each key. One whose key is repeated comes with the error that Kafka gives it.
pub(super) fn once_each<T, K: Ord>(
    items: impl Iterator<Item = T> + Clone,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = (T, Result<(), ErrorCode>)> {
    let mut mentions = BTreeMap::new();
    items.clone().for_each(|item| *mentions.entry(key(&item)).or_insert(0) += 1);
    items.filter_map(move |item| {
        let is_single = mentions.remove(&key(&item))? == 1;
        Some((item, if is_single { Ok(()) } else { Err(ErrorCode::INVALID_REQUEST) }))
    })
}
