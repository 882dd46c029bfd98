//! A KIP-848 group as an operator sees it.

use super::ConsumerGroup;
use super::member::Member;
use crate::protocol::messages::TopicIdPartitions;
use crate::protocol::messages::{
    DescribedAssignment, DescribedConsumerGroup, DescribedConsumerMember, DescribedTopicPartitions,
    ListedGroup,
};
use crate::testkit::cluster::groups::PartitionId;
use crate::testkit::cluster::store::Topics;

/// Tells a member of this protocol from a classic one in the same group.
const CONSUMER_MEMBER: i8 = 1;

impl ConsumerGroup {
    pub(in crate::testkit::cluster::groups) fn listing(&self) -> ListedGroup {
        let has_arrived =
            |member: &Member| member.epoch == self.epoch && member.assigned.keys().eq(&member.target);
        let state = match () {
            () if self.members.is_empty() => "Empty",
            () if self.is_stale => "Assigning",
            () if self.members.values().all(has_arrived) => "Stable",
            () => "Reconciling",
        };
        ListedGroup::default().group_type("consumer").protocol_type("consumer").group_state(state)
    }

    pub(in crate::testkit::cluster::groups) fn describe(&self, topics: &Topics) -> DescribedConsumerGroup {
        let describe = |(id, member): (&String, &Member)| {
            let (names, pattern) = member.subscription.parts();
            DescribedConsumerMember::default()
                .member_id(&**id)
                .instance_id(member.instance_id.clone())
                .member_epoch(member.epoch)
                .client_id(&*member.client.id)
                .client_host(&*member.client.host)
                .subscribed_topic_names(names)
                .subscribed_topic_regex(pattern.map(str::to_owned))
                .assignment(named(member.assigned.keys(), topics))
                .target_assignment(named(member.target.iter(), topics))
                .member_type(CONSUMER_MEMBER)
        };
        DescribedConsumerGroup::default()
            .group_state(self.listing().group_state)
            .group_epoch(self.epoch)
            .assignment_epoch(self.epoch)
            .assignor_name("uniform")
            .members(Vec::from_iter(self.members.iter().map(describe)))
    }

    pub(in crate::testkit::cluster::groups) fn may_read(&self, topic: &str) -> bool {
        self.members.values().any(|member| member.subscription.includes(topic))
    }
}

pub(in crate::testkit::cluster::groups) fn named<'a>(
    partitions: impl Iterator<Item = &'a PartitionId>,
    topics: &Topics,
) -> DescribedAssignment {
    let known = by_topic_id(partitions).into_iter().filter_map(|topic| {
        let name = topics.name_of("", topic.topic_id).ok()?;
        Some(
            DescribedTopicPartitions::default()
                .topic_id(topic.topic_id)
                .topic_name(name)
                .partitions(topic.partitions),
        )
    });
    DescribedAssignment::default().topic_partitions(Vec::from_iter(known))
}

pub(in crate::testkit::cluster::groups) fn by_topic_id<'a>(
    partitions: impl Iterator<Item = &'a PartitionId>,
) -> Vec<TopicIdPartitions> {
    let partitions = Vec::from_iter(partitions.copied());
    let topics = partitions.chunk_by(|one, next| one.0 == next.0).map(|topic| {
        let indexes = Vec::from_iter(topic.iter().map(|&(_, index)| index));
        TopicIdPartitions::default().topic_id(topic[0].0).partitions(indexes)
    });
    topics.collect()
}
