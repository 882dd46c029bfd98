use std::collections::BTreeSet;

use regex_lite::Regex;

use super::UsageError;
use crate::client::Cluster;
use crate::common::is_legal_topic_name;

/// Where the consumer's partitions come from.
#[derive(Default)]
pub(super) enum Subscription {
    #[default]
    None,
    /// From `assign`.
    Manual,
    Topics(BTreeSet<String>),
    Pattern {
        source: String,
        regex: Regex,
        /// `None` until the cluster's topics have come.
        matched: Option<BTreeSet<String>>,
    },
}

impl Subscription {
    pub(super) fn named(topics: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, UsageError> {
        let topics = topics.into_iter().map(|name| legal(name.as_ref()).map(|()| name.as_ref().to_owned()));
        let topics = topics.collect::<Result<BTreeSet<_>, _>>()?;
        Ok(if topics.is_empty() { Self::None } else { Self::Topics(topics) })
    }

    pub(super) fn pattern(source: &str) -> Result<Self, UsageError> {
        // Checked alone first, since a stray bracket could pair up with ours.
        let regex = Regex::new(source).and_then(|_| Regex::new(&format!("^(?:{source})$")));
        match regex {
            Ok(_) if source.is_empty() => Err(UsageError::InvalidPattern("it is empty".to_owned())),
            Ok(regex) => Ok(Self::Pattern { source: source.to_owned(), regex, matched: None }),
            Err(error) => Err(UsageError::InvalidPattern(error.to_string())),
        }
    }

    pub(super) fn is_manual(&self) -> bool {
        matches!(self, Self::Manual)
    }

    pub(super) fn is_in_group(&self) -> bool {
        matches!(self, Self::Topics(_) | Self::Pattern { .. })
    }

    /// The topics that it names or matches, once that is known.
    pub(super) fn topics(&self) -> Option<&BTreeSet<String>> {
        match self {
            Self::Topics(topics) => Some(topics),
            Self::Pattern { matched, .. } => matched.as_ref(),
            Self::None | Self::Manual => None,
        }
    }

    /// Whether it is a pattern that matches this name.
    pub(super) fn matches(&self, topic: &str) -> bool {
        matches!(self, Self::Pattern { regex, .. } if regex.is_match(topic))
    }

    /// For a cluster whose topics have all been fetched.
    pub(super) fn match_topics(&mut self, cluster: &Cluster, exclude_internal: bool) {
        if let Self::Pattern { regex, matched, .. } = self {
            let topics = cluster
                .topics()
                .filter(|topic| !(exclude_internal && topic.is_internal()) && regex.is_match(topic.name()));
            *matched = Some(topics.map(|topic| topic.name().to_owned()).collect());
        }
    }
}

pub(super) fn legal(topic: &str) -> Result<(), UsageError> {
    if is_legal_topic_name(topic) {
        Ok(())
    } else {
        Err(UsageError::InvalidTopic(topic.chars().take(300).collect()))
    }
}
