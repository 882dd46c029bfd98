//! Gives each partition a position, and validates it against each new leader's log.

mod leader_calls;
mod origins;
mod positions;

pub(super) use leader_calls::{LeaderCalls, OffsetAt};
pub(super) use origins::{Marks, Origins};
pub(super) use positions::Positions;
