use super::*;
use crate::client::tests::brokers::WrongPassword;
use crate::client::{Cluster, PartitionMetadata};

/// Where each record goes, in a topic of 12 partitions of which those in `leaderless` have no leader.
fn placements(rig: &mut Rig<'_>, leaderless: &[i32], keys: &[Option<&str>], size: usize) -> Vec<i32> {
    let partitions =
        (0..12).map(|index| partition(index, if leaderless.contains(&index) { -1 } else { 0 }, 0));
    rig.world.brokers().metadata.topics.push(topic("twelve", 9, partitions.collect()));
    rig.producer.partitions_for_and_wait("twelve", HOUR).unwrap();
    for (key, tag) in keys.iter().zip(0..) {
        rig.producer
            .send(Record::new("twelve").nullable_key(key.map(str::as_bytes)).value(&value(0, size)).tag(tag))
            .unwrap();
    }
    rig.producer.close_and_wait(Duration::ZERO).unwrap_err();
    let mut placed = vec![-1; keys.len()];
    for event in rig.events() {
        let Event::Failed(batch) = event else { continue };
        batch
            .records()
            .for_each(|failed| placed[failed.record.tag as usize] = failed.record.partition.unwrap());
    }
    placed
}

/// PRO-2, PRO-3, PRO-4
#[test]
fn a_key_is_hashed_over_all_partitions_even_if_it_is_empty() {
    for partitioning in [Partitioning::Murmur2, Partitioning::Murmur2Rotating] {
        cold(config().partitioning(partitioning), |rig| {
            assert_eq!(
                placements(rig, &[0, 4], &[Some("kafka"), Some("foobar"), Some("")], 8),
                [4, 6, 275_646_681 % 12]
            );
        });
    }
}

#[test]
fn librdkafkas_murmur2_takes_a_null_key_for_an_empty_one() {
    cold(config().partitioning(Partitioning::Murmur2Consistent), |rig| {
        let empty = 275_646_681 % 12;
        assert_eq!(placements(rig, &[0], &[Some("kafka"), Some(""), None], 8), [4, empty, empty]);
    });
}

#[test]
fn crc32_puts_null_and_empty_keys_first_or_makes_them_sticky() {
    let keys = [Some("123456789"), Some(""), None];
    let hashed = (0xcbf4_3926_u32 % 12) as i32;
    cold(config().partitioning(Partitioning::Crc32), |rig| {
        assert_eq!(placements(rig, &[0], &keys, 8), [hashed, 0, 0])
    });
    cold(config().partitioning(Partitioning::Crc32Sticky), |rig| {
        let placed = placements(rig, &[0], &keys, 8);
        assert!(placed[0] == hashed && placed[1] == placed[2] && placed[1] != 0, "{placed:?}");
    });
}

#[test]
fn rotation_takes_turns_over_partitions_with_a_leader() {
    for (partitioning, key) in [(Partitioning::RoundRobin, Some("k")), (Partitioning::Murmur2Rotating, None)]
    {
        cold(config().partitioning(partitioning), |rig| {
            let mut placed = placements(rig, &[3, 4], &[key; 20], 8);
            assert_eq!(placed[..10], placed[10..]);
            placed[..10].sort_unstable();
            assert_eq!(placed[..10], [0, 1, 2, 5, 6, 7, 8, 9, 10, 11]);
        });
    }
}

#[test]
fn pro_5_null_keys_stick_for_a_batch_and_then_move_to_a_partition_with_a_leader() {
    for (partitioning, key) in [(Partitioning::Murmur2, None), (Partitioning::Sticky, Some(""))] {
        cold(config().batch_size(1200).partitioning(partitioning), |rig| {
            let placed = placements(rig, &[0, 1, 2, 3, 4, 5], &[key; 600], 100);
            assert!(
                placed.chunks(10).all(|batch| batch.iter().all(|&partition| partition == batch[0])),
                "{placed:?}"
            );
            assert!(std::collections::BTreeSet::from_iter(placed).into_iter().eq(6..12));
        });
    }
    cold(config(), |rig| assert!(placements(rig, &Vec::from_iter(0..12), &[None], 8)[0] >= 0));
}

