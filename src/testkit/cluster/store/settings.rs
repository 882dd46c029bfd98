//! What has been set for topics, brokers and groups, and which value applies.

use std::collections::BTreeMap;
use std::time::Duration;

use super::known_settings::{GROUP, Kind, Known, TOPIC, items_of};
use crate::common::{Escaped, NodeId};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{AlterableConfig, CreatableConfig};
use crate::record::Compression;
use crate::testkit::cluster::ClusterConfig;
use crate::testkit::cluster::request::{Refusal, once_each};

const MAX_VALUE: usize = 4096;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// Where a value comes from, with its number in DescribeConfigs.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Topic = 1,
    Broker = 2,
    AllBrokers = 3,
    BrokerFile = 4,
    Default = 5,
    Group = 8,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Topic,
    Broker,
    Group,
}

impl Owner {
    /// Each setting that it takes, with the name that it has for it.
    pub(super) fn known(self) -> impl Iterator<Item = (&'static str, &'static Known)> {
        let table: &[Known] = if self == Self::Group { &GROUP } else { &TOPIC };
        let named = table
            .iter()
            .map(move |known| (if self == Self::Broker { known.broker_name } else { known.name }, known));
        named.filter(|(name, _)| !name.is_empty())
    }
}

/// Those that have been set for one resource. A broker's are kept under the names that topics have for them.
#[derive(Clone, Default)]
pub(super) struct Settings(BTreeMap<&'static str, String>);

impl Settings {
    pub(super) fn of_topic(given: &[CreatableConfig]) -> Result<Self, Refusal> {
        Self::default().changed(Owner::Topic, &as_changes(given))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn changed(mut self, owner: Owner, changes: &[AlterableConfig]) -> Result<Self, Refusal> {
        for (change, is_single) in once_each(changes.iter(), |change| &change.name) {
            is_single.map_err(|code| (code, Some("a setting is named twice".to_owned())))?;
            self.change(owner, change).map_err(|problem| {
                let name = Escaped(&change.name).to_string();
                (ErrorCode::INVALID_CONFIG, Some(format!("the embedded cluster {problem} {name:.255}")))
            })?;
        }
        Ok(self)
    }

    fn change(&mut self, owner: Owner, change: &AlterableConfig) -> Result<(), &'static str> {
        let (_, known) =
            owner.known().find(|(name, _)| *name == change.name).ok_or("cannot change the setting")?;
        let mut items = Vec::from_iter(items_of(self.get(known.name).unwrap_or(known.default)));
        let given = change.value.as_deref().map(str::trim).filter(|value| value.len() <= MAX_VALUE);
        let value = match (change.config_operation, given, &known.kind) {
            (DELETE, ..) => return Ok(_ = self.0.remove(known.name)),
            (SET, Some(value), _) => Some(value.to_owned()),
            (APPEND, Some(value), Kind::ListOf(_)) => {
                let new = Vec::from_iter(items_of(value).filter(|item| !items.contains(item)));
                Some([items, new].concat().join(","))
            }
            (SUBTRACT, Some(value), Kind::ListOf(_)) => {
                items.retain(|&item| items_of(value).all(|other| other != item));
                Some(items.join(","))
            }
            _ => None,
        };
        let value = value.filter(|value| value.len() <= MAX_VALUE && known.kind.allows(value));
        self.0.insert(known.name, value.ok_or("cannot take this value for")?);
        Ok(())
    }
}

pub(super) fn as_changes(given: &[CreatableConfig]) -> Vec<AlterableConfig> {
    given.iter().map(|it| AlterableConfig::default().name(&it.name).value(it.value.clone())).collect()
}

/// All but the topics' own.
#[derive(Default)]
pub(in crate::testkit::cluster) struct ClusterSettings {
    /// Those for all brokers are under `None`.
    pub(super) brokers: BTreeMap<Option<NodeId>, Settings>,
    pub(super) groups: BTreeMap<String, Settings>,
}

impl ClusterSettings {
    pub(super) fn of_topic<'a>(&'a self, own: &'a Settings, node: NodeId) -> TopicSettings<'a> {
        TopicSettings([
            (Some(own), Source::Topic),
            (self.brokers.get(&Some(node)), Source::Broker),
            (self.brokers.get(&None), Source::AllBrokers),
        ])
    }

    pub(super) fn of_group(&self, id: &str, known: &Known, config: &ClusterConfig) -> (String, Source) {
        if let Some(value) = self.groups.get(id).and_then(|own| own.get(known.name)) {
            return (value.to_owned(), Source::Group);
        }
        let default = match known.default {
            "" if known.name.contains("heartbeat") => config.group_heartbeat_interval.as_millis().to_string(),
            "" => config.group_session_timeout.as_millis().to_string(),
            default => default.to_owned(),
        };
        (default, Source::Default)
    }

    pub(in crate::testkit::cluster) fn group_rules(&self, id: &str, config: &ClusterConfig) -> GroupRules {
        let own = self.groups.get(id);
        let value =
            |name: &str| own.and_then(|own| own.get(name)).unwrap_or_else(|| find(&GROUP, name).default);
        let time = |name: &str| value(name).parse().ok().map(Duration::from_millis);
        GroupRules {
            heartbeat_interval: time("consumer.heartbeat.interval.ms")
                .unwrap_or(config.group_heartbeat_interval),
            session_timeout: time("consumer.session.timeout.ms").unwrap_or(config.group_session_timeout),
            share_heartbeat_interval: time("share.heartbeat.interval.ms")
                .unwrap_or(config.group_heartbeat_interval),
            share_session_timeout: time("share.session.timeout.ms").unwrap_or(config.group_session_timeout),
            lock_duration: time("share.record.lock.duration.ms").expect(CHECKED),
            max_locks: value("share.partition.max.record.locks").parse().expect(CHECKED),
            max_deliveries: value("share.delivery.count.limit").parse().expect(CHECKED),
            starts_at_earliest: value("share.auto.offset.reset") == "earliest",
            reads_committed: value("share.isolation.level") == "read_committed",
        }
    }
}

const CHECKED: &str = "it was checked when it was set";

fn find(table: &'static [Known], name: &str) -> &'static Known {
    table.iter().find(|known| known.name == name).expect("the name is in the table")
}

/// What a group's settings come to.
#[derive(Clone, Copy)]
pub(in crate::testkit::cluster) struct GroupRules {
    pub(in crate::testkit::cluster) heartbeat_interval: Duration,
    pub(in crate::testkit::cluster) session_timeout: Duration,
    pub(in crate::testkit::cluster) share_heartbeat_interval: Duration,
    pub(in crate::testkit::cluster) share_session_timeout: Duration,
    pub(in crate::testkit::cluster) lock_duration: Duration,
    pub(in crate::testkit::cluster) max_locks: usize,
    pub(in crate::testkit::cluster) max_deliveries: i16,
    pub(in crate::testkit::cluster) starts_at_earliest: bool,
    pub(in crate::testkit::cluster) reads_committed: bool,
}

/// The places that a topic's settings come from, the strongest first.
pub(super) struct TopicSettings<'a>([(Option<&'a Settings>, Source); 3]);

