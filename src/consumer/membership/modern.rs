//! Membership by KIP-848, in which one request does everything and the broker assigns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::change::{Change, Situation};
use super::lease::Lease;
use crate::client::Network;
use crate::common::{TopicPartition, Uuid, after, map_of, millis, set_of};
use crate::consumer::assignment::Assignment;
use crate::consumer::{ConsumerConfig, GroupProtocol};
use crate::fetch::DEFAULT_SESSION_TIMEOUT;
use crate::group::{
    GroupCoordinator, Heartbeats, LEAVE_EPOCH, MemberState, OperationError, Remedy, Subscription, TopicNames,
    check_assignment_size,
};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, TopicIdPartitions,
};

/// A static member that crashed keeps its place until its session ends. By default a broker allows sessions of up to 60 s.
const UNRELEASED_PATIENCE: Duration = Duration::from_secs(65);
/// The member epoch with which a static member leaves for a while.
const STATIC_LEAVE_EPOCH: i32 = -2;

pub(crate) struct Modern {
    config: Arc<ConsumerConfig>,
    heartbeats: Heartbeats<ConsumerGroupHeartbeatResponse>,
    lease: Option<Lease>,
    /// The subscription that the coordinator has been told, unless that is in doubt.
    told: Option<Told>,
    /// The coordinator must hear what the member owns.
    owes_acknowledgement: bool,
    target: Target,
    /// Since when the coordinator has said that another member has our instance id.
    unreleased_since: Option<Instant>,
    /// The coordinator may have this member, whatever the member thinks.
    may_be_listed: bool,
}

enum Told {
    Topics(TopicNames),
    Pattern(String),
}

/// The newest assignment, and how far the member has got towards it.
#[derive(Default)]
struct Target {
    partitions: BTreeMap<Uuid, BTreeSet<i32>>,
    /// The name that each assigned topic had when it was added.
    names: BTreeMap<Uuid, Arc<str>>,
    /// The metadata's version when the target was last compared with what the member has.
    compared_at: Option<u64>,
    /// The application has yet to hear of it.
    is_unannounced: bool,
}

impl Modern {
    pub(super) fn new(config: Arc<ConsumerConfig>, network: &mut Network) -> Self {
        Self {
            config,
            heartbeats: Heartbeats::new(network),
            lease: None,
            told: None,
            owes_acknowledgement: false,
            target: Target::default(),
            unreleased_since: None,
            may_be_listed: false,
        }
    }

    pub(super) fn heartbeats(&self) -> &Heartbeats<ConsumerGroupHeartbeatResponse> {
        &self.heartbeats
    }

    pub(super) fn lease(&self) -> Option<Lease> {
        self.lease
    }

    pub(super) fn is_busy(&self, now: Instant) -> bool {
        self.heartbeats.state() != MemberState::Out
            && (self.heartbeats.is_busy(now) || self.owes_acknowledgement)
    }

    pub(super) fn heartbeat_at_once(&mut self) {
        self.heartbeats.send_next_at_once();
    }

    pub(super) fn advance(
        &mut self,
        situation: &Situation<'_>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<Change> {
        let change = self.collect(coordinator, network).or_else(|| self.decide(situation, network));
        if change.is_none() {
            self.heartbeat(situation, coordinator, network);
        }
        change
    }

    fn collect(&mut self, coordinator: &mut GroupCoordinator, network: &mut Network) -> Option<Change> {
        let result = self.heartbeats.take_result(
            |response| (response.error_code, response.error_message.as_deref()),
            coordinator,
            network,
        )?;
        self.may_be_listed |= !matches!(result, Err(OperationError::Broker { .. }));
        match result {
            Ok(response) => self.on_response(response, network.now()),
            Err(error) => self.on_error(error, coordinator, network.now()),
        }
    }

    fn decide(&mut self, situation: &Situation<'_>, network: &mut Network) -> Option<Change> {
        match self.heartbeats.state() {
            MemberState::Out if situation.wants_membership => self.restart(MemberState::JOINING),
            MemberState::Out | MemberState::Leaving { .. } => {}
            MemberState::In { .. } if situation.is_revoking => {}
            MemberState::In { .. } if situation.wants_membership => {
                return self.reconcile(situation, network);
            }
            MemberState::In { .. } if situation.assignment.is_from_group() => {
                self.target.compared_at = None;
                return Some(Change::Revoke(situation.assignment.list()));
            }
            MemberState::In { .. } if situation.gives_up_place => {
                self.restart(MemberState::leaving(LEAVE_EPOCH, network.now()));
            }
            MemberState::In { .. } if self.config.instance_id.is_some() => {
                self.restart(MemberState::leaving(STATIC_LEAVE_EPOCH, network.now()));
            }
            MemberState::In { .. } => self.restart(MemberState::Out),
        }
        None
    }

