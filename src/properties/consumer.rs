//! The two consumers' keys.

use std::time::Duration;

use super::client;
use super::reader::{Apply, Reader, Result, choose};
use crate::consumer::{
    ConsumerConfig as Config, CooperativeSticky, GroupProtocol, IsolationLevel, OffsetReset, Range,
    RoundRobin, ShareConsumerConfig, Sticky,
};

const LEVELS: [(&str, IsolationLevel); 2] = [
    ("read_uncommitted", IsolationLevel::ReadUncommitted),
    ("read_committed", IsolationLevel::ReadCommitted),
];

/// Applies the keys that both consumers have, whose settings have the same names.
macro_rules! read_shared {
    ($config:ty, $keys:ident, $client:expr) => {
        <$config>::from($client)
            .apply(<$config>::group_id, $keys.text("group.id"))
            .apply(<$config>::rack, $keys.text("client.rack"))
            .apply(<$config>::max_poll_interval, $keys.millis("max.poll.interval.ms")?)
            .apply(<$config>::max_poll_records, $keys.count("max.poll.records")?)
            .apply(<$config>::fetch_min_bytes, $keys.count("fetch.min.bytes")?)
            .apply(<$config>::fetch_max_bytes, $keys.count("fetch.max.bytes")?)
            .apply(<$config>::fetch_max_wait, $keys.millis("fetch.max.wait.ms")?)
            .apply(<$config>::buffer_memory, $keys.budget("queued.max.messages.kbytes")?)
            .apply(<$config>::check_crcs, $keys.flag("check.crcs")?)
            .apply(<$config>::operation_timeout, $keys.millis("default.api.timeout.ms")?)
    };
}

pub(super) fn read(keys: &Reader<'_>) -> Result<Config> {
    if let Some(entry) = keys.get("topic.blacklist") {
        return Err(
            entry.refused("kloop would read those topics; remove this key, and narrow the subscription")
        );
    }
    let (creates, level) = ("allow.auto.create.topics", "isolation.level");
    let may_create = keys.flag(creates)?.unwrap_or_else(|| keys.by_default(creates, true, false));
    let level =
        keys.choice(level, &LEVELS)?.unwrap_or_else(|| keys.by_default(level, LEVELS[0].1, LEVELS[1].1));
    let resets = "earliest, latest, none, or by_duration: and a time such as PT2H";
    let config = read_shared!(Config, keys, client::read(keys)?.allow_auto_create_topics(may_create))
        .isolation_level(level)
        .apply(Config::offset_reset, keys.value("auto.offset.reset", resets, parse_reset)?)
        .apply(Config::max_partition_fetch_bytes, keys.count("max.partition.fetch.bytes")?)
        .apply(Config::partition_end_events, keys.flag("enable.partition.eof")?)
        .apply(Config::exclude_internal_topics, keys.flag("exclude.internal.topics")?);
    // The caller may set the group in code, so these are read whether or not there is one. But to commit is the
    // default wherever it is possible, and asking for it without a group would be an error.
    let config = config
        .apply(Config::auto_commit, keys.flag("enable.auto.commit")?.filter(|commits| !commits))
        .apply(
            Config::auto_commit_interval,
            keys.millis("auto.commit.interval.ms")?.map(|time| time.max(Duration::from_millis(1))),
        )
        .apply(Config::group_instance_id, keys.text("group.instance.id"));
    read_protocol(keys, config)
}

fn read_protocol(keys: &Reader<'_>, config: Config) -> Result<Config> {
    let protocols = [("classic", GroupProtocol::Classic), ("consumer", GroupProtocol::Consumer)];
    if keys.choice("group.protocol", &protocols)? == Some(GroupProtocol::Consumer) {
        let assignor = keys.text("group.remote.assignor");
        return Ok(config.group_protocol(GroupProtocol::Consumer).apply(Config::remote_assignor, assignor));
    }
    let mut config = config
        .apply(Config::session_timeout, keys.millis("session.timeout.ms")?)
        .apply(Config::heartbeat_interval, keys.millis("heartbeat.interval.ms")?);
    let Some(entry) = keys.get("partition.assignment.strategy") else { return Ok(config) };
    for name in entry.class_names().map(str::to_ascii_lowercase) {
        config =
            match name.trim_end_matches("assignor") {
                "range" => config.assignor(Range),
                "roundrobin" => config.assignor(RoundRobin),
                "sticky" => config.assignor(Sticky),
                "cooperativesticky" | "cooperative-sticky" => config.assignor(CooperativeSticky),
                _ => return Err(entry.must_be(
                    "a list of range, roundrobin, sticky and cooperative-sticky, or of their Java classes",
                )),
            };
    }
    Ok(config)
}

pub(super) fn read_share(keys: &Reader<'_>) -> Result<ShareConsumerConfig> {
    let level = "isolation.level";
    if let (Some(IsolationLevel::ReadCommitted), Some(entry)) =
        (keys.choice(level, &LEVELS)?, keys.get(level))
    {
        return Err(entry.refused("a share group keeps this on the brokers; remove this key, and set the group's share.isolation.level"));
    }
    let is_strict =
        keys.choice("share.acquire.mode", &[("batch_optimized", false), ("record_limit", true)])?;
    Ok(read_shared!(ShareConsumerConfig, keys, client::read(keys)?)
        .apply(ShareConsumerConfig::strict_record_limit, is_strict))
}

fn parse_reset(text: &str) -> Option<OffsetReset> {
    use OffsetReset::{ByDuration, Earliest, Latest};
    let names = [
        ("earliest", Earliest),
        ("smallest", Earliest),
        ("beginning", Earliest),
        ("latest", Latest),
        ("largest", Latest),
        ("end", Latest),
        ("none", OffsetReset::None),
        ("error", OffsetReset::None),
    ];
    choose(text, &names)
        .or_else(|| parse_period(text.to_ascii_lowercase().strip_prefix("by_duration:")?).map(ByDuration))
}

/// ISO 8601's `PnDTnHnMn.nS`, in lower case.
fn parse_period(text: &str) -> Option<Duration> {
    let pattern = r"^p(?:(\d+)d)?(?:t(?:(\d+)h)?(?:(\d+)m)?(?:(\d+(?:\.\d+)?)s)?)?$";
    let parts = regex_lite::Regex::new(pattern).expect("the pattern is constant").captures(text.trim())?;
    let seconds = parts
        .iter()
        .skip(1)
        .zip([86_400.0, 3600.0, 60.0, 1.0])
        .filter_map(|(part, unit)| Some(part?.as_str().parse::<f64>().ok()? * unit));
    Duration::try_from_secs_f64(seconds.reduce(|sum, more| sum + more)?).ok()
}
