//! Keeps the metadata of the topics in use coming, and reports what keeps it from coming.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::{ClientEvent, ConsumerError, Events, Notice};
use crate::client::{Checkup, Metadata, MetadataError, Network, ProblemKind, TopicMetadata};
use crate::common::Escaped;
use crate::protocol::ErrorCode;

#[derive(Default)]
pub(crate) struct TopicTracker {
    /// Each topic that the client is asked to fetch, with the error that was last reported for it and when.
    tracked: BTreeMap<String, Option<(ErrorCode, Instant)>>,
    /// The version of the metadata that was last looked at.
    version: u64,
    /// The request whose response will be the first to list every topic, while a pattern is subscribed to.
    listing: Option<u64>,
    has_reported_failure: bool,
}

impl TopicTracker {
    pub(crate) fn track(&mut self, wanted: &BTreeSet<&str>, has_pattern: bool, metadata: &mut Metadata) {
        metadata.set_all_topics(has_pattern);
        self.listing = has_pattern.then(|| self.listing.unwrap_or_else(|| metadata.covering_request()));
        for (name, _) in self.tracked.extract_if(.., |name, _| !wanted.contains(name.as_str())) {
            metadata.remove_topic(&name);
        }
        for &name in wanted {
            metadata.add_topic(name);
            self.tracked.entry(name.to_owned()).or_default();
        }
    }

    /// Whether the metadata lists every topic of the cluster, as a pattern needs.
    pub(crate) fn has_listing(&self, metadata: &Metadata) -> bool {
        self.listing.is_some_and(|request| metadata.has_applied(request))
    }

    /// Returns whether an update has come, and reports each topic that has a new error in it.
    pub(crate) fn take_update(&mut self, network: &Network, events: &mut Events<impl ClientEvent>) -> bool {
        let metadata = network.metadata();
        if self.version == metadata.version() {
            return false;
        }
        self.version = metadata.version();
        self.has_reported_failure = false;
        let if_unlisted = self.has_listing(metadata).then_some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        for (name, reported) in &mut self.tracked {
            let error = metadata.cluster().topic(name).map_or(if_unlisted, TopicMetadata::error);
            if error == reported.map(|(code, _)| code) {
                continue;
            }
            match error {
                Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                    events.notice(Notice::TopicMissing(name.clone()))
                }
                Some(code) if !code.is_retriable() => {
                    events.error(ConsumerError::Topic { topic: name.clone(), cause: code.into() });
                }
                _ => {}
            }
            *reported = error.map(|code| (code, network.now()));
        }
        true
    }

    pub(crate) fn check(&self, checkup: &mut Checkup<'_>) {
        for (name, &reported) in &self.tracked {
            if let Some((code, since)) = reported {
                checkup.add(
                    ProblemKind::Stalled,
                    since,
                    format_args!("topic {} is not readable: {code}", Escaped(name)),
                );
            }
        }
    }

    /// Returns an error that keeps all metadata from coming, each time that there is one. It is reported only once.
    pub(crate) fn take_failure(
        &mut self,
        metadata: &mut Metadata,
        events: &mut Events<impl ClientEvent>,
    ) -> Option<MetadataError> {
        let error = metadata.take_failure()?;
        if !self.has_reported_failure {
            self.has_reported_failure = true;
            events.error(ConsumerError::Metadata(error.clone()));
        }
        Some(error)
    }
}