    fn restart(&mut self, state: MemberState) {
        self.heartbeats.restart(state);
        self.told = None;
        self.target = Target::default();
        self.lease = None;
    }

    fn has_new_subscription(&self, subscription: &Subscription) -> bool {
        match (&self.told, subscription) {
            (None, _) | (_, Subscription::None | Subscription::Manual) => false,
            (Some(Told::Topics(told)), Subscription::Topics(topics)) => told != topics,
            (Some(Told::Pattern(told)), Subscription::Pattern { source, .. }) => told != source,
            (Some(_), _) => true,
        }
    }

    fn heartbeat(
        &mut self,
        situation: &Situation<'_>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) {
        let acknowledges = self.owes_acknowledgement && !situation.is_revoking;
        let resubscribes = self.has_new_subscription(situation.subscription);
        let Some((to, epoch)) = self.heartbeats.next_due(acknowledges || resubscribes, coordinator, network)
        else {
            return;
        };
        let mut request = ConsumerGroupHeartbeatRequest::default()
            .group_id(coordinator.group_id())
            .member_id(self.heartbeats.member_id())
            .member_epoch(epoch)
            .instance_id(self.config.instance_id.clone());
        if epoch < 0 {
            return self.heartbeats.send(to, request, network);
        }
        let is_full = self.told.is_none();
        if is_full {
            request = request
                .rack_id(self.config.common.rack.clone())
                .server_assignor(self.config.remote_assignor.clone())
                .rebalance_timeout_ms(millis(self.config.common.max_poll_interval));
        }
        // An empty list or pattern removes the last one, which a static member may have from before its restart.
        match situation.subscription {
            _ if !is_full && !resubscribes => {}
            Subscription::Topics(topics) => {
                request = request
                    .subscribed_topic_names(Vec::from_iter(topics.iter().cloned()))
                    .subscribed_topic_regex(String::new());
                self.told = Some(Told::Topics(Arc::clone(topics)));
            }
            Subscription::Pattern { source, .. } => {
                request = request.subscribed_topic_names(Vec::new()).subscribed_topic_regex(source.clone());
                self.told = Some(Told::Pattern(source.clone()));
            }
            Subscription::None | Subscription::Manual => {}
        }
        if is_full || acknowledges {
            request = request.topic_partitions(self.owned(situation.assignment));
            self.owes_acknowledgement &= !acknowledges;
        }
        self.heartbeats.send(to, request, network);
    }

    /// Partitions that are being revoked are among them. Leaving one out is what frees it for another member.
    fn owned(&self, assignment: &Assignment) -> Vec<TopicIdPartitions> {
        let of_topic = |(&id, name): (&Uuid, &Arc<str>)| {
            let partitions = Vec::from_iter(assignment.of_topic(name).map(|partition| partition.partition));
            (!partitions.is_empty()).then(|| TopicIdPartitions::default().topic_id(id).partitions(partitions))
        };
        self.target.names.iter().filter_map(of_topic).collect()
    }

    fn on_response(&mut self, response: ConsumerGroupHeartbeatResponse, now: Instant) -> Option<Change> {
        let topics = response.assignment.iter().flat_map(|given| &given.topic_partitions);
        if let Err(error) = check_assignment_size(topics.map(|topic| topic.partitions.len())) {
            self.restart(MemberState::leaving(LEAVE_EPOCH, now));
            return Some(Change::Fail(error));
        }
        // In version 0 the broker may choose the id.
        if let Some(id) = response.member_id.filter(|id| !id.is_empty()) {
            self.heartbeats.set_member_id(id);
        }
        self.target.is_unannounced |= self.heartbeats.epoch().is_none();
        self.unreleased_since = None;
        let interval =
            self.heartbeats.on_accepted(response.member_epoch, response.heartbeat_interval_ms, now);
        // The broker does not say what its session timeout is, but it must allow for several heartbeats.
        let session_timeout = DEFAULT_SESSION_TIMEOUT.max(interval.saturating_mul(3));
        Lease::renew(&mut self.lease, self.heartbeats.sent_at(), session_timeout);

        let topics =
            response.assignment?.topic_partitions.into_iter().filter(|topic| !topic.partitions.is_empty());
        let partitions = map_of(topics.map(|topic| {
            (topic.topic_id, topic.partitions.into_iter().filter(|&index| index >= 0).collect())
        }));
        // Even a partition that never reached us is held for us until we say that we lack it.
        self.target.is_unannounced |= partitions != self.target.partitions;
        self.target.partitions = partitions;
        None
    }

