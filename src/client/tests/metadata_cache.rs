//! What the cache makes of each answer.

use super::brokers::cluster;
use super::*;
use crate::common::Uuid;

struct Cache(Metadata);

impl Cache {
    fn with(answer: MetadataResponseTopic) -> Self {
        let mut cache = Self(Metadata::new(&config(), vec![], Instant::now(), fastrand::Rng::with_seed(1)));
        cache.0.add_topic("t");
        cache.answer(13, answer);
        cache
    }

    /// Says whether the answer made it ask again.
    fn answer(&mut self, version: i16, answer: MetadataResponseTopic) -> bool {
        self.answer_from(0, version, answer)
    }

    fn answer_from(&mut self, broker: i32, version: i16, answer: MetadataResponseTopic) -> bool {
        self.0.begin_update();
        assert!(self.0.on_response(&cluster().topics(vec![answer]), version, NodeId(broker)));
        self.0.is_update_pending()
    }

    /// Each partition's leader and epoch, with -1 for none.
    fn leaders(&self) -> Vec<(i32, i32)> {
        let partitions = self.0.cluster().topic("t").unwrap().partitions().iter();
        partitions.map(|p| (p.leader().map_or(-1, |id| id.0), p.leader_epoch().unwrap_or(-1))).collect()
    }
}

fn t(id: u8, leaders: &[(i32, i32)]) -> MetadataResponseTopic {
    topic(
        "t",
        id,
        leaders.iter().zip(0..).map(|(&(leader, epoch), index)| partition(index, leader, epoch)).collect(),
    )
}

#[test]
fn meta_6_a_lower_epoch_is_believed_only_when_most_brokers_repeat_it() {
    let mut cache = Cache::with(t(1, &[(0, 5), (0, 5)]));
    for broker in [0, -1].repeat(200) {
        assert!(cache.answer_from(broker, 13, t(1, &[(1, 4), (1, 5)])));
        assert_eq!(cache.leaders(), [(0, 5), (1, 5)]);
    }
    // One answer that agrees with the cache starts the count again.
    cache.answer_from(2, 13, t(1, &[(0, 5), (1, 5)]));
    assert!([0, 1, 0, 1, 0].into_iter().all(|broker| cache.answer_from(broker, 13, t(1, &[(1, 4), (1, 5)]))));
    assert_eq!(cache.leaders(), [(0, 5), (1, 5)]);
    assert!(!cache.answer(13, t(1, &[(1, 4), (2, 6)])));
    assert_eq!(cache.leaders(), [(1, 4), (2, 6)]);
}

#[test]
fn meta_8_a_lagging_broker_does_not_bring_a_deleted_topic_back() {
    let mut cache = Cache::with(t(1, &[(0, 5)]));
    (0..2).for_each(|broker| _ = cache.answer_from(broker, 13, t(2, &[(1, 0)])));
    assert!((0..20).all(|_| cache.answer_from(2, 13, t(1, &[(0, 5)]))));
    assert_eq!((cache.leaders(), cache.0.cluster().topic("t").unwrap().id()), (vec![(1, 0)], Uuid([2; 16])));
}

#[test]
fn meta_6_a_lagging_broker_that_lacks_the_topic_does_not_erase_its_epochs() {
    let mut cache = Cache::with(t(1, &[(0, 5)]));
    assert!(cache.answer(13, t(0, &[]).error_code(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)));
    assert!(cache.leaders().is_empty() && cache.0.cluster().leader("t", 0).is_none());
    cache.answer(13, t(1, &[(1, 4)]));
    assert_eq!(cache.leaders(), [(0, 5)]);
}

#[test]
fn meta_7_epochs_count_from_v9_and_outlast_a_leaderless_spell() {
    let mut cache = Cache::with(t(1, &[(0, 5)]));
    cache.answer(9, t(1, &[(-1, -1)]));
    assert_eq!(cache.leaders(), [(-1, 5)]);
    cache.answer(8, t(1, &[(2, 3)]));
    assert_eq!(cache.leaders(), [(2, -1)]);
}

