//! The application's own queries for offsets.

use std::collections::{BTreeMap, BTreeSet};

use super::assignment::Generation;
use super::position::{LeaderCalls, OffsetAt};
use super::{Event, FoundOffsets};
use crate::client::{Expiry, IsolationLevel, Network, OffsetQuery, TopicMetadata};
use crate::common::{OperationId, Retry, TopicPartition};
use crate::group::{Events, OperationError, Stalls};

#[derive(Default)]
pub(super) struct Queries {
    open: Vec<Query>,
    started: u64,
}

struct Query {
    id: OperationId,
    expiry: Expiry,
    calls: LeaderCalls<OffsetAt>,
    topics: BTreeSet<String>,
    count: usize,
    found: FoundOffsets,
}

impl Queries {
    pub(super) fn start(
        &mut self,
        id: OperationId,
        wanted: BTreeMap<TopicPartition, OffsetQuery>,
        isolation_level: IsolationLevel,
        expiry: Expiry,
    ) {
        let count = wanted.len();
        let topics = wanted.keys().map(|partition| partition.topic().to_owned()).collect();
        let mut calls = LeaderCalls::default();
        for (partition, query) in wanted {
            let question =
                OffsetAt { timestamp: query.timestamp(), isolation_level, generation: Generation::default() };
            calls.ask(partition, question, Retry::default());
        }
        self.started += 1;
        self.open.push(Query { id, expiry, calls, topics, count, found: FoundOffsets::new() });
    }

    /// It changes whenever a query starts or ends.
    pub(super) fn version(&self) -> (u64, usize) {
        (self.started, self.open.len())
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = &str> {
        self.open.iter().flat_map(|query| &query.topics).map(String::as_str)
    }

    pub(super) fn advance(&mut self, stalls: &mut Stalls, network: &mut Network, events: &mut Events<Event>) {
        self.open.retain_mut(|query| {
            let Some(result) = query.advance(stalls, network).transpose() else { return true };
            events.push(Event::Offsets { id: query.id, result });
            false
        });
    }

    pub(super) fn fail_all(&mut self, error: &OperationError, events: &mut Events<Event>) {
        for query in self.open.drain(..) {
            events.push(Event::Offsets { id: query.id, result: Err(error.clone()) });
        }
    }
}

impl Query {
    fn advance(
        &mut self,
        stalls: &mut Stalls,
        network: &mut Network,
    ) -> Result<Option<FoundOffsets>, OperationError> {
        for reply in self.calls.collect(stalls, network) {
            self.found.insert(reply.partition, reply.result?);
        }
        if self.found.len() == self.count {
            return Ok(Some(std::mem::take(&mut self.found)));
        }
        let mut errors = self
            .topics
            .iter()
            .filter_map(|name| network.cluster().topic(name).and_then(TopicMetadata::error));
        if let Some(code) = errors.find(|code| !code.is_retriable()) {
            return Err(code.into());
        } else if network.has_passed(self.expiry.at) {
            let last = self.calls.last_error().cloned();
            return Err(OperationError::timed_out(self.expiry.timeout, last, network.client()));
        }
        self.calls.send(network);
        Ok(None)
    }
}