    fn on_error(
        &mut self,
        error: OperationError,
        coordinator: &mut GroupCoordinator,
        now: Instant,
    ) -> Option<Change> {
        self.told = None;
        // At epoch 0, GROUP_ID_NOT_FOUND means a group of another type, such as a classic one that cannot be converted.
        let is_unusable = error.is_unsupported() || error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND);
        if is_unusable && self.config.protocol == GroupProtocol::Auto && self.heartbeats.epoch().is_none() {
            return Some(Change::FallBackToClassic);
        }
        if error.code() == Some(ErrorCode::UNRELEASED_INSTANCE_ID) {
            // A coordinator that moves starts every session afresh, so the wait has no sure end.
            if now >= after(*self.unreleased_since.get_or_insert(now), UNRELEASED_PATIENCE) {
                coordinator.report(error);
            }
            // A broker says so even to the instance's own holder, which must step out before it joins again.
            if self.may_be_listed {
                self.restart(MemberState::leaving(STATIC_LEAVE_EPOCH, now));
            }
            return None;
        }
        match self.heartbeats.remedy_for(&error) {
            Remedy::Retry => None,
            Remedy::Report => {
                coordinator.report(error);
                None
            }
            Remedy::Rejoin => {
                self.restart(MemberState::JOINING);
                Some(Change::Lose)
            }
            Remedy::GiveUp => {
                self.restart(MemberState::Out);
                Some(Change::Fail(error))
            }
        }
    }

    /// Moves what the member has towards the target: first what must go, and then what is new.
    fn reconcile(&mut self, situation: &Situation<'_>, network: &mut Network) -> Option<Change> {
        self.heartbeats.epoch()?;
        let version = network.metadata().version();
        let is_current = self.target.compared_at == Some(version) && !self.target.is_unannounced;
        if is_current && !self.has_new_subscription(situation.subscription) {
            return None;
        }
        let target = &mut self.target;
        let name_of = |id: &Uuid| {
            target.names.get(id).cloned().or_else(|| Some(network.cluster().topic_by_id(*id)?.name().into()))
        };
        let is_wanted = |name: &Arc<str>| !matches!(situation.subscription, Subscription::Topics(topics) if !topics.contains(&**name));
        let wanted = target.partitions.keys().filter_map(|id| Some((name_of(id).filter(is_wanted)?, *id)));
        let wanted_ids = set_of(wanted.clone().map(|(_, id)| id));
        // If a topic was created again and both its ids are assigned, a name can stand for only one of them.
        let new_ids = map_of(wanted);
        let old_ids = map_of(target.names.iter().map(|(id, name)| (name, id)));
        let stays = |own: &TopicPartition| {
            old_ids
                .get(&own.topic)
                .is_some_and(|&id| wanted_ids.contains(id) && target.partitions[id].contains(&own.partition))
        };
        let owned = situation.assignment.partitions();
        let going = Vec::from_iter(owned.keys().filter(|own| !stays(own)).cloned());
        if !going.is_empty() {
            target.is_unannounced = true;
            return Some(Change::Revoke(going));
        }

        let all = new_ids.iter().flat_map(|(name, id)| {
            target.partitions[id].iter().map(move |&index| TopicPartition::sharing(name, index))
        });
        let added = Vec::from_iter(all.filter(|new| !owned.contains_key(new)));
        if target.partitions.keys().any(|id| name_of(id).is_none()) {
            network.metadata_mut().request_update();
        }
        target.names = new_ids.into_iter().map(|(name, id)| (id, name)).collect();
        target.compared_at = Some(version);
        if !std::mem::take(&mut target.is_unannounced) && added.is_empty() {
            return None;
        }
        self.owes_acknowledgement = true;
        Some(Change::Assign(added, target.names.clone()))
    }
}