impl TopicSettings<'_> {
    pub(super) fn look_up(&self, name: &str) -> (&str, Source) {
        let set = self.0.iter().find_map(|&(settings, source)| Some((settings?.get(name)?, source)));
        set.unwrap_or_else(|| (find(&TOPIC, name).default, Source::Default))
    }

    pub(super) fn number(&self, name: &str) -> i64 {
        self.look_up(name).0.parse().expect(CHECKED)
    }

    pub(super) fn has_policy(&self, policy: &str) -> bool {
        items_of(self.look_up("cleanup.policy").0).any(|item| item == policy)
    }

    pub(super) fn write_rules(&self) -> WriteRules {
        let codec = match self.look_up("compression.type").0 {
            "uncompressed" => Some(Compression::None),
            "gzip" => Some(Compression::Gzip),
            "snappy" => Some(Compression::Snappy),
            "lz4" => Some(Compression::Lz4),
            "zstd" => Some(Compression::Zstd),
            _ => None,
        };
        WriteRules {
            max_batch: self.number("max.message.bytes"),
            max_future_ms: self.number("message.timestamp.after.max.ms"),
            max_past_ms: self.number("message.timestamp.before.max.ms"),
            min_in_sync: self.number("min.insync.replicas"),
            needs_keys: self.has_policy("compact"),
            has_append_time: self.look_up("message.timestamp.type").0 == "LogAppendTime",
            codec,
        }
    }
}

/// What the settings ask of a batch.
#[derive(Clone, Copy)]
pub(super) struct WriteRules {
    pub(super) max_batch: i64,
    pub(super) max_future_ms: i64,
    pub(super) max_past_ms: i64,
    pub(super) min_in_sync: i64,
    pub(super) needs_keys: bool,
    pub(super) has_append_time: bool,
    /// `None` keeps the producer's.
    pub(super) codec: Option<Compression>,
}
