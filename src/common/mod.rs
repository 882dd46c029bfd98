//! What every layer shares: ids, and the one way to be driven.

mod backoff;
mod escape;
mod group;
mod ids;
mod latency;
mod life;
mod offset;
mod ordered;
#[cfg(unix)]
mod poll_set;
mod pollable;
mod prefetch;
mod reply;
mod shelf;
mod sliced;
mod start_mark;
mod sync;
#[cfg(any(feature = "properties", feature = "oidc", feature = "msk-iam"))]
mod text_file;
mod time;
mod topic;

pub(crate) use backoff::{Backoff, Retry};
pub(crate) use escape::{Escaped, Said, brief};
pub use group::{GroupMetadata, GroupOffsets};
pub use ids::{NodeId, OperationId, Uuid};
pub use latency::Latency;
pub(crate) use latency::LatencyHistogram;
pub(crate) use life::Life;
pub use offset::Offset;
pub(crate) use ordered::{map_of, set_of};
#[cfg(unix)]
pub use poll_set::PollSet;
#[cfg(unix)]
pub(crate) use pollable::checked_poll_fd;
pub use pollable::{Pollable, Waker};
pub(crate) use pollable::{Waiters, delegate_to_host, impl_as_fd, poll_until};
pub(crate) use prefetch::prefetch;
pub(crate) use reply::Awaited;
pub use reply::Reply;
pub(crate) use shelf::Shelf;
pub(crate) use sliced::{Sliced, Slicer};
pub(crate) use start_mark::StartMark;
pub(crate) use sync::lock;
#[cfg(any(feature = "properties", feature = "oidc", feature = "msk-iam"))]
pub(crate) use text_file::read_text;
pub(crate) use time::{LONGEST_WAIT, after, earliest, millis, wait_limit};
pub use topic::TopicPartition;
pub(crate) use topic::{MAX_TOPIC_NAME, TOPIC_NAME_RULE, by_topic, is_legal_topic_name};

/// An error from code that the user plugs in.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
