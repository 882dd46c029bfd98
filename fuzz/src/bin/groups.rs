//! What members send each other. Whatever they claim, no partition is given twice.
#![no_main]

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kloop::client::Cluster;
use kloop::consumer::{Assignor, CooperativeSticky, GroupMember, Range, RoundRobin, Sticky, TopicPartition};
use kloop::protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};

fn member(metadata: &[u8]) -> Option<GroupMember> {
    let bytes = Bytes::copy_from_slice(metadata);
    let _ = ConsumerProtocolAssignment::from_bytes(&bytes);
    let subscription = ConsumerProtocolSubscription::from_bytes(&bytes).ok()?;
    let mut member = GroupMember::new("member", subscription.topics);
    for topic in subscription.owned_partitions {
        member.owned.extend(topic.partitions.iter().map(|&index| TopicPartition::new(&*topic.topic, index)));
    }
    (member.generation, member.user_data) = (Some(subscription.generation_id), subscription.user_data);
    Some(member)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let members = Vec::from_iter(input.split(|&byte| byte == b'|').filter_map(member));
    let topics = BTreeMap::from([("a".to_owned(), 3), ("b".to_owned(), 5), ("c".to_owned(), 1)]);
    let wanted = topics.iter().filter(|(name, _)| members.iter().any(|member| member.wants(name)));
    let total = wanted.map(|(_, &count)| count as usize).sum::<usize>();
    for assignor in [&Range as &dyn Assignor, &RoundRobin, &Sticky, &CooperativeSticky] {
        let given = Vec::from_iter(assignor.assign(&members, &topics, &Cluster::default()).into_iter().flat_map(|own| own.partitions));
        assert_eq!((given.len(), BTreeSet::from_iter(&given).len()), (total, total));
    }
});