#[test]
fn pro_5_small_batches_add_up_to_the_switch_and_a_trickle_moves_on_sooner() {
    for (batch_size, size, least_run) in [(2000, 100, 11), (1 << 20, 2000, 8)] {
        warm(eager().batch_size(batch_size), |rig| {
            let placed = Vec::from_iter((0..120).map(|_| {
                rig.producer.send(Record::new("three").value(&value(0, size))).unwrap();
                rig.pass(20 * MS);
                rig.store_all()[0].partition
            }));
            let runs = Vec::from_iter(placed.chunk_by(|one, other| one == other).map(<[i32]>::len));
            assert!(runs.len() > 3 && runs[..runs.len() - 1].iter().all(|&run| run >= least_run), "{runs:?}");
        });
    }
}

#[test]
fn pro_6_a_broker_that_takes_nothing_gets_less_and_after_the_timeout_nothing() {
    let stalled_share = |config: ProducerConfig| {
        let share = std::cell::Cell::new(0);
        warm(config.batch_size(100), |rig| {
            rig.world.brokers().kill(1);
            rig.send("spread", 1, 0);
            rig.pass(SECOND);
            for _ in 0..300 {
                rig.producer.send(Record::new("spread").value(&value(0, 100))).unwrap();
                rig.requests().iter().for_each(|request| rig.answer(request, stored(0)));
            }
            share.set(rig.producer.pending_records() - 1);
        });
        share.get()
    };
    assert!((70..130).contains(&stalled_share(eager().adaptive_partitioning(false))));
    assert!((5..30).contains(&stalled_share(eager())));
    assert_eq!(stalled_share(eager().availability_timeout(500 * MS)), 0);
}

struct LastLedBy(i32);

impl Partitioner for LastLedBy {
    fn partition(
        &mut self,
        record: &Record<'_>,
        partitions: &[PartitionMetadata],
        cluster: &Cluster,
    ) -> Option<i32> {
        let is_wanted = |partition: &&PartitionMetadata| {
            cluster.leader(record.topic.name(), partition.index()).unwrap().id().0 == self.0
        };
        record.key.is_none().then(|| partitions.iter().rfind(is_wanted).map_or(99, PartitionMetadata::index))
    }
}

#[test]
fn pro_2_a_named_partition_wins_then_a_custom_partitioner_then_the_key() {
    // The first round waits for metadata, and the second does not.
    cold(config().metadata_timeout(SECOND), |rig| {
        rig.producer.set_partitioner(LastLedBy(2));
        for _ in 0..2 {
            rig.send("spread", 0, 0);
            rig.producer.send(Record::new("spread").value(&value(1, 8))).unwrap();
            rig.producer.send(Record::new("spread").key("kafka").value(&value(2, 8))).unwrap();
            rig.producer.send(Record::new("one").value(&value(3, 8))).unwrap();
            let placed =
                Vec::from_iter(rig.store_all().into_iter().map(|batch| (batch.partition, batch.numbers[0])));
            assert_eq!(std::collections::BTreeSet::from_iter(placed), [(0, 0), (1, 2), (2, 1)].into());
            assert_says(&rig.failure(), &["no partition 99"]);
        }
    });
}

#[test]
fn records_wait_for_metadata_in_order_and_a_missing_topic_leaves_room_for_others() {
    cold(config().buffer_memory(200_000), |rig| {
        let waiting = (0..).find(|&number| rig.send_sized("later", 0, number, 100).is_err()).unwrap();
        assert!((300..600).contains(&waiting), "{waiting}");
        rig.prove();
        rig.world.brokers().metadata.topics.push(topic("later", 9, vec![partition(0, 1, 0)]));
        assert!(rig.store_all().into_iter().flat_map(|batch| batch.numbers).eq(0..waiting));
        assert!(
            rig.world.brokers().last(ApiKey::METADATA).decode::<MetadataRequest>().allow_auto_topic_creation
        );
    });
}

#[test]
fn pro_2_a_missing_topic_or_partition_times_out_alone_and_then_the_producer_sleeps() {
    warm(config().metadata_timeout(10 * SECOND), |rig| {
        rig.send("missing", 0, 1);
        rig.pass(SECOND);
        rig.send("one", 1, 2);
        rig.prove();
        rig.pass(9 * SECOND);
        assert_says(
            &rig.failure(),
            &["topic missing", "not written", "10s", "metadata_timeout", "UNKNOWN_TOPIC", "create the topic"],
        );
        rig.pass(SECOND);
        assert_says(&rig.failure(), &["1 partitions, so there is no partition 1"]);
        rig.pass(5 * SECOND);
        assert_eq!(rig.pass(200 * SECOND), 1);
    });
}

