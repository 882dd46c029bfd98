//! The message codecs, for each partition, beside a bare copy and CRC of the same frame.

mod support;

use std::hint::black_box;

use bytes::Bytes;
use criterion::{Criterion, criterion_group, criterion_main};
use kloop::common::{NodeId, Uuid};
use kloop::protocol::messages::*;
use kloop::protocol::{Message, Writer};
use support::compare;

const PARTITIONS: i32 = 100;

fn both_directions<M: Message>(criterion: &mut Criterion, name: &str, message: &M) {
    let version = M::VERSIONS.max;
    let (frame, mut copy) = (message.to_bytes(version).unwrap(), Vec::new());
    let mut floor = || {
        black_box(&frame[..]).clone_into(&mut copy);
        black_box(crc_fast::crc32_iscsi(&copy));
    };
    let encode = || {
        let mut out = Writer::new();
        black_box(message).encode(version, &mut out).unwrap();
        black_box(out.into_parts());
    };
    let decode = || drop(black_box(M::decode(black_box(&frame), version).unwrap()));
    compare(criterion, &format!("{name}/encode"), PARTITIONS as usize, encode, &mut floor);
    compare(criterion, &format!("{name}/decode"), PARTITIONS as usize, decode, &mut floor);
}

fn each_partition<T>(make: impl Fn(i32) -> T) -> Vec<T> {
    (0..PARTITIONS).map(make).collect()
}

fn messages(criterion: &mut Criterion) {
    let (id, batch) = (Uuid([1; 16]), Bytes::from(vec![7; 4096]));

    let partitions = each_partition(|index| ProducePartition::default().index(index).records(batch.clone()));
    let topics = vec![ProduceTopic::default().topic_id(id).partition_data(partitions)];
    both_directions(criterion, "produce_request", &ProduceRequest::default().topic_data(topics));

    let partitions = each_partition(|index| {
        FetchPartitionResponse::default().partition_index(index).records(batch.clone())
    });
    let topics = vec![FetchTopicResponse::default().topic_id(id).partitions(partitions)];
    both_directions(criterion, "fetch_response", &FetchResponse::default().responses(topics));

    let replicas = vec![NodeId(0), NodeId(1), NodeId(2)];
    let partition = MetadataResponsePartition::default().replica_nodes(replicas.clone()).isr_nodes(replicas);
    let partitions = each_partition(|index| partition.clone().partition_index(index));
    let topics = vec![MetadataResponseTopic::default().name("orders").topic_id(id).partitions(partitions)];
    both_directions(criterion, "metadata_response", &MetadataResponse::default().topics(topics));
}

criterion_group!(benches, messages);
criterion_main!(benches);
