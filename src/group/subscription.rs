use std::collections::BTreeSet;
use std::sync::Arc;

use regex_lite::Regex;

use super::UsageError;
use crate::client::Cluster;
use crate::common::{is_legal_topic_name, set_of};

/// Two clones of one set compare equal at once, so a turn can look for a change without reading every name.
pub(crate) type TopicNames = Arc<BTreeSet<String>>;

/// Where the consumer's partitions come from.
#[derive(Default)]
pub(crate) enum Subscription {
    #[default]
    None,
    /// From `assign`.
    Manual,
    Topics(TopicNames),
    Pattern {
        /// What the whole name must match, which is also how a KIP-848 broker reads it.
        source: String,
        regex: Regex,
        /// Whether it leaves out Kafka's own topics, unless the settings say otherwise.
        excludes_internal: bool,
        /// `None` until the cluster's topics have come.
        matched: Option<TopicNames>,
    },
}

impl Subscription {
    pub(crate) fn named(topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, UsageError> {
        let topics =
            topics.into_iter().map(|name| check_topic_name(name.as_ref()).map(|()| name.as_ref().to_owned()));
        let topics = topics.collect::<Result<BTreeSet<_>, _>>()?;
        Ok(if topics.is_empty() { Self::None } else { Self::Topics(topics.into()) })
    }

    /// Java's kind, which must match the whole name.
    pub(crate) fn pattern(source: &str) -> Result<Self, UsageError> {
        check_alone(source)?;
        let regex = compile(&format!("^(?:{source})$"))?;
        Ok(Self::Pattern { source: source.to_owned(), regex, excludes_internal: true, matched: None })
    }

    /// librdkafka's kind, which may match any part of the name, and of any topic.
    pub(crate) fn search(source: &str) -> Result<Self, UsageError> {
        check_alone(source)?;
        // A `^` or a `$` inside still holds, since the `.*` beside it can then match nothing.
        let source = format!(".*(?:{source}).*");
        let regex = compile(&format!("^{source}$"))?;
        Ok(Self::Pattern { source, regex, excludes_internal: false, matched: None })
    }

    pub(crate) fn is_manual(&self) -> bool {
        matches!(self, Self::Manual)
    }

    pub(crate) fn is_in_group(&self) -> bool {
        matches!(self, Self::Topics(_) | Self::Pattern { .. })
    }

    /// The topics that it names or matches, once that is known.
    pub(crate) fn topics(&self) -> Option<&TopicNames> {
        match self {
            Self::Topics(topics) => Some(topics),
            Self::Pattern { matched, .. } => matched.as_ref(),
            Self::None | Self::Manual => None,
        }
    }

    /// Whether it is a pattern that matches this name.
    pub(crate) fn matches(&self, topic: &str) -> bool {
        matches!(self, Self::Pattern { regex, .. } if regex.is_match(topic))
    }

    /// For a cluster whose topics have all been fetched.
    pub(crate) fn match_topics(&mut self, cluster: &Cluster, exclude_internal: Option<bool>) {
        if let Self::Pattern { regex, excludes_internal, matched, .. } = self {
            let exclude_internal = exclude_internal.unwrap_or(*excludes_internal);
            let topics = cluster
                .topics()
                .filter(|topic| !(exclude_internal && topic.is_internal()) && regex.is_match(topic.name()));
            let names = set_of(topics.map(|topic| topic.name().to_owned()));
            if matched.as_deref() != Some(&names) {
                *matched = Some(names.into());
            }
        }
    }
}

/// A pattern is checked before it is wrapped, since a stray bracket could pair up with ours.
fn check_alone(pattern: &str) -> Result<(), UsageError> {
    if pattern.is_empty() {
        return Err(UsageError::InvalidPattern("it is empty".to_owned()));
    }
    compile(pattern).map(drop)
}

fn compile(pattern: &str) -> Result<Regex, UsageError> {
    Regex::new(pattern).map_err(|error| UsageError::InvalidPattern(error.to_string()))
}

pub(crate) fn check_topic_name(topic: &str) -> Result<(), UsageError> {
    if is_legal_topic_name(topic) {
        Ok(())
    } else {
        Err(UsageError::InvalidTopic(topic.chars().take(300).collect()))
    }
}
