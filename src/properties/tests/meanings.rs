//! Keys whose meaning depends on the client that they came from.

use std::fmt::Debug;
use std::time::Duration;

use super::{assert_fails, assert_warns, librdkafkas, ms, notes, with};
use crate::common::Backoff;
use crate::consumer::{Consumer, CooperativeSticky, GroupProtocol};
use crate::producer::Producer;
use crate::properties::{Properties, PropertiesError, consumer, producer};
use crate::record::Compression::{Gzip, Lz4};

/// A config keeps most of its fields to itself, but its `Debug` shows them.
#[track_caller]
fn assert_has<T: Debug>(read: Result<T, PropertiesError>, field: &str, value: impl Debug) {
    let shown = format!("{:?}", read.unwrap()).replace(" }", ",");
    assert!(shown.contains(&format!(" {field}: {value:?},")), "{field} should be {value:?} in: {shown}");
}

#[test]
fn librdkafkas_message_timeout_covers_the_wait_for_metadata() {
    for (properties, delivery, metadata) in [
        (librdkafkas(""), ms(300_000), ms(300_000)),
        (librdkafkas("message.timeout.ms=0"), Duration::MAX, Duration::MAX),
        (librdkafkas("delivery.timeout.ms=900000"), ms(900_000), ms(900_000)),
        (librdkafkas("max.block.ms=1000"), ms(300_000), ms(1000)),
        (librdkafkas("transactional.id=t"), ms(60_000), ms(60_000)),
        (librdkafkas("transactional.id=t\ntransaction.timeout.ms=900000"), ms(900_000), ms(900_000)),
        (librdkafkas("linger.ms=900000"), ms(930_000), ms(930_000)),
        (with("message.timeout.ms=900000"), ms(900_000), ms(900_000)),
        (with("delivery.timeout.ms=0"), Duration::MAX, Duration::MAX),
        (with("delivery.timeout.ms=900000"), ms(900_000), ms(60_000)),
    ] {
        assert_has(properties.producer(), "delivery_timeout", Some(delivery));
        assert_has(properties.producer(), "metadata_timeout", metadata);
    }
}

#[test]
fn librdkafkas_request_timeout_is_only_for_the_broker() {
    for properties in [librdkafkas("request.timeout.ms=100"), with("topic.request.timeout.ms=100")] {
        assert_eq!(properties.producer().unwrap().ack_timeout, Some(ms(100)));
        assert_has(properties.producer(), "request_timeout", ms(60_000));
        assert_has(properties.consumer(), "request_timeout", ms(60_000));
    }
    let both = "request.timeout.ms=100\nsocket.timeout.ms=7000";
    assert_has(librdkafkas(both).client(), "request_timeout", ms(7000));
    assert_has(with(both).client(), "request_timeout", ms(100));
}

#[test]
fn an_admin_call_has_the_time_that_its_client_gives_it() {
    assert_has(librdkafkas("socket.timeout.ms=7000").admin(), "operation_timeout", ms(7000));
    assert_has(with("request.timeout.ms=7000").admin(), "operation_timeout", ms(60_000));
    assert_has(with("request.timeout.ms=90000").admin(), "operation_timeout", ms(90_000));
}

#[test]
fn code_can_still_change_what_librdkafkas_defaults_chose() {
    let consumer = librdkafkas("group.id=g").consumer().unwrap();
    assert_eq!(format!("{:?}", consumer.classic_assignors()), "[range, roundrobin]");
    let cooperative = consumer.clone().assignor(CooperativeSticky);
    assert_eq!(format!("{:?}", cooperative.classic_assignors()), "[cooperative-sticky]");
    Consumer::new(consumer.group_protocol(GroupProtocol::Consumer)).unwrap();

    let producer = librdkafkas("").producer().unwrap();
    Producer::new(producer.clone().delivery_timeout(ms(45_000))).unwrap();
    Producer::new(producer.delivery_timeout(ms(2000)).client(|it| it.request_timeout(ms(1000)))).unwrap();
}

