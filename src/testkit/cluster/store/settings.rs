//! Topics' settings.
//!
//! A setting that was accepted and then ignored would let a test pass that Kafka fails. So only those are taken that
//! act here, or that in Kafka act at some later time which no client can count on.

use std::collections::BTreeMap;

use crate::common::Escaped;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{CreatableConfig, DescribedConfig};

const SET_FOR_TOPIC: i8 = 1;
const DEFAULT: i8 = 5;
const MAX_VALUE: usize = 64;

enum Kind {
    Number { min: i64, max: i64 },
    Ratio,
    OneOf(&'static [&'static str]),
    ListOf(&'static [&'static str]),
}

const fn int(min: i64) -> Kind {
    Kind::Number { min, max: i32::MAX as i64 }
}

const fn long(min: i64) -> Kind {
    Kind::Number { min, max: i64::MAX }
}

/// Each name, with Kafka's default.
static KNOWN: [(&str, &str, Kind); 15] = [
    ("cleanup.policy", "delete", Kind::ListOf(&["compact", "delete"])),
    ("compression.type", "producer", Kind::OneOf(&["producer"])),
    ("delete.retention.ms", "86400000", long(0)),
    ("max.compaction.lag.ms", "9223372036854775807", long(1)),
    ("max.message.bytes", "1048588", int(0)),
    ("message.timestamp.after.max.ms", "3600000", long(0)),
    ("message.timestamp.type", "CreateTime", Kind::OneOf(&["CreateTime"])),
    ("min.cleanable.dirty.ratio", "0.5", Kind::Ratio),
    ("min.compaction.lag.ms", "0", long(0)),
    ("min.insync.replicas", "1", int(1)),
    ("retention.bytes", "-1", long(i64::MIN)),
    ("retention.ms", "604800000", long(-1)),
    ("segment.bytes", "1073741824", int(1 << 20)),
    ("segment.ms", "604800000", long(1)),
    ("unclean.leader.election.enable", "false", Kind::OneOf(&["true", "false"])),
];

/// A code and its explanation.
pub(super) type Refusal = (ErrorCode, Option<String>);

/// Those that have been set for one topic.
#[derive(Clone, Default)]
pub(super) struct Settings(BTreeMap<&'static str, String>);

/// What the settings ask of a batch.
#[derive(Clone, Copy)]
pub(super) struct WriteRules {
    pub(super) max_batch: i64,
    pub(super) max_future_ms: i64,
    pub(super) min_in_sync: i64,
    pub(super) needs_keys: bool,
}

impl Settings {
    pub(super) fn of(given: &[CreatableConfig]) -> Result<Self, Refusal> {
        let mut settings = Self::default();
        given.iter().try_for_each(|it| settings.change(&it.name, 0, it.value.as_deref()))?;
        Ok(settings)
    }

    fn get(&self, name: &str) -> &str {
        let default = || KNOWN.iter().find(|known| known.0 == name).map_or("", |known| known.1);
        self.0.get(name).map_or_else(default, String::as_str)
    }

    pub(super) fn write_rules(&self) -> WriteRules {
        let number = |name: &str| self.get(name).parse().expect("it was checked when it was set");
        WriteRules {
            max_batch: number("max.message.bytes"),
            max_future_ms: number("message.timestamp.after.max.ms"),
            min_in_sync: number("min.insync.replicas"),
            needs_keys: self.get("cleanup.policy").contains("compact"),
        }
    }

    pub(super) fn allows_deletion(&self) -> bool {
        self.get("cleanup.policy") != "compact"
    }

    /// The operations are set, delete, append and subtract.
    pub(super) fn change(&mut self, name: &str, operation: i8, value: Option<&str>) -> Result<(), Refusal> {
        let refusal = |problem: &str| {
            (
                ErrorCode::INVALID_CONFIG,
                Some(format!("the embedded cluster {problem} {:.255}", Escaped(name).to_string())),
            )
        };
        let (name, _, kind) =
            KNOWN.iter().find(|known| known.0 == name).ok_or_else(|| refusal("has no topic setting"))?;
        let mut items = Vec::from_iter(items_of(self.get(name)));
        let value = match (operation, value.map(str::trim).filter(|value| value.len() <= MAX_VALUE), kind) {
            (1, ..) => return Ok(_ = self.0.remove(name)),
            (0, Some(value), _) => Some(value.to_owned()),
            (2 | 3, Some(value), Kind::ListOf(_)) => {
                for item in items_of(value) {
                    match operation {
                        2 if !items.contains(&item) => items.push(item),
                        2 => {}
                        _ => items.retain(|&other| other != item),
                    }
                }
                Some(items.join(","))
            }
            _ => None,
        };
        let value =
            value.filter(|value| kind.allows(value)).ok_or_else(|| refusal("cannot take this value for"))?;
        self.0.insert(name, value);
        Ok(())
    }

    pub(super) fn describe(&self, wanted: &[String]) -> Vec<DescribedConfig> {
        let names = KNOWN.iter().map(|known| known.0);
        let entry = |name: &str| {
            let source = if self.0.contains_key(name) { SET_FOR_TOPIC } else { DEFAULT };
            DescribedConfig::default().name(name).value(self.get(name)).config_source(source)
        };
        names.filter(|name| wanted.is_empty() || wanted.iter().any(|key| key == name)).map(entry).collect()
    }
}

impl Kind {
    fn allows(&self, value: &str) -> bool {
        match *self {
            Self::Number { min, max } => value.parse().is_ok_and(|number: i64| (min..=max).contains(&number)),
            Self::Ratio => value.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio)),
            Self::OneOf(words) => words.contains(&value),
            Self::ListOf(words) => items_of(value).all(|item| words.contains(&item)),
        }
    }
}

fn items_of(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
