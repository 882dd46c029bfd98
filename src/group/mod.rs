//! What both consumers need as members of a group: the coordinator, heartbeats, subscriptions, and reports to the application.

mod coordinator;
mod error;
mod events;
mod heartbeats;
mod liveness;
mod notice;
mod stalls;
mod subscription;
mod topics;

pub(crate) use coordinator::GroupCoordinator;
pub use error::{ConsumerError, OperationError, UsageError};
pub(crate) use events::{ClientEvent, Events};
pub(crate) use heartbeats::{
    Heartbeats, LEAVE_EPOCH, LEAVE_TIMEOUT, MemberState, Remedy, check_assignment_size,
};
pub(crate) use liveness::Liveness;
pub use notice::Notice;
pub(crate) use stalls::{GroupStall, Stalls};
pub(crate) use subscription::{Subscription, TopicNames, check_topic_name};
pub(crate) use topics::TopicTracker;
