//! What the record layer, the server and the clients allocate, by count and by size.
#![cfg(all(feature = "gzip", feature = "snappy", feature = "lz4", feature = "zstd"))]

#[path = "support/counting.rs"]
mod counting;

use counting::{HELD, SEEN};
use kloop::record::{BatchReader, Batches, Compression, Compressor, Header, RecordBatchBuilder};

fn allocations(work: impl FnOnce()) -> (usize, usize) {
    SEEN.set((0, 0));
    work();
    SEEN.get()
}

fn build(buffer: &mut Vec<u8>, compressor: &mut Compressor, records: i64) {
    let mut builder = RecordBatchBuilder::with_buffer(std::mem::take(buffer), 1 << 20);
    for number in 0..records {
        let headers = [Header::new("trace", Some(b"id"))];
        builder.append_with_headers(number, Some(&number.to_be_bytes()), Some(&[7; 100]), &headers).unwrap();
    }
    *buffer = builder.finish(compressor, None).unwrap();
}

fn count_headers(reader: &mut BatchReader, bytes: &[u8]) -> usize {
    let batch = Batches::new(bytes).next().unwrap().unwrap();
    reader.records(&batch).unwrap().map(|record| record.unwrap().headers().count()).sum()
}

#[test]
fn with_warm_buffers_a_plain_batch_allocates_nothing_and_a_compressed_one_next_to_nothing() {
    use Compression::*;
    // The zstd codec builds its entropy tables afresh for each of the five blocks.
    for (codec, limit) in [(None, 0), (Snappy, 0), (Lz4, 0), (Gzip, 4), (Zstd, 5 * 24)] {
        let (mut batch, mut compressor, mut reader) =
            (Vec::new(), Compressor::new(codec).unwrap(), BatchReader::new());
        let mut round_trip = || {
            build(&mut batch, &mut compressor, 5000);
            assert_eq!(count_headers(&mut reader, &batch), 5000);
        };
        assert!(allocations(&mut round_trip).0 > 0);
        let (count, _) = allocations(round_trip);
        assert!(count <= limit, "{codec} made {count} allocations for 5,000 records");
    }
}

/// WIRE-8
#[test]
fn a_size_that_compressed_data_only_claims_is_not_allocated() {
    let zstd_with_128_mib_window = [0x28, 0xb5, 0x2f, 0xfd, 0x00, 17 << 3, 0x09, 0x00, 0x00, b'x'];
    let zstd_of_4_gib = [0x28, 0xb5, 0x2f, 0xfd, 0xa0, 0xff, 0xff, 0xff, 0xff, 0x09, 0x00, 0x00, b'x'];
    let snappy_of_60_mib = [0x80, 0x80, 0x80, 0x1e, 0x00, b'x'];
    for (codec, data) in [(4, &zstd_with_128_mib_window[..]), (4, &zstd_of_4_gib), (2, &snappy_of_60_mib)] {
        let mut bytes = Vec::new();
        build(&mut bytes, &mut Compressor::none(), 1);
        bytes.splice(61.., data.iter().copied());
        (bytes[11], bytes[22]) = (49 + data.len() as u8, codec);
        let (batch, mut reader) =
            (Batches::new(&bytes).next().unwrap().unwrap(), BatchReader::new().check_crcs(false));
        let (_, largest) = allocations(|| {
            assert!(reader.records(&batch).map_or(true, |mut all| all.any(|one| one.is_err())))
        });
        assert!(largest < 1 << 20, "{data:02x?} allocated {largest} bytes");
    }
}

#[cfg(unix)]
#[test]
fn a_thousand_claims_of_100_mb_cost_the_server_little_and_others_are_served() {
    use std::io::{Read, Write};
    use std::time::{Duration, Instant};

    use kloop::Pollable;
    use kloop::server::{Listener, Router, Server, ServerConfig};
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let (before, started, router) = (HELD.get(), Instant::now(), Router::new());
    let listener = Listener::bind("clients", ([127, 0, 0, 1], 0).into()).unwrap();
    let (address, mut server) = (listener.local_addr(), Server::new(&ServerConfig::new()).unwrap());
    server.add_listener(listener).unwrap();
    let mut connect_and_send = |bytes: &[u8], expected: (usize, u64)| {
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        stream.write_all(bytes).unwrap();
        while (server.metrics().connections, server.metrics().requests) != expected
            || server.next_deadline().is_some_and(|deadline| deadline <= Instant::now())
        {
            server.poll(Some(Duration::from_secs(60))).unwrap();
            server.serve(|request, responder| router.dispatch(&mut (), request, responder));
            assert!(started.elapsed() < Duration::from_secs(60), "it hangs");
        }
        stream
    };
    let _liars =
        Vec::from_iter((1..=1000).map(|count| connect_and_send(&[0x05, 0xf5, 0xe1, 0x00, 1], (count, 0))));
    let mut answer = [0; 8];
    connect_and_send(&[0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 7, 0xff, 0xff], (1001, 1))
        .read_exact(&mut answer)
        .unwrap();
    assert_eq!(answer[7], 7);
    // Under 2 KiB for each connection, and the smallest buffer for its one byte.
    assert!(HELD.get() - before < 1000 * (2048 + 1024), "it holds {} bytes", HELD.get() - before);
}

