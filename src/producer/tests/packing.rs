use super::*;
use crate::Pollable;
use crate::common::NodeId;
use crate::producer::sender::PACKED_PER_POLL;
use crate::record::Compression;

fn connected(config: ProducerConfig, test: impl Fn(&mut Rig<'_>)) {
    warm(config.compression(Compression::Lz4).idempotence(false), |rig| {
        (0..3).for_each(|partition| rig.send("spread", partition, 0));
        rig.store_all();
        test(rig);
    });
}

fn batches_sent_by_a_poll(rig: &mut Rig<'_>) -> u64 {
    let before = rig.producer.metrics().batches_sent;
    rig.producer.poll(Some(Duration::ZERO)).unwrap();
    rig.producer.metrics().batches_sent - before
}

#[test]
fn a_request_is_compressed_over_several_polls_and_counts_its_compressed_size() {
    connected(eager().max_request_size(2 * PACKED_PER_POLL), |rig| {
        for partition in 0..3 {
            rig.send_sized("three", partition, partition as u64, PACKED_PER_POLL).unwrap();
        }
        for _ in 0..2 {
            assert_eq!(batches_sent_by_a_poll(rig), 0);
            assert!(rig.producer.next_deadline().unwrap() <= rig.world.sim.now());
        }
        assert_eq!(batches_sent_by_a_poll(rig), 3);
        assert_eq!(rig.request().numbers(), [0, 1, 2]);
    });
}

#[test]
fn a_busy_broker_does_not_take_every_turn_to_compress() {
    connected(eager().batch_size(PACKED_PER_POLL), |rig| {
        for (partition, number) in [(0, 1), (0, 2), (0, 3), (0, 4), (1, 5), (2, 6)] {
            rig.send_sized("spread", partition, number, PACKED_PER_POLL).unwrap();
        }
        assert_eq!([(); 3].map(|()| batches_sent_by_a_poll(rig)), [1; 3]);
        let client = rig.producer.network_client();
        let in_flight =
            |id| client.in_flight_request_count_to(client.metadata().cluster().node(NodeId(id)).unwrap());
        assert_eq!([0, 1, 2].map(in_flight), [1; 3]);
        assert_eq!(rig.store_all().len(), 6);
    });
}
