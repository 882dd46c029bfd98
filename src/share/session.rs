//! The share session with one broker: its epoch, its partitions, and the requests that it makes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::ledger::{Entries, Entry, PartitionId};
use crate::client::{Node, RequestFuture};
use crate::common::{Retry, TopicPartition, Uuid, map_of};
use crate::protocol::messages::*;

pub(super) struct Session {
    pub(super) node: Node,
    /// No two sessions share one, nor does one that has started again.
    pub(super) serial: u64,
    /// The next request's. At 0 the broker has no session for us.
    pub(super) epoch: i32,
    /// The assigned partitions that this broker leads.
    pub(super) wanted: BTreeMap<PartitionId, TopicPartition>,
    /// Those that the broker fetches for us.
    pub(super) members: BTreeMap<PartitionId, TopicPartition>,
    /// Those that it has been told to forget, until it has answered such a fetch well.
    forgetting: BTreeSet<PartitionId>,
    /// The last fetch has not been answered well, so it is not known which of its changes the broker took in.
    is_in_doubt: bool,
    pub(super) in_flight: Option<InFlight>,
    /// When it was last fetched from, as a count of fetches.
    pub(super) last_fetch: u64,
    pub(super) next_renewal: Option<Instant>,
    /// It holds back fetches alone.
    pub(super) retry: Retry,
}

pub(super) struct InFlight {
    pub(super) call: Call,
    pub(super) entries: Entries,
}

pub(super) enum Call {
    Fetch {
        future: RequestFuture<ShareFetchResponse>,
        sent_at: Instant,
        /// The last time that the response was seen not to have come.
        awaited_at: Instant,
        max_bytes: usize,
        max_records: usize,
    },
    Acknowledge {
        future: RequestFuture<ShareAcknowledgeResponse>,
        closes: bool,
    },
}

impl InFlight {
    pub(super) fn is_done(&self) -> bool {
        match &self.call {
            Call::Fetch { future, .. } => future.is_done(),
            Call::Acknowledge { future, .. } => future.is_done(),
        }
    }
}

impl Session {
    pub(super) fn new(node: Node, serial: u64) -> Self {
        Self {
            node,
            serial,
            epoch: 0,
            wanted: BTreeMap::new(),
            members: BTreeMap::new(),
            forgetting: BTreeSet::new(),
            is_in_doubt: false,
            in_flight: None,
            last_fetch: 0,
            next_renewal: None,
            retry: Retry::default(),
        }
    }

    pub(super) fn restart(&mut self, serial: u64) {
        log::debug!("the share session with {} starts again", self.node);
        self.serial = serial;
        self.epoch = 0;
        self.members.clear();
        self.forgetting.clear();
    }

    pub(super) fn on_fetched(&mut self) {
        self.is_in_doubt = false;
        self.forgetting.clear();
    }

    pub(super) fn advance_epoch(&mut self) {
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
    }

    /// The bytes and the records that the fetch in flight has asked for.
    pub(super) fn asked(&self) -> (usize, usize) {
        match self.in_flight {
            Some(InFlight { call: Call::Fetch { max_bytes, max_records, .. }, .. }) => {
                (max_bytes, max_records)
            }
            _ => (0, 0),
        }
    }

    /// Lists what has changed, and the partitions with `entries`. Those must all be wanted, since listing one adds it.
    pub(super) fn fetch_request(&mut self, entries: &Entries) -> ShareFetchRequest {
        let gone = self.members.extract_if(.., |id, _| !self.wanted.contains_key(id));
        self.forgetting.extend(gone.map(|(id, _)| id));
        self.forgetting.retain(|id| !self.wanted.contains_key(id));
        let forgotten = by_topic_id(self.forgetting.iter().copied())
            .map(|(id, partitions)| TopicIdPartitions::default().topic_id(id).partitions(partitions));
        let forgotten = Vec::from_iter(forgotten);

        let mut listed = map_of(entries.0.iter().map(|(origin, said)| (origin.id(), batches(said))));
        let lists_all = std::mem::replace(&mut self.is_in_doubt, true);
        if lists_all || self.members.len() < self.wanted.len() {
            for (&id, partition) in &self.wanted {
                if self.members.insert(id, partition.clone()).is_none() || lists_all {
                    listed.entry(id).or_default();
                }
            }
        }
        let partitions = listed.into_iter().map(|((topic_id, index), batches)| {
            (topic_id, ShareFetchPartition::default().partition_index(index).acknowledgement_batches(batches))
        });
        let topics = by_topic_id(partitions)
            .map(|(id, partitions)| ShareFetchTopic::default().topic_id(id).partitions(partitions));
        ShareFetchRequest::default()
            .share_session_epoch(self.epoch)
            .topics(Vec::from_iter(topics))
            .forgotten_topics_data(forgotten)
    }

    pub(super) fn acknowledge_request(&self, entries: &Entries, closes: bool) -> ShareAcknowledgeRequest {
        let partitions = entries.0.iter().map(|(origin, said)| {
            let partition = ShareAcknowledgePartition::default().partition_index(origin.partition.partition);
            (origin.topic_id, partition.acknowledgement_batches(batches(said)))
        });
        let topics = by_topic_id(partitions)
            .map(|(id, partitions)| ShareAcknowledgeTopic::default().topic_id(id).partitions(partitions));
        ShareAcknowledgeRequest::default()
            .share_session_epoch(if closes { -1 } else { self.epoch })
            .is_renew_ack(entries.are_renewals())
            .topics(Vec::from_iter(topics))
    }
}

fn batches(entries: &[Entry]) -> Vec<AcknowledgementBatch> {
    let batch = |(offsets, verdict): &Entry| {
        AcknowledgementBatch::default()
            .first_offset(offsets.start)
            .last_offset(offsets.end - 1)
            .acknowledge_types(vec![verdict.code()])
    };
    entries.iter().map(batch).collect()
}

fn by_topic_id<T>(items: impl Iterator<Item = (Uuid, T)>) -> impl Iterator<Item = (Uuid, Vec<T>)> {
    let mut topics = BTreeMap::<Uuid, Vec<T>>::new();
    for (id, item) in items {
        topics.entry(id).or_default().push(item);
    }
    topics.into_iter()
}