#[cfg(feature = "testkit")]
mod producer {
    use std::time::{Duration, Instant};

    use kloop::Pollable;
    use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset, TopicPartition};
    use kloop::producer::{Event, Producer, ProducerConfig, Record, SendError, Topic};
    use kloop::protocol::ApiKey;
    use kloop::testkit::{ClusterConfig, Effect, EmbeddedCluster, Fault};

    use super::counting::PEAK;
    use super::*;

    const BUDGET: usize = 16 << 20;
    const PATIENCE: Duration = Duration::from_secs(60);

    fn send_all(producer: &mut Producer, topic: &Topic, records: u64) {
        let (mut sent, mut delivered) = (0, 0);
        while delivered < records {
            while sent < records {
                match producer.send(Record::new(topic).key(&sent.to_be_bytes()).value(&[7; 100]).tag(sent)) {
                    Err(SendError::Full) => break,
                    other => other.unwrap(),
                }
                sent += 1;
            }
            producer.poll(Some(PATIENCE)).unwrap();
            while let Some(event) = producer.next_event() {
                let Event::Delivered(batch) = event else { panic!("{event:?}") };
                delivered += batch.records().count() as u64;
            }
        }
    }

    /// Gives the allocations for 200,000 records once the budget has been full, and the peak since the start.
    fn measure(partitions: i32) -> (usize, usize) {
        let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
        cluster.create_topic("t", partitions).unwrap();
        let (config, _cluster) = (ProducerConfig::new(cluster.bootstrap_servers()), cluster.spawn().unwrap());
        let before = HELD.get();
        PEAK.set(before);
        let mut producer = Producer::new(config.buffer_memory(BUDGET)).unwrap();
        let topic = producer.topic("t").unwrap();
        send_all(&mut producer, &topic, 200_000);
        let (count, _) = allocations(|| send_all(&mut producer, &topic, 200_000));
        assert!(producer.metrics().buffer_exhausted > 0);
        (count, (PEAK.get() - before) as usize)
    }

    #[test]
    fn it_allocates_for_batches_and_not_for_records_and_keeps_within_8_mib_of_its_budget() {
        let (count, peak) = measure(6);
        println!("6 partitions: {count} allocations, and a peak of {peak}");
        assert!(count < 2000 && (BUDGET / 2..BUDGET + (8 << 20)).contains(&peak));
    }

    #[test]
    fn it_keeps_within_8_mib_of_its_budget_with_5000_partitions() {
        let (count, peak) = measure(5000);
        println!("5,000 partitions: {count} allocations, and a peak of {peak}");
        assert!((BUDGET / 2..BUDGET + (8 << 20)).contains(&peak));
    }

    #[test]
    fn a_loop_that_polls_while_it_is_saturated_leaves_most_of_the_default_budget_unused() {
        let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
        cluster.create_topic("t", 6).unwrap();
        let config = ProducerConfig::new(cluster.bootstrap_servers());
        let _cluster = cluster.spawn().unwrap();
        let before = HELD.get();
        PEAK.set(before);
        let mut producer = Producer::new(config).unwrap();
        producer.partitions_for_and_wait("t", PATIENCE).unwrap();
        for number in 0..50_000_u64 {
            let key = number.to_be_bytes();
            let record = Record::new("t").key(&key).value(&[7; 1000]);
            while producer.is_saturated() {
                producer.poll(Some(PATIENCE)).unwrap();
                while producer.next_event().is_some() {}
            }
            producer.send(record).unwrap();
        }
        producer.close_and_wait(PATIENCE).unwrap();
        assert_eq!(producer.metrics().records_delivered, 50_000);
        assert!(PEAK.get() - before < 12 << 20, "a peak of {}", PEAK.get() - before);
    }

    #[test]
    fn it_is_saturated_before_it_has_a_producer_id() {
        let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
        cluster.create_topic("t", 1).unwrap();
        cluster.inject(Fault::new(ApiKey::INIT_PRODUCER_ID, Effect::DropResponse).times(usize::MAX));
        let config = ProducerConfig::new(cluster.bootstrap_servers());
        let _cluster = cluster.spawn().unwrap();
        let mut producer = Producer::new(config).unwrap();
        producer.partitions_for_and_wait("t", PATIENCE).unwrap();
        while !producer.is_saturated() {
            producer.send(Record::new("t").value(&[7; 1000])).unwrap();
        }
        assert!(producer.buffer_used() < 8 << 20);
    }

    #[test]
    fn it_is_not_saturated_by_batches_that_only_linger() {
        let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
        cluster.create_topic("t", 100).unwrap();
        let config = ProducerConfig::new(cluster.bootstrap_servers()).linger(PATIENCE);
        let _cluster = cluster.spawn().unwrap();
        let mut producer = Producer::new(config).unwrap();
        producer.send_and_wait(Record::new("t"), PATIENCE).unwrap();
        for partition in 0..100 {
            producer.send(Record::new("t").partition(partition).value(&[7; 100_000])).unwrap();
        }
        assert!(producer.buffer_used() > 10_000_000 && !producer.is_saturated());
        _ = producer.flush();
        assert!(producer.is_saturated());
    }

    #[cfg(all(unix, feature = "tokio"))]
    #[test]
    fn a_handle_allocates_for_calls_and_not_for_records() {
        let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
        cluster.create_topic("t", 6).unwrap();
        let config = ProducerConfig::new(cluster.bootstrap_servers()).linger(Duration::ZERO);
        let _cluster = cluster.spawn().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let driver = kloop::runtime::Driver::tokio(runtime.handle().clone());
        let producer = driver.producer(Producer::new(config).unwrap()).unwrap();
        let records = vec![Record::new("t").value(&[7; 100]); 2000];
        let send_ten_runs = || {
            for _ in 0..10 {
                let receipts = runtime.block_on(async { producer.send_all(&records).await.unwrap().await });
                assert_eq!(receipts.unwrap().len(), 2000);
            }
        };
        send_ten_runs();
        let (count, _) = allocations(send_ten_runs);
        assert!(count < 1000, "{count} allocations for 20,000 records");
    }

    #[test]
    fn it_and_a_consumer_give_back_the_memory_of_a_burst() {
        const RECORDS: usize = 200_000;
        let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
        cluster.create_topic("t", 6).unwrap();
        let (servers, _cluster) = (cluster.bootstrap_servers(), cluster.spawn().unwrap());
        let (before, started) = (HELD.get(), Instant::now());
        let mut producer = Producer::new(ProducerConfig::new(&servers)).unwrap();
        let topic = producer.topic("t").unwrap();
        send_all(&mut producer, &topic, RECORDS as u64);
        let producers = HELD.get() - before;

        let mut consumer =
            Consumer::new(ConsumerConfig::new(&servers).offset_reset(OffsetReset::Earliest)).unwrap();
        consumer.assign((0..6).map(|index| TopicPartition::new("t", index))).unwrap();
        let (mut read, mut most) = (0, 0);
        while read < RECORDS || HELD.get() - before > 1 << 20 {
            consumer.poll(Some(Duration::from_millis(100))).unwrap();
            if read == RECORDS {
                producer.poll(Some(Duration::ZERO)).unwrap();
            }
            while let Some(consumer::Event::Records(records)) = consumer.next_event() {
                read += records.iter().count();
            }
            most = most.max(HELD.get() - before);
            assert!(started.elapsed() < PATIENCE, "{} bytes are still held", HELD.get() - before);
        }
        assert!(producers > 4 << 20 && most > producers + (4 << 20), "{producers} and {most} make no burst");
    }
}

