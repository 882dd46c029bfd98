//! The group coordinator, for classic groups, those of KIP-848 and share groups.

mod admin;
mod classic;
mod commits;
mod consumer;
mod coordinator;
mod group;
mod offset_requests;
mod reply;
mod roster;
mod share;
mod surroundings;
mod transactional;

pub(super) use coordinator::GroupCoordinator;
use group::Group;
pub(super) use share::ShareFetches;
use surroundings::{MAX_MEMBERS, OVERHEAD, PartitionId, Surroundings, millis};

use super::request::require;
