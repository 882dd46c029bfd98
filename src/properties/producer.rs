//! The producer's keys.

use std::time::Duration;

use super::client;
use super::reader::{Apply, Reader, Result, choose};
use crate::client::ClientConfig;
use crate::producer::{Acks, Partitioning, ProducerConfig as Config};
use crate::record::Compression;

pub(super) fn read(keys: &Reader<'_>) -> Result<Config> {
    let client = client::read(keys)?
        .apply(ClientConfig::metadata_max_idle, keys.millis("metadata.max.idle.ms")?)
        .apply(ClientConfig::allow_auto_create_topics, keys.flag("allow.auto.create.topics")?);
    let two_phases = "transaction.two.phase.commit.enable";
    if let (Some(true), Some(entry)) = (keys.flag(two_phases)?, keys.get(two_phases)) {
        return Err(entry.refused("kloop has no two-phase commit; remove this key, and commit in one"));
    }
    let acks = [("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::None)];
    let delivery_timeout = keys.limit("delivery.timeout.ms", Reader::millis)?;
    let config = Config::from(client)
        .apply(Config::acks, keys.choice("acks", &acks)?)
        .apply(Config::idempotence, keys.flag("enable.idempotence")?)
        .apply(Config::retries, keys.count("retries")?)
        .apply(Config::batch_size, keys.count("batch.size")?.map(|size: usize| size.max(1)))
        .apply(Config::linger, keys.millis("linger.ms")?)
        .apply(Config::buffer_memory, keys.budget("queue.buffering.max.kbytes")?)
        .apply(Config::max_request_size, keys.count("max.request.size")?)
        // In Java 0 keeps `send` from waiting, which it never does here.
        .apply(Config::metadata_timeout, keys.limit("max.block.ms", Reader::millis)?.flatten())
        .apply(Config::delivery_timeout, delivery_timeout.map(|limit| limit.unwrap_or(Duration::MAX)))
        .apply(Config::adaptive_partitioning, keys.flag("partitioner.adaptive.partitioning.enable")?)
        .apply(
            Config::availability_timeout,
            keys.limit("partitioner.availability.timeout.ms", Reader::millis)?.flatten(),
        )
        .apply(Config::halt_on_failure, keys.flag("enable.gapless.guarantee")?)
        .apply(Config::transactional_id, keys.text("transactional.id"))
        .apply(Config::transaction_timeout, keys.millis("transaction.timeout.ms")?)
        .partitioning(read_partitioning(keys)?);
    Ok(read_compression(keys, config)?.lower_to_fit())
}

fn read_compression(keys: &Reader<'_>, config: Config) -> Result<Config> {
    use Compression::{Gzip, Lz4, Snappy, Zstd};
    let none = Compression::None;
    let codecs =
        [("none", none), ("gzip", Gzip), ("snappy", Snappy), ("lz4", Lz4), ("zstd", Zstd), ("inherit", none)];
    let codec = keys.choice("compression.type", &codecs)?.unwrap_or(none);
    let javas = match codec {
        Gzip => "compression.gzip.level",
        Lz4 => "compression.lz4.level",
        Zstd => "compression.zstd.level",
        _ => return Ok(config.compression(codec)),
    };
    let level = |key: &'static str| keys.value(key, "a whole number", |text| text.parse::<i32>().ok());
    // librdkafka's -1 is the codec's default, and its 0 is the least that a codec can do.
    let librdkafkas = level("compression.level")?.filter(|&level| level != -1).map(|level| level.max(1));
    let librdkafkas = librdkafkas.map(|level| if codec == Gzip { level.min(9) } else { level });
    Ok(config.compression(codec).apply(Config::compression_level, level(javas)?.or(librdkafkas)))
}

fn read_partitioning(keys: &Reader<'_>) -> Result<Partitioning> {
    use Partitioning::*;
    const OWN: &str =
        "kloop has no such partitioner, and keys would move; remove this key, and call set_partitioner";
    if let Some(entry) = keys.get("partitioner").filter(|entry| entry.is("fnv1a") || entry.is("fnv1a_random"))
    {
        return Err(entry.refused(OWN));
    }
    let names = [
        ("random", Sticky),
        ("consistent", Crc32),
        ("consistent_random", Crc32Sticky),
        ("murmur2", Murmur2Consistent),
        ("murmur2_random", Murmur2),
    ];
    let classes = [
        ("org.apache.kafka.clients.producer.RoundRobinPartitioner", RoundRobin),
        ("org.apache.kafka.clients.producer.UniformStickyPartitioner", Sticky),
        ("org.apache.kafka.clients.producer.internals.DefaultPartitioner", Murmur2),
    ];
    let class = keys
        .get("partitioner.class")
        .map(|entry| choose(entry.text(), &classes).ok_or_else(|| entry.refused(OWN)));
    let without_keys = keys.flag("partitioner.ignore.keys")?.and_then(|ignores| ignores.then_some(Sticky));
    match (
        class.transpose()?.or(without_keys),
        keys.choice("partitioner", &names)?.zip(keys.get("partitioner")),
    ) {
        (Some(java), Some((other, entry))) if java != other => {
            Err(entry.refused("Java's keys name another partitioner; remove one of them"))
        }
        (Some(chosen), _) | (_, Some((chosen, _))) => Ok(chosen),
        (None, None) => Ok(keys.by_default("partitioner", Murmur2, Crc32Sticky)),
    }
}
