use std::sync::Arc;
use std::time::Instant;

use super::change::{Change, Situation};
use super::classic::Classic;
use super::lease::Lease;
use super::modern::Modern;
use crate::client::Network;
use crate::consumer::{ConsumerConfig, GroupProtocol};
use crate::group::{GroupCoordinator, MemberState, TopicNames};
use crate::protocol::ErrorCode;

pub(crate) enum Member {
    Classic(Box<Classic>),
    Modern(Box<Modern>),
}

/// Where a member stands. If this has changed in a turn, it may be able to take another step at once.
#[derive(PartialEq)]
pub(crate) enum Stage {
    Classic { step: &'static str, generation: Option<i32>, is_settled: bool },
    Modern { state: MemberState, is_heartbeat_due: bool },
}

impl Member {
    pub(crate) fn new(protocol: GroupProtocol, config: &Arc<ConsumerConfig>, network: &mut Network) -> Self {
        let config = Arc::clone(config);
        match protocol {
            GroupProtocol::Classic => Self::Classic(Box::new(Classic::new(config, network.now()))),
            GroupProtocol::Consumer | GroupProtocol::Auto => {
                Self::Modern(Box::new(Modern::new(config, network)))
            }
        }
    }

    /// Goes on until it has to wait, or until the partitions must change. After applying that change, call it again.
    pub(crate) fn advance(
        &mut self,
        situation: &Situation<'_>,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<Change> {
        match self {
            Self::Classic(member) => member.advance(situation, coordinator, network),
            Self::Modern(member) => member.advance(situation, coordinator, network),
        }
    }

    /// A commit that was sent in `generation` has been refused with a code that bears on the membership.
    pub(crate) fn on_refused_commit(
        &mut self,
        code: ErrorCode,
        generation: i32,
        coordinator: &mut GroupCoordinator,
        network: &mut Network,
    ) -> Option<Change> {
        match self {
            Self::Classic(member) => member.on_refused_commit(code, generation, coordinator, network),
            Self::Modern(member) => {
                member.heartbeat_at_once();
                None
            }
        }
    }

    pub(crate) fn stage(&self) -> Stage {
        match self {
            Self::Classic(member) => Stage::Classic {
                step: member.step_name(),
                generation: member.identity().map(|(_, generation)| generation),
                is_settled: member.is_settled(),
            },
            Self::Modern(member) => Stage::Modern {
                state: member.heartbeats().state(),
                is_heartbeat_due: member.heartbeats().is_due_at_once(),
            },
        }
    }

    /// The member id, and the generation or the member epoch, once the coordinator has accepted the member.
    pub(crate) fn identity(&self) -> Option<(&str, i32)> {
        match self {
            Self::Classic(member) => member.identity(),
            Self::Modern(member) => Some((member.heartbeats().member_id(), member.heartbeats().epoch()?)),
        }
    }

    pub(crate) fn lease(&self) -> Option<Lease> {
        match self {
            Self::Classic(member) => member.lease(),
            Self::Modern(member) => member.lease(),
        }
    }

    /// Whether it has its assignment, with no rebalance of the whole group under way.
    pub(crate) fn is_settled(&self) -> bool {
        self.classic().map_or_else(|| self.identity().is_some(), Classic::is_settled)
    }

    /// Whether it is waiting for the coordinator, or owes it a request.
    pub(crate) fn is_busy(&self, now: Instant) -> bool {
        match self {
            Self::Classic(member) => member.is_busy(now),
            Self::Modern(member) => member.is_busy(now),
        }
    }

    pub(crate) fn is_out(&self) -> bool {
        match self {
            Self::Classic(member) => member.is_out(),
            Self::Modern(member) => member.heartbeats().state() == MemberState::Out,
        }
    }

    pub(crate) fn classic(&self) -> Option<&Classic> {
        if let Self::Classic(member) = self { Some(member) } else { None }
    }

    /// Whether a classic join or sync is under way, behind which any other request to the coordinator would wait.
    pub(crate) fn is_joining(&self) -> bool {
        self.classic().is_some_and(Classic::is_joining)
    }

    /// The topics of all members, if this one leads a classic group.
    pub(crate) fn group_topics(&self) -> Option<&TopicNames> {
        Some(self.classic()?.group_topics())
    }
}
