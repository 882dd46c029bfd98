//! Membership of a share group. Partitions are shared, so they come and go with no revocation.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ShareEvent;
use super::ledger::PartitionId;
use crate::client::{Checkup, Network};
use crate::common::set_of;
use crate::fetch::CommonConfig;
use crate::group::{
    ConsumerError, Events, GroupCoordinator, GroupStall, Heartbeats, LEAVE_EPOCH, Liveness, MemberState,
    OperationError, Remedy, TopicNames, check_assignment_size,
};
use crate::protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

pub(super) struct Member {
    coordinator: GroupCoordinator,
    heartbeats: Heartbeats<ShareGroupHeartbeatResponse>,
    rack: Option<String>,
    /// The topics that the coordinator has been told, unless that is in doubt.
    told: Option<TopicNames>,
    /// The newest assignment, until the fetcher has taken it.
    assignment: Option<BTreeSet<PartitionId>>,
    stall: GroupStall,
    stall_timeout: Duration,
}

impl Member {
    pub(super) fn new(group_id: &str, config: &CommonConfig, network: &mut Network) -> Self {
        Self {
            coordinator: GroupCoordinator::new(group_id, network),
            heartbeats: Heartbeats::new(network),
            rack: config.rack.clone(),
            told: None,
            assignment: None,
            stall: GroupStall::default(),
            stall_timeout: config.operation_timeout,
        }
    }

    pub(super) fn id(&self) -> &str {
        self.heartbeats.member_id()
    }

    pub(super) fn group_id(&self) -> &str {
        self.coordinator.group_id()
    }

    pub(super) fn is_in(&self) -> bool {
        matches!(self.heartbeats.state(), MemberState::In { .. })
    }

    pub(super) fn is_out(&self) -> bool {
        self.heartbeats.state() == MemberState::Out
    }

    /// For a consumer that wants to be a member.
    pub(super) fn check(&self, checkup: &mut Checkup<'_>) {
        self.stall.check(self.is_in(), self.coordinator.last_error(), checkup);
    }

    pub(super) fn take_assignment(&mut self) -> Option<BTreeSet<PartitionId>> {
        self.assignment.take()
    }

    /// Reads the response to the last heartbeat, if it has come.
    pub(super) fn collect(
        &mut self,
        liveness: &mut Liveness,
        network: &mut Network,
        events: &mut Events<ShareEvent>,
    ) {
        let result = self.heartbeats.take_result(
            |response| (response.error_code, response.error_message.as_deref()),
            &mut self.coordinator,
            network,
        );
        let outcome = match result {
            Some(Ok(response)) => self.on_response(response, network),
            Some(Err(error)) => self.on_error(error),
            None => Ok(()),
        };
        if let Err(cause) = outcome {
            liveness.on_fatal_error(&cause, network.now());
            events.error(ConsumerError::Group { cause, is_fatal: true });
        }
    }

    /// Joins or stays for these topics, or with `None` leaves.
    pub(super) fn advance(
        &mut self,
        topics: Option<&TopicNames>,
        network: &mut Network,
        events: &mut Events<ShareEvent>,
    ) {
        match (self.heartbeats.state(), topics) {
            (MemberState::Out, Some(_)) => self.restart(MemberState::JOINING),
            (MemberState::In { .. }, None) => self.restart(MemberState::leaving(LEAVE_EPOCH, network.now())),
            _ => {}
        }
        let untold = topics.filter(|&topics| self.is_in() && self.told.as_ref() != Some(topics));
        if let Some((to, epoch)) = self.heartbeats.next_due(untold.is_some(), &mut self.coordinator, network)
        {
            let request = ShareGroupHeartbeatRequest::default().group_id(self.group_id());
            let mut request = request.member_id(self.id()).member_epoch(epoch);
            if let Some(topics) = untold {
                let names = Vec::from_iter(topics.iter().cloned());
                request = request.rack_id(self.rack.clone()).subscribed_topic_names(names);
                self.told = Some(topics.clone());
            }
            self.heartbeats.send(to, request, network);
        }
        self.coordinator.publish_errors(events);
        self.watch_for_stall(network, events);
    }

    fn watch_for_stall(&mut self, network: &mut Network, events: &mut Events<ShareEvent>) {
        let last_error = self.coordinator.last_error();
        let notice = match self.heartbeats.state() {
            MemberState::In { epoch: 1.. } if last_error.is_none() => self.stall.on_settled(),
            MemberState::In { .. } => self.stall.on_wait(self.stall_timeout, last_error, network),
            MemberState::Out | MemberState::Leaving { .. } => return self.stall = GroupStall::default(),
        };
        if let Some(notice) = notice {
            events.notice(notice);
        }
    }

    fn restart(&mut self, state: MemberState) {
        self.heartbeats.restart(state);
        self.told = None;
        self.assignment = Some(BTreeSet::new());
    }

    fn on_response(
        &mut self,
        response: ShareGroupHeartbeatResponse,
        network: &Network,
    ) -> Result<(), OperationError> {
        self.heartbeats.on_accepted(response.member_epoch, response.heartbeat_interval_ms, network.now());
        let Some(topics) = response.assignment.map(|given| given.topic_partitions) else { return Ok(()) };
        check_assignment_size(topics.iter().map(|topic| topic.partitions.len()))?;
        let partitions =
            topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic_id, index)));
        let assignment = set_of(partitions.filter(|&(_, index)| index >= 0));
        log::info!("share group {:?} has assigned {} partitions", self.group_id(), assignment.len());
        self.assignment = Some(assignment);
        Ok(())
    }

    /// Gives the error back if it is fatal.
    fn on_error(&mut self, error: OperationError) -> Result<(), OperationError> {
        self.told = None;
        match self.heartbeats.remedy_for(&error) {
            Remedy::Retry => {}
            Remedy::Rejoin => self.restart(MemberState::JOINING),
            Remedy::Report => self.coordinator.report(error),
            Remedy::GiveUp => {
                self.restart(MemberState::Out);
                return Err(error);
            }
        }
        Ok(())
    }
}
