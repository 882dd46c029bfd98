//! The producer's keys.

use super::reader::{Apply, Reader, Result, choose};
use super::{client, delivery};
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
    let transactional_id = keys.text("transactional.id");
    // A failure stops a whole transaction, so that leaves no gap either.
    let halts = keys.flag("enable.gapless.guarantee")?.filter(|_| transactional_id.is_none());
    let is_adaptive = keys.flag("partitioner.adaptive.partitioning.enable")?;
    // Java lets the timeout stand where nothing uses it.
    let availability_timeout = keys.limit("partitioner.availability.timeout.ms", Reader::millis)?.flatten();
    let availability_timeout = availability_timeout.filter(|_| is_adaptive != Some(false));
    let config = Config::from(client)
        .apply(Config::acks, read_acks(keys)?)
        .apply(Config::idempotence, keys.flag("enable.idempotence")?)
        .apply(Config::retries, keys.count("retries")?)
        .apply(Config::adaptive_partitioning, is_adaptive)
        .apply(Config::availability_timeout, availability_timeout)
        .apply(Config::halt_on_failure, halts)
        .apply(Config::transactional_id, transactional_id)
        .partitioning(read_partitioning(keys)?);
    let config = read_sizes(keys, config)?;
    let config = read_compression(keys, config)?;
    Ok(delivery::read(keys, config)?.lower_to_fit())
}

fn read_acks(keys: &Reader<'_>) -> Result<Option<Acks>> {
    // librdkafka allows a number of replicas. Brokers refuse that, and every in-sync replica is the nearest to it.
    let replicas = keys.text("acks").and_then(|text| text.parse::<u16>().ok());
    if matches!(replicas, Some(2..=1000)) && keys.has_librdkafkas_meaning("acks") {
        keys.warn("acks", "is taken as all, since brokers wait for no other number of replicas above 1");
        return Ok(Some(Acks::All));
    }
    keys.choice("acks", &[("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::None)])
}

fn read_sizes(keys: &Reader<'_>, config: Config) -> Result<Config> {
    // The other clients allow sizes beyond the bounds that `Producer::new` checks.
    let request_size = keys
        .size("max.request.size")?
        .map(|size| size.clamp(Config::MIN_REQUEST_SIZE, Config::MAX_REQUEST_SIZE));
    // librdkafka's default queue holds a record of any size that it allows, which kloop's default budget may not.
    let implied_budget = request_size
        .filter(|_| keys.has_librdkafkas_meaning("max.request.size"))
        .map(|size| config.buffer_memory.max(2 * size));
    let budget = keys.budget("queue.buffering.max.kbytes", Config::MIN_BUFFER_MEMORY)?.or(implied_budget);
    Ok(config
        .apply(Config::batch_size, keys.size("batch.size")?.map(|size| size.max(1)))
        .apply(Config::max_request_size, request_size)
        .apply(Config::buffer_memory, budget))
}

fn read_compression(keys: &Reader<'_>, config: Config) -> Result<Config> {
    let codec = read_codec(keys)?;
    let javas = match codec {
        Compression::Gzip => "compression.gzip.level",
        Compression::Lz4 => "compression.lz4.level",
        Compression::Zstd => "compression.zstd.level",
        _ => return Ok(config.compression(codec)),
    };
    let level = |key: &'static str| keys.value(key, "a whole number", |text| text.parse::<i32>().ok());
    let librdkafkas = match (codec, level("compression.level")?) {
        // These ask for the codec's default.
        (_, None | Some(-1)) | (Compression::Zstd, Some(0)) => None,
        (Compression::Gzip, Some(level)) => Some(level.clamp(1, 9)),
        (_, Some(level)) => Some(level.max(1)),
    };
    Ok(config.compression(codec).apply(Config::compression_level, level(javas)?.or(librdkafkas)))
}

/// librdkafka's codec for topics outranks its global one, wherever each is written.
fn read_codec(keys: &Reader<'_>) -> Result<Compression> {
    let codecs = [
        ("none", Some(Compression::None)),
        ("gzip", Some(Compression::Gzip)),
        ("snappy", Some(Compression::Snappy)),
        ("lz4", Some(Compression::Lz4)),
        ("zstd", Some(Compression::Zstd)),
        ("inherit", None),
    ];
    let global = keys.choice("compression.type", &codecs)?.flatten();
    let for_topics = keys.choice("topic.compression.codec", &codecs)?.flatten();
    Ok(for_topics.or(global).unwrap_or(Compression::None))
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
