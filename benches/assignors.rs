//! The assignors, for 10,000 partitions and 500 members. A group waits for its leader, so each has a second at most.

use std::collections::BTreeMap;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use kloop::client::Cluster;
use kloop::consumer::{Assignor, CooperativeSticky, GroupMember, LastAssignment, Range, RoundRobin, Sticky};

const PARTITIONS: usize = 10_000;
const MEMBERS: usize = 500;

/// Whether a member wants a topic, both by number.
type Wants = fn(usize, usize) -> bool;

const SHAPES: [(&str, usize, Wants); 4] = [
    ("one_topic", 1, |_, _| true),
    ("alike", 1000, |_, _| true),
    ("scattered", 1000, |member, topic| fastrand::Rng::with_seed((member * 1000 + topic) as u64).bool()),
    ("nested", 500, |member, topic| topic <= member),
];

fn assignors(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("assign");
    group.sample_size(10).warm_up_time(Duration::from_millis(100)).measurement_time(Duration::from_secs(1));
    for assignor in [&Range as &dyn Assignor, &RoundRobin, &Sticky, &CooperativeSticky] {
        for (shape, count, wants) in SHAPES {
            let name = |topic: usize| format!("topic-{topic}");
            let topics =
                BTreeMap::from_iter((0..count).map(|topic| (name(topic), (PARTITIONS / count) as i32)));
            let mut members = Vec::from_iter((0..MEMBERS).map(|member| {
                GroupMember::new(
                    format!("member-{member}"),
                    (0..count).filter(|&topic| wants(member, topic)).map(name),
                )
            }));
            let id = |start: &str| format!("{}/{shape}/{start}", assignor.name());
            group.bench_function(id("fresh"), |bencher| {
                bencher.iter(|| assignor.assign(&members, &topics, &Cluster::default()))
            });

            // Ten members have it all, and the rest join.
            let veterans = &mut members[MEMBERS - 10..];
            for (given, member) in
                assignor.assign(veterans, &topics, &Cluster::default()).into_iter().zip(veterans)
            {
                let mut last = LastAssignment::default();
                (last.assignment, last.generation) = (given, Some(1));
                (member.user_data, member.generation) = (assignor.user_data(&last), last.generation);
                member.owned = last.assignment.partitions;
            }
            group.bench_function(id("grown"), |bencher| {
                bencher.iter(|| assignor.assign(&members, &topics, &Cluster::default()))
            });
        }
    }
}

criterion_group!(benches, assignors);
criterion_main!(benches);
