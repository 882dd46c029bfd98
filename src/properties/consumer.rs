//! The two consumers' keys.

use std::time::Duration;

use super::client;
use super::reader::{Apply, Reader, Result, choose, parse_flag};
use crate::client::ClientConfig;
use crate::consumer::{
    ConsumerConfig as Config, CooperativeSticky, GroupProtocol, IsolationLevel, OffsetReset, Range,
    RoundRobin, ShareConsumerConfig, Sticky,
};
use crate::fetch::CommonConfig;
use crate::network::SelectorConfig;

/// Room in a fetch response for all but the records.
const RESPONSE_OVERHEAD: usize = 1 << 20;

const LEVELS: [(&str, IsolationLevel); 2] = [
    ("read_uncommitted", IsolationLevel::ReadUncommitted),
    ("read_committed", IsolationLevel::ReadCommitted),
];

/// Applies the keys that both consumers have, whose settings have the same names.
macro_rules! read_shared {
    ($config:ty, $keys:ident, $client:expr) => {
        <$config>::from(fit_responses($keys, $client)?)
            .apply(<$config>::group_id, $keys.text("group.id"))
            .apply(<$config>::rack, $keys.text("client.rack"))
            .apply(<$config>::max_poll_interval, $keys.millis("max.poll.interval.ms")?)
            .apply(<$config>::max_poll_records, $keys.count("max.poll.records")?)
            .apply(<$config>::fetch_min_bytes, read_fetch_min($keys)?)
            .apply(<$config>::fetch_max_bytes, fetch_size($keys, "fetch.max.bytes")?)
            .apply(<$config>::fetch_max_wait, $keys.millis("fetch.max.wait.ms")?)
            .apply(
                <$config>::buffer_memory,
                $keys.budget("queued.max.messages.kbytes", CommonConfig::MIN_BUFFER_MEMORY)?,
            )
            .apply(<$config>::check_crcs, $keys.flag("check.crcs")?)
            .apply(<$config>::operation_timeout, $keys.positive_millis("default.api.timeout.ms")?)
    };
}

pub(super) fn read(keys: &Reader<'_>) -> Result<Config> {
    if let Some(entry) = keys.get("topic.blacklist") {
        return Err(
            entry.refused("kloop would read those topics; remove this key, and narrow the subscription")
        );
    }
    let creates = "allow.auto.create.topics";
    let level = "isolation.level";
    let may_create = keys.flag(creates)?.unwrap_or_else(|| keys.by_default(creates, true, false));
    let level =
        keys.choice(level, &LEVELS)?.unwrap_or_else(|| keys.by_default(level, LEVELS[0].1, LEVELS[1].1));
    let resets = "earliest, latest, none, or by_duration: and a time such as PT2H";
    let config = read_shared!(Config, keys, client::read(keys)?.allow_auto_create_topics(may_create))
        .isolation_level(level)
        .apply(Config::offset_reset, keys.value("auto.offset.reset", resets, parse_reset)?)
        .apply(Config::max_partition_fetch_bytes, fetch_size(keys, "max.partition.fetch.bytes")?)
        .apply(Config::partition_end_events, keys.flag("enable.partition.eof")?)
        .apply(Config::exclude_internal_topics, keys.flag("exclude.internal.topics")?);
    // The caller may set the group in code, so these are read whether or not there is one. But to commit is the
    // default wherever it is possible, and asking for it without a group would be an error.
    let mut config = config
        .apply(Config::auto_commit, keys.flag("enable.auto.commit")?.filter(|commits| !commits))
        .apply(Config::auto_commit_interval, read_commit_interval(keys)?)
        .apply(Config::group_instance_id, keys.text("group.instance.id"));
    config.ignores_lone_instance_id =
        keys.get("group.instance.id").is_some() && keys.get("group.id").is_none();
    config.follows_librdkafka = keys.follows_librdkafka();
    warn_of_legacy_commit_key(keys);
    read_protocol(keys, config)
}

/// Java's 0 asks for one batch at a time, and so does 1.
fn fetch_size(keys: &Reader<'_>, key: &'static str) -> Result<Option<usize>> {
    Ok(keys.size(key)?.map(|bytes| bytes.max(1)))
}

/// Both clients let the least be over the most, and a broker then waits for no more than the most.
fn read_fetch_min(keys: &Reader<'_>) -> Result<Option<usize>> {
    let most = fetch_size(keys, "fetch.max.bytes")?.unwrap_or(CommonConfig::DEFAULT_FETCH_MAX_BYTES);
    Ok(keys.size("fetch.min.bytes")?.map(|least| least.min(most)))
}

/// Java has no limit on a response, and librdkafka raises its own to fit what is fetched, unless it is set.
fn fit_responses(keys: &Reader<'_>, client: ClientConfig) -> Result<ClientConfig> {
    let mut largest = keys.size("fetch.max.bytes")?.max(keys.size("max.partition.fetch.bytes")?);
    if keys.has_librdkafkas_meaning("max.request.size") {
        largest = largest.max(keys.size("max.request.size")?);
    }
    let needed = largest.unwrap_or(0).saturating_add(RESPONSE_OVERHEAD);
    if needed > SelectorConfig::DEFAULT_MAX_RECEIVE_SIZE && keys.get("receive.message.max.bytes").is_none() {
        return Ok(client.max_receive_size(needed));
    }
    Ok(client)
}

fn read_commit_interval(keys: &Reader<'_>) -> Result<Option<Duration>> {
    let key = "auto.commit.interval.ms";
    if keys.follows_librdkafka() && keys.millis(key)? == Some(Duration::ZERO) {
        // That stops only the timer. librdkafka still commits when it gives up a partition or closes.
        return Ok(Some(Duration::MAX));
    }
    // Java's 0 commits at every poll.
    keys.positive_millis(key)
}

/// Whoever wrote this most likely meant to commit by hand.
fn warn_of_legacy_commit_key(keys: &Reader<'_>) {
    let key = "auto.commit.enable";
    let is_off = keys.any_of(&[key]).and_then(|entry| parse_flag(entry.text())) == Some(false);
    if is_off && keys.get("enable.auto.commit").is_none() {
        keys.warn(key, "does not turn off a group's commits, here or in librdkafka; set enable.auto.commit");
    }
}

fn read_protocol(keys: &Reader<'_>, config: Config) -> Result<Config> {
    let protocols = [("classic", GroupProtocol::Classic), ("consumer", GroupProtocol::Consumer)];
    if keys.choice("group.protocol", &protocols)? == Some(GroupProtocol::Consumer) {
        let assignor = keys.text("group.remote.assignor");
        return Ok(config.group_protocol(GroupProtocol::Consumer).apply(Config::remote_assignor, assignor));
    }
    let mut config = read_session(keys, config)?;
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

fn read_session(keys: &Reader<'_>, config: Config) -> Result<Config> {
    let config = config.apply(Config::session_timeout, keys.positive_millis("session.timeout.ms")?);
    let key = "heartbeat.interval.ms";
    let Some(interval) = keys.positive_millis(key)? else { return Ok(config) };
    // Java refuses this in a group, and so does `Consumer::new`. librdkafka lets it stand.
    let is_refused = !keys.follows_librdkafka() && keys.get("group.id").is_some();
    if interval >= config.assumed_session_timeout() && !is_refused {
        keys.warn(key, "is left at its default, since it is not under session.timeout.ms");
        return Ok(config);
    }
    Ok(config.heartbeat_interval(interval))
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
