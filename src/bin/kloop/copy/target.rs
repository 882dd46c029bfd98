//! Makes the target of a copy, or checks that it can hold one.

use std::collections::BTreeMap;
use std::time::SystemTime;

use kloop::admin::{
    Admin, ConfigEntry, ConfigResource, ConfigSource, IsolationLevel, NewTopic, TopicPartition,
};
use kloop::protocol::ErrorCode;

use crate::arguments::{Copy, Place};
use crate::configs::entries_of;
use crate::console::tell;
use crate::offsets::{self, for_topic};
use crate::result::Result;
use crate::settings::PATIENCE;

/// A new target always gets the source's values of these, since its cluster's defaults might drop records.
const KEEPING: [&str; 5] =
    ["cleanup.policy", "delete.retention.ms", "min.compaction.lag.ms", "retention.bytes", "retention.ms"];
/// It gets these where the source does not have Kafka's default.
const TAKING: [&str; 5] = [
    "compression.type",
    "max.compaction.lag.ms",
    "max.message.bytes",
    "message.timestamp.after.max.ms",
    "segment.ms",
];

struct Settings(BTreeMap<String, ConfigEntry>);

impl Settings {
    fn of(admin: &mut Admin, topic: &str) -> Result<Self> {
        entries_of(admin, ConfigResource::Topic(topic.to_owned())).map(Self)
    }

    /// Reading and writing take no right to see them.
    fn as_far_as_visible(admin: &mut Admin, topic: &str) -> Self {
        Self::of(admin, topic).unwrap_or(Self(BTreeMap::new()))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.value.as_deref()
    }

    /// `None` for no limit too.
    fn limit(&self, key: &str) -> Option<u64> {
        self.text(key)?.parse().ok()
    }

    fn has_policy(&self, policy: &str) -> bool {
        self.text("cleanup.policy").is_some_and(|policies| policies.contains(policy))
    }
}

/// Gives the size of the largest batch that the target takes, if the user may see that.
pub(super) fn prepare(
    source_admin: &mut Admin,
    admin: &mut Admin,
    partitions: &[TopicPartition],
    options: &Copy,
) -> Result<Option<u64>> {
    let Copy { source, target, .. } = options;
    let described = admin.describe_topics([target]).wait(PATIENCE).all();
    if described
        .as_ref()
        .is_err_and(|failed| failed.error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
    {
        let settings = Settings::of(source_admin, source)?;
        create(admin, target, partitions.len(), &settings)?;
        return Ok(settings.limit("max.message.bytes"));
    }
    let existing = described.map_err(for_topic)?.remove(target).expect("each item has a result");
    let cluster_id = |admin: &mut Admin| {
        admin.describe_cluster().wait(PATIENCE).map(|cluster| cluster.id().map(str::to_owned))
    };
    let topic_id = offsets::describe(source_admin, std::slice::from_ref(source))?[source].id();
    if source == target && topic_id == existing.id() && cluster_id(source_admin)? == cluster_id(admin)? {
        return Err("the source and the target are the same topic".into());
    }
    let (has, needs) = (existing.partitions().len(), partitions.len());
    if has < needs {
        return Err(format!(
            "topic {target} has {has} partitions and the source has {needs}; add some, or name a new topic"
        )
        .into());
    }
    let settings = Settings::as_far_as_visible(admin, target);
    check_that_it_keeps(&settings, source_admin, partitions, options)?;
    Ok(settings.limit("max.message.bytes"))
}

fn create(admin: &mut Admin, name: &str, partitions: usize, like: &Settings) -> Result<()> {
    let mut new =
        NewTopic::new(name).partitions(partitions as i32).config("message.timestamp.type", "CreateTime");
    for (key, entry) in &like.0 {
        if KEEPING.contains(&key.as_str())
            || TAKING.contains(&key.as_str()) && entry.source != ConfigSource::Default
        {
            new = new.config(key, entry.value.as_deref().unwrap_or_default());
        }
    }
    admin.create_topics([new]).wait(PATIENCE).all().map_err(for_topic)?;
    tell(format_args!("created topic {name}"));
    Ok(())
}

fn check_that_it_keeps(
    settings: &Settings,
    source_admin: &mut Admin,
    partitions: &[TopicPartition],
    Copy { source, target, .. }: &Copy,
) -> Result<()> {
    if settings.text("message.timestamp.type") == Some("LogAppendTime") {
        return Err(format!("topic {target} would replace the records' timestamps; set its message.timestamp.type to CreateTime").into());
    }
    let source_settings = Settings::as_far_as_visible(source_admin, source);
    let is_tighter = |key: &str| {
        let source_limit = source_settings.limit(key).filter(|_| source_settings.has_policy("delete"));
        settings
            .limit(key)
            .filter(|&limit| settings.has_policy("delete") && limit < source_limit.unwrap_or(u64::MAX))
    };
    if let Some(retention_ms) = is_tighter("retention.ms") {
        let now_ms = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
        let oldest_kept = Place::Time(now_ms.saturating_sub(retention_ms) as i64);
        if has_records_before(source_admin, partitions, oldest_kept)? {
            return Err(format!("topic {target} would delete the oldest records at once; raise its retention.ms, or name a new topic").into());
        }
    }
    if is_tighter("retention.bytes").is_some()
        || settings.has_policy("compact") && !source_settings.has_policy("compact")
    {
        tell(format_args!(
            "warning: the retention.bytes or the cleanup.policy of topic {target} may drop records that the source keeps"
        ));
    }
    Ok(())
}

fn has_records_before(admin: &mut Admin, partitions: &[TopicPartition], place: Place) -> Result<bool> {
    let firsts = offsets::resolve(admin, partitions, Place::Time(0), IsolationLevel::ReadCommitted)?;
    Ok(offsets::resolve(admin, partitions, place, IsolationLevel::ReadCommitted)? != firsts)
}