#[test]
fn meta_8_a_new_id_is_a_new_topic_once_a_second_broker_gives_it() {
    let mut cache = Cache::with(t(1, &[(0, 5), (0, 5)]));
    for _ in 0..20 {
        assert!(cache.answer_from(0, 13, t(2, &[(1, 0)])));
        assert_eq!(cache.leaders(), [(0, 5), (0, 5)]);
        cache.answer_from(1, 13, t(1, &[(0, 5), (0, 5)]));
    }
    assert!(cache.answer_from(0, 13, t(2, &[(1, 0)])) && !cache.answer_from(1, 13, t(2, &[(1, 0)])));
    assert_eq!(cache.leaders(), [(1, 0)]);
    let by_id = |id| cache.0.cluster().topic_by_id(Uuid([id; 16])).map(TopicMetadata::name);
    assert_eq!((by_id(1), by_id(2)), (None, Some("t")));
}

#[test]
fn meta_11_a_hint_needs_a_higher_epoch_a_cached_partition_and_an_address() {
    let mut cache = Cache::with(t(1, &[(0, 5)]));
    let endpoint = NodeEndpoint::default().node_id(NodeId(9)).host("new").port(1);
    let mut hint = |partition, leader, epoch, endpoints: &[NodeEndpoint]| {
        let leader = LeaderIdAndEpoch::default().leader_id(NodeId(leader)).leader_epoch(epoch);
        cache.0.apply_leader_hint("t", partition, &leader, endpoints)
    };
    assert_eq!([hint(0, 1, 5, &[]), hint(1, 1, 6, &[]), hint(0, 9, 6, &[]), hint(0, -1, 6, &[])], [false; 4]);
    assert_eq!([hint(0, 1, 6, &[]), hint(0, 9, 7, &[endpoint])], [true; 2]);
    assert_eq!(
        (cache.0.cluster().leader("t", 0).unwrap().host(), cache.0.cluster().nodes().len()),
        ("new", 4)
    );
    assert!(cache.leaders() == [(9, 7)] && cache.0.is_update_pending());
}

#[test]
fn meta_13_a_topic_does_not_shrink_under_one_id() {
    let mut cache = Cache::with(t(1, &[(0, 1), (1, 1)]));
    assert!((0..300).all(|_| cache.answer(13, t(1, &[(2, 2)]))));
    assert_eq!(cache.leaders(), [(2, 2), (1, 1)]);

    // With no id to tell by, it may have been created again.
    let mut cache = Cache::with(t(0, &[(0, 1), (1, 1)]));
    assert_eq!((0..9).take_while(|_| cache.answer(9, t(0, &[(2, 2)]))).count(), 5);
    assert_eq!(cache.leaders(), [(2, 2)]);
}

#[test]
fn wild_numbers_in_an_answer_are_left_out() {
    let mut cache = Cache::with(t(1, &[]));
    assert!(
        cache.answer(
            13,
            topic("t", 1, vec![partition(i32::MAX, 0, 1), partition(1, 2, 1), partition(-5, 0, 1)])
        )
    );
    assert_eq!(cache.leaders(), [(-1, -1), (2, 1), (-1, -1)]);

    let mut response = cluster();
    (response.brokers[0].port, response.brokers[1].node_id) = (70_000, NodeId(-1));
    assert!(cache.0.apply(&response, 13));
    assert_eq!(Vec::from_iter(cache.0.cluster().nodes().iter().map(Node::id)), [NodeId(2)]);
}

#[test]
fn another_clusters_epochs_are_not_compared_with_ours() {
    let mut cache = Cache::with(t(0, &[(0, 5)]));
    cache.0.apply(&cluster().cluster_id("second").topics(vec![t(0, &[(1, 0)])]), 9);
    assert_eq!((cache.leaders(), cache.0.cluster().id()), (vec![(1, 0)], Some("second")));
}