#[cfg(feature = "testkit")]
mod consumer {
    use std::time::{Duration, Instant};

    use kloop::Pollable;
    use kloop::consumer::{Consumer, ConsumerConfig, Event, OffsetReset, TopicPartition};
    use kloop::producer::{Producer, ProducerConfig, Record};
    use kloop::testkit::{ClusterConfig, EmbeddedCluster};

    use super::counting::PEAK;
    use super::*;

    const BUDGET: usize = 16 << 20;
    const PATIENCE: Duration = Duration::from_secs(120);

    /// Each partition gets `batches` of `records` of `size` bytes. The reader takes one event for each poll.
    /// Gives its allocations, its peak, and the partition of each event.
    fn measure(
        partitions: i32,
        batches: usize,
        records: usize,
        size: usize,
        codec: Compression,
    ) -> (usize, usize, Vec<i32>) {
        let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
        cluster.create_topic("t", partitions).unwrap();
        let (servers, _cluster) = (cluster.bootstrap_servers(), cluster.spawn().unwrap());
        let config = ProducerConfig::new(&servers).compression(codec).linger(Duration::from_secs(10));
        let (mut producer, value) = (Producer::new(config).unwrap(), vec![7; size]);
        for partition in (0..partitions).flat_map(|partition| [partition].repeat(batches)) {
            (0..records)
                .for_each(|_| producer.send(Record::new("t").partition(partition).value(&value)).unwrap());
            producer.flush_and_wait(PATIENCE).unwrap();
            while producer.next_event().is_some() {}
        }

        let (mut order, mut left) = (Vec::with_capacity(100_000), partitions as usize * batches * records);
        let (before, started) = (HELD.get(), Instant::now());
        PEAK.set(before);
        let config = ConsumerConfig::new(&servers).offset_reset(OffsetReset::Earliest).buffer_memory(BUDGET);
        let mut consumer = Consumer::new(config).unwrap();
        consumer.assign((0..partitions).map(|index| TopicPartition::new("t", index))).unwrap();
        let (count, _) = allocations(|| {
            while left > 0 {
                let event = consumer.next_event();
                consumer.poll(Some(if event.is_some() { Duration::ZERO } else { PATIENCE })).unwrap();
                if let Some(Event::Records(records)) = event {
                    left -= records.iter().filter(|record| record.value() == Some(&value)).count();
                    order.push(records.partition().partition());
                }
                assert!(started.elapsed() < PATIENCE, "it hangs");
            }
        });
        (count, (PEAK.get() - before) as usize, order)
    }

