//! Finds the partition whose next batch does not fit in `max_receive_size`.
//!
//! A broker sends the first batch of a response whole, whatever was asked. If that is over the limit, the connection
//! closes before any of the response is read, so nothing says whose batch it was. Each partition is then fetched alone.

use std::collections::BTreeMap;

use crate::client::{ConnectionErrorKind, RequestError};
use crate::common::TopicPartition;
use crate::network::DisconnectCause;

/// The partitions of one broker that are still to be fetched alone.
#[derive(Default)]
pub(super) struct Suspects(BTreeMap<TopicPartition, Option<usize>>);

impl Suspects {
    pub(super) fn iter(&self) -> impl Iterator<Item = &TopicPartition> {
        self.0.keys()
    }

    /// A response for these partitions was too large.
    pub(super) fn on_oversize<'a>(&mut self, partitions: impl Iterator<Item = &'a TopicPartition>) {
        self.0 = partitions.map(|partition| (partition.clone(), None)).collect();
    }

    /// The response for one partition alone was too large. Says whether that is certain, which takes the same size
    /// twice, since a length can also be damaged on the way.
    pub(super) fn is_confirmed(&mut self, partition: &TopicPartition, size: usize) -> bool {
        let is_repeat = self.0.insert(partition.clone(), Some(size)) == Some(Some(size));
        if is_repeat {
            self.clear(partition);
        }
        is_repeat
    }

    pub(super) fn clear(&mut self, partition: &TopicPartition) {
        self.0.remove(partition);
    }
}

/// The size of the response, if that is why a request failed.
pub(super) fn size_of_refused_response(error: &RequestError) -> Option<usize> {
    let RequestError::Disconnected { error, .. } = error else { return None };
    match *error.kind() {
        ConnectionErrorKind::Network(DisconnectCause::InvalidLength { claimed, .. }) => {
            claimed.try_into().ok()
        }
        _ => None,
    }
}