#[test]
fn pro_2_a_partition_that_is_added_in_time_gets_its_records() {
    warm(config(), |rig| {
        (0..2).for_each(|number| rig.send("one", 1, number));
        rig.pass(5 * SECOND);
        rig.world.brokers().metadata.topics[0].partitions.push(partition(1, 1, 0));
        assert_eq!(rig.request().numbers(), [0, 1]);
    });
}

/// META-10
#[test]
fn a_forbidden_topic_fails_its_records_at_once_and_works_when_it_is_allowed() {
    cold(config(), |rig| {
        rig.world.brokers().metadata.topics[1].error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
        for number in 0..2 {
            rig.send("three", 0, number);
            rig.pass(2 * SECOND);
            assert_says(&rig.failure(), &["not written", "TOPIC_AUTHORIZATION_FAILED", "ACL"]);
        }
        assert_says(
            &rig.producer.partitions_for_and_wait("three", HOUR).unwrap_err(),
            &["TOPIC_AUTHORIZATION_FAILED"],
        );
        rig.prove();
        rig.world.brokers().metadata.topics[1].error_code = ErrorCode::NONE;
        rig.send("three", 0, 2);
        assert_eq!(rig.request().numbers(), [2]);
    });
}

#[test]
fn a_failed_login_fails_the_records_that_wait_for_metadata_at_once() {
    cold(config().client(|client| client.channel_builder(WrongPassword)), |rig| {
        let started = rig.world.sim.now();
        assert_says(
            &rig.producer.send_and_wait(Record::new("one"), HOUR).unwrap_err(),
            &["not written", "wrong password"],
        );
        assert!(rig.world.sim.now() - started < SECOND);
    });
}

/// META-4
#[test]
fn an_idle_topic_is_forgotten_and_starts_again_under_a_new_epoch_or_id() {
    warm(eager(), |rig| {
        let kept = rig.producer.topic("three").unwrap();
        let [first] = rig.pipeline([0]);
        rig.answer(&first, stored(0));
        rig.events();
        rig.pass(700 * SECOND);
        assert_eq!(
            rig.world.brokers().last(ApiKey::METADATA).decode::<MetadataRequest>().topics,
            Some(vec![])
        );
        assert_eq!(rig.producer.accumulator.topics().iter().count(), 1);
        let [again] = rig.pipeline([1]);
        assert!(again.numbering().1 == 0 && again.batches[0].stamp != first.batches[0].stamp);
        rig.answer(&again, stored(1));
        rig.producer.send(Record::new(&kept).value(&value(2, 8))).unwrap();
        assert_eq!(rig.request().numbers(), [2]);
    });
}

#[test]
fn another_producers_handle_goes_by_its_name() {
    warm(eager(), |rig| {
        let foreign = Producer::on_host(rig.world.sim.host(), config()).unwrap().topic("spread").unwrap();
        rig.producer.send(Record::new(&foreign).partition(2).value(&[0; 8])).unwrap();
        assert_eq!(rig.request().seen.broker, 2);
    });
}

#[test]
fn unread_events_do_not_keep_waiting_records_from_being_placed() {
    cold(config().buffer_memory(200_000), |rig| {
        rig.world.brokers().metadata.topics.push(topic(
            "wide",
            9,
            Vec::from_iter((0..2000).map(|index| partition(index, 0, 0))),
        ));
        let mut send =
            |number: &u64| rig.producer.send(Record::new("wide").key(&number.to_be_bytes()).value(&[0; 8]));
        let accepted = (0..).find(|number| send(number).is_err()).unwrap();
        assert_eq!(rig.store_all().iter().map(|batch| batch.numbers.len() as u64).sum::<u64>(), accepted);
    });
}

struct PanicsAt(u64);

impl Partitioner for PanicsAt {
    fn partition(&mut self, record: &Record<'_>, _: &[PartitionMetadata], _: &Cluster) -> Option<i32> {
        assert_ne!(record.tag, self.0, "on purpose");
        None
    }
}

#[test]
fn a_partitioner_that_panics_in_a_poll_costs_only_its_own_record() {
    cold(config(), |rig| {
        rig.producer.set_partitioner(PanicsAt(1));
        (0..3).for_each(|number| {
            rig.producer.send(Record::new("one").value(&value(number, 8)).tag(number)).unwrap()
        });
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| rig.pass(MS))).is_err());
        assert_eq!(
            (rig.endings(), rig.request().numbers()),
            (vec![(1, End::Failed(NotWritten, None))], vec![0, 2])
        );
    });
}