#[test]
fn only_enable_auto_commit_turns_a_groups_commits_off() {
    for key in ["auto.commit.enable", "topic.auto.commit.enable", "topic.enable.auto.commit"] {
        assert_has(librdkafkas(&format!("{key}=false")).consumer(), "auto_commit", None::<bool>);
        let both = librdkafkas(&format!("enable.auto.commit=false\n{key}=true"));
        assert_has(both.consumer(), "auto_commit", Some(false));
    }
    assert_has(librdkafkas("topic.auto.commit.interval.ms=10").consumer(), "auto_commit_interval", ms(5000));
    assert_has(with("auto.commit.interval.ms=0").consumer(), "auto_commit_interval", ms(1));
    assert_warns(&notes(&librdkafkas("auto.commit.enable=false"), consumer::read), "set enable.auto.commit");
}

#[test]
fn metadata_is_refreshed_as_often_as_in_its_client() {
    for (properties, age) in [
        (with("metadata.max.age.ms=900000"), 900_000),
        (librdkafkas("metadata.max.age.ms=900000"), 300_000),
        (librdkafkas("metadata.max.age.ms=180000"), 180_000),
        (librdkafkas("topic.metadata.refresh.interval.ms=3600000"), 3_600_000),
        (librdkafkas("topic.metadata.refresh.interval.ms=-1"), 900_000),
        (librdkafkas("topic.metadata.refresh.interval.ms=0\nmetadata.max.age.ms=86400000"), 86_400_000),
    ] {
        assert_eq!(properties.client().unwrap().metadata_max_age, ms(age));
    }
}

#[test]
fn a_backoff_grows_as_it_does_in_its_client() {
    let bounds = |backoff: Backoff| [backoff.base.as_millis(), backoff.max.as_millis()];
    let keys = "reconnect.backoff.ms=200\nretry.backoff.ms=5000\nsocket.connection.setup.timeout.ms=45000";
    let javas = with(keys).client().unwrap();
    assert_eq!(bounds(javas.reconnect_backoff), [200, 200]);
    assert_eq!(bounds(javas.retry_backoff), [1000, 1000]);
    assert_eq!(bounds(javas.setup_timeout), [30_000, 30_000]);
    let others = librdkafkas(keys).client().unwrap();
    assert_eq!(bounds(others.reconnect_backoff), [200, 10_000]);
    assert_eq!(bounds(others.retry_backoff), [1000, 1000]);
    assert_eq!(bounds(others.setup_timeout), [45_000, 45_000]);
}

#[test]
fn the_codec_for_topics_outranks_the_global_one() {
    assert_has(with("topic.compression.type=gzip\ncompression.codec=lz4").producer(), "compression", Gzip);
    assert_has(with("compression.codec=lz4\ntopic.compression.codec=inherit").producer(), "compression", Lz4);
    assert_has(
        with("compression.codec=zstd\ncompression.level=0").producer(),
        "compression_level",
        None::<i32>,
    );
}

#[test]
fn there_is_room_for_the_largest_record_that_the_settings_allow() {
    assert_has(with("message.max.bytes=100000000").producer(), "buffer_memory", 200_000_000);
    assert_has(with("max.request.size=2147483647").producer(), "buffer_memory", 32 << 20);
    let selector = |properties: Properties| properties.consumer().map(|it| it.common.client.selector);
    for key in ["fetch.max.bytes", "max.partition.fetch.bytes", "message.max.bytes"] {
        assert_has(selector(with(&format!("{key}={}", 200 << 20))), "max_receive_size", 201 << 20);
    }
    let limited = with("fetch.max.bytes=200000000\nreceive.message.max.bytes=200000512");
    assert_has(selector(limited), "max_receive_size", 200_000_512);
}

#[test]
fn what_only_librdkafka_allows_is_refused_under_javas_defaults() {
    assert_has(librdkafkas("linger.ms=2.500").producer(), "linger", Duration::from_micros(2500));
    assert_fails(with("linger.ms=2.500").producer(), &["milliseconds"]);

    assert_warns(&notes(&librdkafkas("acks=2"), producer::read), "is taken as all");
    assert_fails(with("acks=2").producer(), &["one of all"]);

    let too_rare = "group.id=g\nheartbeat.interval.ms=45000";
    assert_warns(&notes(&librdkafkas(too_rare), consumer::read), "left at its default");
    assert!(Consumer::new(with(too_rare).consumer().unwrap()).is_err());
}

#[test]
fn a_software_name_is_made_fit_for_brokers() {
    let config = with("client.software.name=_my app (beta)").client().unwrap();
    assert_eq!(config.software_name, "my-app--beta");
}
