//! The least and the most that each client allows for each number.

use super::{Load, librdkafkas, with};
use crate::admin::Admin;
use crate::consumer::{Consumer, ShareConsumer};
use crate::producer::Producer;

const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;

/// Keys apart by spaces, with the least and the most for each.
const JAVAS: [(&str, i64, i64); 6] = [
    (
        "buffer.memory linger.ms max.block.ms metadata.max.age.ms partitioner.availability.timeout.ms
        reconnect.backoff.ms reconnect.backoff.max.ms retry.backoff.ms retry.backoff.max.ms
        socket.connection.setup.timeout.ms socket.connection.setup.timeout.max.ms
        metadata.recovery.rebootstrap.trigger.ms",
        0,
        LONG,
    ),
    (
        "retries batch.size delivery.timeout.ms max.request.size request.timeout.ms transaction.timeout.ms
        session.timeout.ms auto.commit.interval.ms max.partition.fetch.bytes fetch.min.bytes fetch.max.bytes
        fetch.max.wait.ms default.api.timeout.ms",
        0,
        INT,
    ),
    ("max.in.flight.requests.per.connection max.poll.records max.poll.interval.ms", 1, INT),
    ("send.buffer.bytes receive.buffer.bytes", -1, INT),
    ("connections.max.idle.ms", -1, LONG),
    ("metadata.max.idle.ms", 5000, LONG),
];

const LIBRDKAFKAS: [(&str, i64, i64); 21] = [
    ("message.max.bytes", 1000, 1_000_000_000),
    ("receive.message.max.bytes socket.connection.setup.timeout.ms transaction.timeout.ms", 1000, INT),
    ("max.in.flight", 1, 1_000_000),
    ("metadata.recovery.rebootstrap.trigger.ms connections.max.idle.ms retries message.timeout.ms", 0, INT),
    ("topic.metadata.refresh.interval.ms", -1, 3_600_000),
    ("metadata.max.age.ms max.poll.interval.ms", 1, 86_400_000),
    ("socket.timeout.ms", 10, 300_000),
    ("socket.send.buffer.bytes socket.receive.buffer.bytes", 0, 100_000_000),
    ("reconnect.backoff.ms reconnect.backoff.max.ms", 0, 3_600_000),
    ("session.timeout.ms heartbeat.interval.ms", 1, 3_600_000),
    ("auto.commit.interval.ms", 0, 86_400_000),
    ("queued.max.messages.kbytes", 1, 2_097_151),
    ("fetch.wait.max.ms", 0, 300_000),
    ("fetch.message.max.bytes", 1, 1_000_000_000),
    ("fetch.max.bytes fetch.min.bytes", 0, INT - 512),
    ("queue.buffering.max.kbytes batch.size message.timeout.ms max.poll.records", 1, INT),
    ("linger.ms", 0, 900_000),
    ("retry.backoff.ms retry.backoff.max.ms", 1, 300_000),
    ("acks", -1, 1000),
    ("request.timeout.ms", 1, 900_000),
    ("compression.level", -1, 12),
];

#[track_caller]
fn assert_makes_every_client(load: Load, lines: &str) {
    let properties = load(&format!("group.id=g\n{lines}"));
    Producer::new(properties.producer().expect(lines)).expect(lines);
    Consumer::new(properties.consumer().expect(lines)).expect(lines);
    ShareConsumer::new(properties.share_consumer().expect(lines)).expect(lines);
    Admin::new(properties.admin().expect(lines)).expect(lines);
}

#[track_caller]
fn assert_bounds_load(load: Load, ranges: &[(&str, i64, i64)]) {
    for &(keys, least, most) in ranges {
        for key in keys.split_whitespace() {
            assert_makes_every_client(load, &format!("{key}={least}"));
            assert_makes_every_client(load, &format!("{key}={most}"));
        }
    }
}

#[test]
fn every_number_that_java_allows_makes_a_client() {
    assert_bounds_load(with, &JAVAS);
}

#[test]
fn every_number_that_librdkafka_allows_makes_a_client() {
    assert_bounds_load(librdkafkas, &LIBRDKAFKAS);
}

#[test]
fn keys_that_their_client_lets_stand_together_make_a_client() {
    for lines in [
        "linger.ms=9223372036854775807\ndelivery.timeout.ms=2147483647",
        "partitioner.adaptive.partitioning.enable=false\npartitioner.availability.timeout.ms=1000",
        "fetch.min.bytes=2000\nfetch.max.bytes=1000",
        "heartbeat.interval.ms=0",
    ] {
        assert_makes_every_client(with, lines);
    }
    for lines in [
        "transactional.id=t\nenable.gapless.guarantee=true",
        "transactional.id=t\ntransaction.timeout.ms=1000\nlinger.ms=5000",
        "message.timeout.ms=1000\nlinger.ms=999.5\nrequest.timeout.ms=900000",
        "group.protocol=consumer",
    ] {
        assert_makes_every_client(librdkafkas, lines);
    }
}
