//! The group coordinator, for classic groups and those of KIP-848.

mod admin;
mod classic;
mod commits;
mod consumer;
mod coordinator;
mod group;
mod offset_requests;
mod reply;
mod roster;
mod surroundings;
mod transactional;

pub(super) use coordinator::GroupCoordinator;
use group::Group;
use surroundings::{MAX_MEMBERS, OVERHEAD, PartitionId, Surroundings, millis};

use super::request::require;