    #[test]
    fn it_allocates_for_fetches_and_not_for_records() {
        let (count, ..) = measure(6, 25, 2000, 100, Compression::None);
        println!("{count} allocations for 300,000 records");
        assert!(count < 2000);
    }

    #[test]
    fn small_batches_let_go_of_the_buffers_that_large_ones_were_unpacked_into() {
        let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
        cluster.create_topic("t", 1).unwrap();
        let (servers, _cluster) = (cluster.bootstrap_servers(), cluster.spawn().unwrap());
        let config = ProducerConfig::new(&servers).compression(Compression::Lz4).linger(Duration::ZERO);
        let (mut producer, sizes) =
            (Producer::new(config).unwrap(), [[900_000; 2].as_slice(), &[100; 300]].concat());
        for &size in &sizes {
            producer.send_and_wait(Record::new("t").value(&vec![7; size]), PATIENCE).unwrap();
        }

        let (before, started) = (HELD.get(), Instant::now());
        let mut consumer =
            Consumer::new(ConsumerConfig::new(&servers).offset_reset(OffsetReset::Earliest)).unwrap();
        consumer.assign([TopicPartition::new("t", 0)]).unwrap();
        let mut held = Vec::new();
        while held.len() < sizes.len() {
            match consumer.next_event() {
                Some(Event::Records(records)) => held.extend(records.iter().map(|_| HELD.get() - before)),
                _ => consumer.poll(Some(PATIENCE)).unwrap(),
            }
            assert!(started.elapsed() < PATIENCE, "it hangs");
        }
        let (soon, at_last) = (held[10], held[sizes.len() - 1]);
        assert!(soon > 900_000 && at_last < 500_000, "{soon} bytes were held, and then {at_last}");
    }

    #[test]
    fn a_compressible_backlog_on_500_partitions_keeps_within_the_budget_and_none_starves() {
        let (_, peak, order) = measure(500, 12, 1, 100_000, Compression::Snappy);
        println!("a peak of {peak} for 600 MB");
        let mut batches = [0; 500];
        let first_to_finish = order.into_iter().find(|&partition| {
            batches[partition as usize] += 1;
            batches[partition as usize] == 12
        });
        assert!(first_to_finish.is_some() && !batches.contains(&0) && peak < BUDGET + (2 << 20));
    }
}
