use std::collections::BTreeSet;

use bytes::Bytes;

use super::*;
use crate::client::Cluster;

fn counts(topics: &[(&str, i32)]) -> BTreeMap<String, i32> {
    topics.iter().map(|&(name, count)| (name.to_owned(), count)).collect()
}

fn shown(assignor: &dyn Assignor, members: &[GroupMember], topics: &[(&str, i32)]) -> Vec<String> {
    assignor
        .assign(members, &counts(topics), &Cluster::default())
        .iter()
        .map(|given| format!("{:?}", given.partitions))
        .collect()
}

fn bytes(parts: &[&[u8]]) -> Bytes {
    parts.concat().into()
}

/// The array of topic `t` with partition 2.
const T_2: &[u8] = b"\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\x02";

/// GRP-4, GRP-5
#[test]
fn subscriptions_and_assignments_are_written_as_version_3_and_read_in_any() {
    let owned = vec![TopicNamePartitions::default().topic("t").partitions(vec![2])];
    let old = ConsumerProtocolSubscription::default().topics(vec!["t".to_owned()]);
    let full = old.clone().owned_partitions(owned.clone()).generation_id(7).rack_id("a");
    let (start, rest): (&[u8], &[u8]) = (b"\0\0\0\x01\0\x01t\xff\xff\xff\xff", b"\0\0\0\x07\0\x01a");
    assert_eq!(full.to_bytes().unwrap(), bytes(&[b"\0\x03", start, T_2, rest]));
    assert_eq!(ConsumerProtocolSubscription::from_bytes(&bytes(&[b"\0\0", start])), Ok(old));
    assert_eq!(
        ConsumerProtocolSubscription::from_bytes(&bytes(&[b"\0\x09", start, T_2, rest, b"more"])),
        Ok(full)
    );
    assert!(ConsumerProtocolSubscription::from_bytes(&bytes(&[b"\xff\xff", start])).is_err());

    let assignment = ConsumerProtocolAssignment::default().assigned_partitions(owned);
    assert_eq!(assignment.to_bytes().unwrap(), bytes(&[b"\0\x03", T_2, b"\xff\xff\xff\xff"]));
    assert!(ConsumerProtocolAssignment::from_bytes(&bytes(&[b"\0"])).is_err());
}

#[test]
fn grp_6_the_sticky_assignors_carry_their_past_as_java_does() {
    let last = LastAssignment { assignment: vec![t(2)].into(), generation: Some(7) };
    assert_eq!(
        (Sticky.user_data(&last), Sticky.user_data(&LastAssignment::default())),
        (Some(bytes(&[T_2, b"\0\0\0\x07"])), None)
    );
    assert_eq!(CooperativeSticky.user_data(&last), Some(bytes(&[b"\0\0\0\x07"])));
    assert_eq!(
        [Range.name(), RoundRobin.name(), Sticky.name(), CooperativeSticky.name()],
        ["range", "roundrobin", "sticky", "cooperative-sticky"]
    );

    let members = [b"?", T_2, b""]
        .map(|data| GroupMember { user_data: Some(bytes(&[data])), ..GroupMember::new("m", ["t"]) });
    assert_eq!(shown(&Sticky, &members, &[("t", 3)]), ["[t-0]", "[t-2]", "[t-1]"]);
}

#[test]
fn grp_7_range_and_round_robin_put_static_members_first() {
    let fixed = GroupMember { instance_id: Some("one".into()), ..GroupMember::new("z", ["t", "u"]) };
    let members = [GroupMember::new("b", ["t"]), fixed, GroupMember::new("a", ["u", "t"])];
    let topics = [("t", 5), ("u", 3), ("unwanted", 2)];
    assert_eq!(shown(&Range, &members, &topics), ["[t-4]", "[t-0, t-1, u-0, u-1]", "[t-2, t-3, u-2]"]);
    assert_eq!(shown(&RoundRobin, &members, &topics), ["[t-2]", "[t-0, t-3, u-0, u-2]", "[t-1, t-4, u-1]"]);
}

#[test]
fn grp_7_of_two_claims_the_higher_generation_wins_and_neither_on_a_tie() {
    let claim = |generation| GroupMember {
        owned: vec![t(1)],
        generation: Some(generation),
        ..GroupMember::new("m", ["t"])
    };
    assert_eq!(shown(&CooperativeSticky, &[claim(4), claim(3)], &[("t", 2)]), ["[t-1]", "[t-0]"]);
    assert_eq!(shown(&CooperativeSticky, &[claim(3), claim(4)], &[("t", 2)]), ["[t-0]", "[t-1]"]);
    let members = [claim(4), claim(4)];
    let claims = Vec::from_iter(members.iter().map(|member| (&member.owned[..], member.generation)));
    let owners = pollster::block_on(crate::consumer::assignors::Owners::of(claims, &mut Default::default()));
    assert!(owners.owner(&t(1)).is_none() && !owners.is_free_for(&t(1), 0));
}

#[test]
fn a_sticky_assignment_is_whole_balanced_and_stable_and_moves_no_more_than_it_must() {
    for seed in 0..300 {
        let (mut rng, is_uniform) = (fastrand::Rng::with_seed(seed), seed % 2 == 0);
        let topics = BTreeMap::from_iter((0..rng.u8(1..6)).map(|name| (name.to_string(), rng.i32(1..20))));
        let mut members = Vec::<GroupMember>::new();
        for _ in 0..5 {
            members.retain(|_| rng.u8(..4) > 0);
            for _ in 0..rng.u8(1..4) {
                members.push(GroupMember::new("m", topics.keys().filter(|_| is_uniform || rng.bool())));
            }
            let given = CooperativeSticky.assign(&members, &topics, &Cluster::default());
            let wanted = topics.iter().filter(|(name, _)| members.iter().any(|member| member.wants(name)));
            let total = wanted.map(|(_, &count)| count as usize).sum::<usize>();
            let all = Vec::from_iter(given.iter().flat_map(|own| &own.partitions));
            assert!(all.len() == total && BTreeSet::from_iter(all).len() == total, "seed {seed}");

            for (member, own) in members.iter().zip(&given) {
                assert!(own.partitions.iter().all(|partition| member.wants(partition.topic())));
                let heavier = given.iter().filter(|other| other.partitions.len() > own.partitions.len() + 1);
                assert!(
                    !heavier
                        .flat_map(|other| &other.partitions)
                        .any(|partition| member.wants(partition.topic())),
                    "seed {seed}"
                );
                let kept = member.owned.iter().filter(|partition| own.partitions.contains(partition)).count();
                assert!(!is_uniform || kept == member.owned.len().min(own.partitions.len()), "seed {seed}");
            }
            members.iter_mut().zip(given).for_each(|(member, own)| member.owned = own.partitions);
            let again = CooperativeSticky.assign(&members, &topics, &Cluster::default());
            assert!(
                members.iter().zip(again).all(|(member, own)| BTreeSet::from_iter(&member.owned)
                    == BTreeSet::from_iter(&own.partitions))
            );
        }
    }
}
