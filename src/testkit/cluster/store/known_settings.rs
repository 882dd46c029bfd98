//! The settings that Kafka takes for topics and for groups, with their defaults and the values that they allow.

pub(super) struct Known {
    pub(super) name: &'static str,
    pub(super) default: &'static str,
    pub(super) kind: Kind,
    /// The broker's setting that is a topic's default. It is empty if there is none.
    pub(super) broker_name: &'static str,
}

pub(super) enum Kind {
    Flag,
    Int {
        min: i32,
        max: i32,
    },
    Long {
        min: i64,
    },
    Ratio,
    Text,
    OneOf(&'static [&'static str]),
    /// With no words, of anything.
    ListOf(&'static [&'static str]),
}

impl Kind {
    pub(super) fn allows(&self, value: &str) -> bool {
        match *self {
            Self::Flag => value.to_ascii_lowercase().parse::<bool>().is_ok(),
            Self::Int { min, max } => value.parse().is_ok_and(|number: i32| (min..=max).contains(&number)),
            Self::Long { min } => value.parse().is_ok_and(|number: i64| number >= min),
            Self::Ratio => value.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio)),
            Self::Text => true,
            Self::OneOf(words) => words.contains(&value),
            Self::ListOf(words) => words.is_empty() || items_of(value).all(|item| words.contains(&item)),
        }
    }

    /// Its type in DescribeConfigs.
    pub(super) fn code(&self) -> i8 {
        match self {
            Self::Flag => 1,
            Self::Text | Self::OneOf(_) => 2,
            Self::Int { .. } => 3,
            Self::Long { .. } => 5,
            Self::Ratio => 6,
            Self::ListOf(_) => 7,
        }
    }
}

pub(super) fn items_of(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

const fn int(min: i32) -> Kind {
    Kind::Int { min, max: i32::MAX }
}

const fn long(min: i64) -> Kind {
    Kind::Long { min }
}

const fn known(name: &'static str, default: &'static str, kind: Kind, broker_name: &'static str) -> Known {
    Known { name, default, kind, broker_name }
}

const NEVER: &str = "9223372036854775807";
const CODECS: Kind = Kind::OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]);
const CLOCKS: Kind = Kind::OneOf(&["CreateTime", "LogAppendTime"]);

pub(super) static TOPIC: [Known; 37] = [
    known("cleanup.policy", "delete", Kind::ListOf(&["compact", "delete"]), "log.cleanup.policy"),
    known("compression.gzip.level", "-1", Kind::Int { min: -1, max: 9 }, "compression.gzip.level"),
    known("compression.lz4.level", "9", Kind::Int { min: 1, max: 17 }, "compression.lz4.level"),
    known("compression.type", "producer", CODECS, "compression.type"),
    known("compression.zstd.level", "3", Kind::Int { min: -131_072, max: 22 }, "compression.zstd.level"),
    known("delete.retention.ms", "86400000", long(0), "log.cleaner.delete.retention.ms"),
    known("errors.deadletterqueue.group.enable", "false", Kind::Flag, ""),
    known("file.delete.delay.ms", "60000", long(0), "log.segment.delete.delay.ms"),
    known("flush.messages", NEVER, long(1), "log.flush.interval.messages"),
    known("flush.ms", NEVER, long(0), "log.flush.interval.ms"),
    known("follower.replication.throttled.replicas", "", Kind::ListOf(&[]), ""),
    known("index.interval.bytes", "4096", int(0), "log.index.interval.bytes"),
    known("leader.replication.throttled.replicas", "", Kind::ListOf(&[]), ""),
    known("local.retention.bytes", "-2", long(-2), "log.local.retention.bytes"),
    known("local.retention.ms", "-2", long(-2), "log.local.retention.ms"),
    known("max.compaction.lag.ms", NEVER, long(1), "log.cleaner.max.compaction.lag.ms"),
    known("max.decompressed.message.bytes", "2147483639", int(1), "max.decompressed.message.bytes"),
    known("max.message.bytes", "1048588", int(0), "message.max.bytes"),
    known("message.timestamp.after.max.ms", "3600000", long(0), "log.message.timestamp.after.max.ms"),
    known("message.timestamp.before.max.ms", NEVER, long(0), "log.message.timestamp.before.max.ms"),
    known("message.timestamp.type", "CreateTime", CLOCKS, "log.message.timestamp.type"),
    known("min.cleanable.dirty.ratio", "0.5", Kind::Ratio, "log.cleaner.min.cleanable.ratio"),
    known("min.compaction.lag.ms", "0", long(0), "log.cleaner.min.compaction.lag.ms"),
    known("min.insync.replicas", "1", int(1), "min.insync.replicas"),
    known("preallocate", "false", Kind::Flag, "log.preallocate"),
    known("remote.copy.lag.bytes", "-1", long(-1), "log.remote.copy.lag.bytes"),
    known("remote.copy.lag.ms", "0", long(-1), "log.remote.copy.lag.ms"),
    known("remote.log.copy.disable", "false", Kind::Flag, ""),
    known("remote.log.delete.on.disable", "false", Kind::Flag, ""),
    // Kafka too refuses it on a broker with no remote storage.
    known("remote.storage.enable", "false", Kind::OneOf(&["false"]), ""),
    known("retention.bytes", "-1", long(i64::MIN), "log.retention.bytes"),
    known("retention.ms", "604800000", long(-1), "log.retention.ms"),
    known("segment.bytes", "1073741824", int(1 << 20), "log.segment.bytes"),
    known("segment.index.bytes", "10485760", int(4), "log.index.size.max.bytes"),
    known("segment.jitter.ms", "0", long(0), "log.roll.jitter.ms"),
    known("segment.ms", "604800000", long(1), "log.roll.ms"),
    known("unclean.leader.election.enable", "false", Kind::Flag, "unclean.leader.election.enable"),
];

/// Those that act here. The defaults of the four timers are the cluster's own.
pub(super) static GROUP: [Known; 9] = [
    known("consumer.heartbeat.interval.ms", "", int(1), ""),
    known("consumer.session.timeout.ms", "", int(1), ""),
    known("share.auto.offset.reset", "latest", Kind::OneOf(&["latest", "earliest"]), ""),
    known("share.delivery.count.limit", "5", Kind::Int { min: 2, max: 25 }, ""),
    known("share.heartbeat.interval.ms", "", int(1), ""),
    known(
        "share.isolation.level",
        "read_uncommitted",
        Kind::OneOf(&["read_committed", "read_uncommitted"]),
        "",
    ),
    known("share.partition.max.record.locks", "2000", Kind::Int { min: 100, max: 10_000 }, ""),
    known("share.record.lock.duration.ms", "30000", int(1000), ""),
    known("share.session.timeout.ms", "", int(1), ""),
];
