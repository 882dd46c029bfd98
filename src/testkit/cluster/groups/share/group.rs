//! One share group and its heartbeat. Every member is assigned every partition of its topics.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::deliveries::Deliveries;
use super::sessions::Sessions;
use crate::common::{after, millis, set_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupAssignment, DescribedShareGroup, DescribedShareMember, ListedGroup,
    ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};
use crate::testkit::cluster::groups::consumer::describe::{by_topic_id, named};
use crate::testkit::cluster::groups::roster::Client;
use crate::testkit::cluster::groups::{MAX_MEMBERS, OVERHEAD, PartitionId, Surroundings, require};
use crate::testkit::cluster::store::Topics;

const JOINING: i32 = 0;
const LEAVING: i32 = -1;

#[derive(Default)]
pub(in crate::testkit::cluster::groups) struct ShareGroup {
    /// 0 until the group exists.
    epoch: i32,
    members: BTreeMap<String, Member>,
    pub(super) partitions: BTreeMap<PartitionId, Deliveries>,
    pub(super) sessions: Sessions,
}

struct Member {
    epoch: i32,
    previous_epoch: i32,
    client: Client,
    topics: BTreeSet<String>,
    assigned: BTreeSet<PartitionId>,
    session_ends_at: Instant,
}

impl ShareGroup {
    pub(in crate::testkit::cluster::groups) fn exists(&self) -> bool {
        self.epoch > 0
    }

    pub(super) fn create(&mut self) {
        self.epoch = self.epoch.max(1);
    }

    pub(in crate::testkit::cluster::groups) fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub(in crate::testkit::cluster::groups) fn size(&self) -> usize {
        let members = self.members.iter().map(|(id, member)| {
            id.len()
                + member.client.size()
                + size_of_names(&member.topics)
                + OVERHEAD * (1 + member.assigned.len())
        });
        members.chain(self.partitions.values().map(Deliveries::size)).sum::<usize>() + self.sessions.size()
    }

    pub(in crate::testkit::cluster::groups) fn next_deadline(&self) -> Option<Instant> {
        self.members.values().map(|member| member.session_ends_at).min()
    }

    pub(in crate::testkit::cluster::groups) fn expire_members(&mut self, now: Instant) {
        self.members.retain(|_, member| member.session_ends_at > now);
    }

    pub(in crate::testkit::cluster::groups) fn fail_over(&mut self, around: &Surroundings<'_>) {
        for member in self.members.values_mut() {
            member.session_ends_at = after(around.now, around.rules.share_session_timeout);
        }
    }

    pub(super) fn heartbeat(
        &mut self,
        request: &ShareGroupHeartbeatRequest,
        client: Client,
        around: &Surroundings<'_>,
    ) -> Result<ShareGroupHeartbeatResponse, ErrorCode> {
        let id = &request.member_id;
        let response = ShareGroupHeartbeatResponse::default().member_id(id);
        let session_ends_at = after(around.now, around.rules.share_session_timeout);
        let topics = request.subscribed_topic_names.as_ref().map(|names| set_of(names.iter().cloned()));
        around.check_room(id.len() + topics.as_ref().map_or(0, size_of_names))?;
        if request.member_epoch == JOINING {
            require(topics.as_ref().is_some_and(|topics| !topics.is_empty()), ErrorCode::INVALID_REQUEST)?;
            require(
                self.members.len() < MAX_MEMBERS || self.members.contains_key(id),
                ErrorCode::GROUP_MAX_SIZE_REACHED,
            )?;
            self.members.insert(id.clone(), Member::new(client, session_ends_at));
        }
        let member = self.members.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if request.member_epoch == LEAVING {
            self.members.remove(id);
            return Ok(response.member_epoch(LEAVING));
        }
        require(
            [member.epoch, member.previous_epoch].contains(&request.member_epoch),
            ErrorCode::FENCED_MEMBER_EPOCH,
        )?;
        member.session_ends_at = session_ends_at;
        if let Some(topics) = topics {
            member.topics = topics;
        }
        let existing = member.topics.iter().filter_map(|name| around.topics.by_name.get(name));
        let assigned = existing
            .flat_map(|topic| (0..topic.partitions.len() as i32).map(|index| (topic.id, index)))
            .collect();
        if member.epoch == JOINING || assigned != member.assigned {
            self.epoch = self.epoch.saturating_add(1);
            member.previous_epoch = std::mem::replace(&mut member.epoch, self.epoch);
            member.assigned = assigned;
        }
        // A member sends its topics again when it may have missed a response.
        let is_told = member.epoch != request.member_epoch || request.subscribed_topic_names.is_some();
        let assignment =
            || ConsumerGroupAssignment::default().topic_partitions(by_topic_id(member.assigned.iter()));
        Ok(response
            .member_epoch(member.epoch)
            .heartbeat_interval_ms(millis(around.rules.share_heartbeat_interval))
            .assignment(is_told.then(assignment)))
    }

    pub(in crate::testkit::cluster::groups) fn listing(&self) -> ListedGroup {
        let state = if self.has_members() { "Stable" } else { "Empty" };
        ListedGroup::default().group_type("share").protocol_type("share").group_state(state)
    }

    pub(super) fn describe(&self, topics: &Topics) -> DescribedShareGroup {
        let members = self.members.iter().map(|(id, member)| {
            DescribedShareMember::default()
                .member_id(id)
                .member_epoch(member.epoch)
                .client_id(&member.client.id)
                .client_host(&member.client.host)
                .subscribed_topic_names(Vec::from_iter(member.topics.iter().cloned()))
                .assignment(named(member.assigned.iter(), topics))
        });
        DescribedShareGroup::default()
            .group_state(self.listing().group_state)
            .group_epoch(self.epoch)
            .assignment_epoch(self.epoch)
            .assignor_name("simple")
            .members(Vec::from_iter(members))
    }
}

impl Member {
    fn new(client: Client, session_ends_at: Instant) -> Self {
        Self {
            epoch: JOINING,
            previous_epoch: JOINING,
            client,
            topics: BTreeSet::new(),
            assigned: BTreeSet::new(),
            session_ends_at,
        }
    }
}

fn size_of_names(names: &BTreeSet<String>) -> usize {
    names.iter().map(|name| OVERHEAD + name.len()).sum()
}
