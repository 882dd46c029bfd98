//! The topics that a member wants, by name and by pattern.

use std::collections::BTreeSet;

use regex_lite::Regex;

use crate::protocol::ErrorCode;
use crate::protocol::messages::ConsumerGroupHeartbeatRequest;
use crate::testkit::cluster::groups::OVERHEAD;
use crate::testkit::cluster::pattern::{MAX_PATTERN_BYTES, compile};

#[derive(Default)]
pub(super) struct Subscription {
    names: BTreeSet<String>,
    /// Kept, since the table asks for it at every request.
    names_size: usize,
    pattern: Option<Regex>,
}

/// The parts of a subscription that one heartbeat sets.
pub(super) struct Change {
    names: Option<BTreeSet<String>>,
    pattern: Option<Option<Regex>>,
}

impl Change {
    pub(super) fn of(request: &ConsumerGroupHeartbeatRequest) -> Result<Self, ErrorCode> {
        Ok(Self {
            names: request.subscribed_topic_names.as_ref().map(|names| names.iter().cloned().collect()),
            pattern: request.subscribed_topic_regex.as_deref().map(compile).transpose()?,
        })
    }

    pub(super) fn size(&self) -> usize {
        self.names.iter().flatten().map(|name| OVERHEAD + name.len()).sum()
    }
}

impl Subscription {
    /// Gives whether anything is different now.
    pub(super) fn apply(&mut self, change: Change) -> bool {
        let mut is_different = false;
        let names_size = change.size();
        if let Some(names) = change.names {
            is_different |= names != self.names;
            self.names = names;
            self.names_size = names_size;
        }
        if let Some(pattern) = change.pattern {
            is_different |= pattern.as_ref().map(Regex::as_str) != self.pattern.as_ref().map(Regex::as_str);
            self.pattern = pattern;
        }
        is_different
    }

    /// The names, and the pattern as it was given.
    pub(super) fn parts(&self) -> (Vec<String>, Option<&str>) {
        let pattern =
            self.pattern.as_ref().and_then(|whole| whole.as_str().strip_prefix("^(?:")?.strip_suffix(")$"));
        (self.names.iter().cloned().collect(), pattern)
    }

    pub(super) fn includes(&self, topic: &str) -> bool {
        self.names.contains(topic) || self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(topic))
    }

    pub(super) fn size(&self) -> usize {
        self.names_size
            + self.pattern.as_ref().map_or(0, |pattern| pattern.as_str().len() + MAX_PATTERN_BYTES)
    }
}
