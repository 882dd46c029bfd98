//! Deals the assigned partitions out to the sessions with their leaders.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::client::Network;
use crate::common::{NodeId, TopicPartition, set_of};
use crate::group::{Stalls, TopicNames};
use crate::share::ledger::PartitionId;
use crate::share::session::Session;

#[derive(Default)]
pub(super) struct Routing {
    assignment: BTreeSet<PartitionId>,
    /// The subscribed topics. The assignment lags behind a change of them.
    topics: Option<TopicNames>,
    /// The metadata's version when the partitions were last dealt out, unless something else has changed since.
    routed_at: Option<u64>,
    last_session: u64,
}

impl Routing {
    pub(super) fn assignment(&self) -> &BTreeSet<PartitionId> {
        &self.assignment
    }

    pub(super) fn wants(&self, topic: &str) -> bool {
        self.topics.as_ref().is_some_and(|topics| topics.contains(topic))
    }

    pub(super) fn set_assignment(&mut self, assignment: BTreeSet<PartitionId>) {
        self.assignment = assignment;
        self.routed_at = None;
    }

    pub(super) fn set_topics(&mut self, topics: Option<TopicNames>) {
        self.topics = topics;
        self.routed_at = None;
    }

    pub(super) fn on_leader_hint(&mut self) {
        self.routed_at = None;
    }

    pub(super) fn next_session_serial(&mut self) -> u64 {
        self.last_session += 1;
        self.last_session
    }

    pub(super) fn route(
        &mut self,
        sessions: &mut BTreeMap<NodeId, Session>,
        stalls: &mut Stalls,
        network: &mut Network,
    ) {
        let version = network.metadata().version();
        if self.routed_at.replace(version) == Some(version) {
            return;
        }
        for session in sessions.values_mut() {
            session.wanted.clear();
        }
        let cluster = network.cluster();
        let mut is_complete = true;
        for id in set_of(self.assignment.iter().map(|&(topic_id, _)| topic_id)) {
            let name = cluster.topic_by_id(id).map(|topic| Arc::<str>::from(topic.name()));
            is_complete &= name.is_some();
            let Some(name) = name.filter(|name| self.wants(name)) else { continue };
            for &(_, index) in self.assignment.range((id, 0)..=(id, i32::MAX)) {
                let partition = TopicPartition::sharing(&name, index);
                let Some(leader) = cluster.leader(&name, index) else {
                    is_complete = false;
                    stalls.on_wait(&partition, network.now());
                    continue;
                };
                let session = sessions.entry(leader.id()).or_insert_with(|| {
                    self.last_session += 1;
                    Session::new(leader.clone(), self.last_session)
                });
                session.node = leader.clone();
                session.wanted.insert((id, index), partition);
            }
        }
        stalls.retain(|partition| {
            let topic = cluster.topic(partition.topic());
            topic.is_some_and(|topic| self.assignment.contains(&(topic.id(), partition.partition)))
        });
        if !is_complete {
            network.metadata_mut().request_update();
        }
    }
}
