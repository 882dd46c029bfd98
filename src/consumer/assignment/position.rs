//! Where a partition is read from, or what is needed to know that.

use std::fmt;

use crate::client::OffsetQuery;
use crate::common::Retry;
use crate::fetch::{Buffer, FetchPosition};

/// With `must_commit`, a restart could not find the same start again, so it is committed before any record is returned.
pub(crate) enum Position {
    /// It starts at the committed offset, if there is one.
    New,
    AwaitingCommitted,
    /// It goes where `offset_reset` says.
    Unset {
        must_commit: bool,
    },
    Resetting {
        reset: Reset,
        must_commit: bool,
    },
    /// The leader is to confirm that its log has what came before this.
    Validating(FetchPosition),
    Fetching(Fetching),
    /// After an error until a seek, and while the partition is being revoked.
    Stopped(Option<FetchPosition>),
}

/// All of this is dropped when the position jumps.
pub(crate) struct Fetching {
    /// The next record to return to the application.
    pub(super) next: FetchPosition,
    pub(super) buffer: Buffer,
    pub(super) retry: Retry,
    /// A fetch from this position has shown the end of the log.
    pub(super) has_seen_end: bool,
}

/// A position that the leader is to look up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reset {
    /// A timestamp as ListOffsets takes it.
    To(i64),
    /// No record was that recent, so the end is wanted. One may be written before the end is known, though.
    EndFor(i64),
    /// So the time is looked up once more, with that end to fall back on.
    Again { timestamp: i64, end: i64 },
    /// The end, for a group that began to read at this time. If the answer is late, records written since are looked up.
    EndAsOf(i64),
    /// This offset was out of range. If retention has passed it, the oldest record is next.
    StartIfAfter(i64),
    /// Otherwise it should lie beyond the end, and the end is next.
    EndIfBefore(i64),
}

impl Reset {
    pub(crate) fn to(query: OffsetQuery) -> Self {
        Self::To(query.timestamp())
    }

    /// What to ask ListOffsets for.
    pub(crate) fn timestamp(self) -> i64 {
        match self {
            Self::To(timestamp) | Self::Again { timestamp, .. } => timestamp,
            Self::EndFor(_) | Self::EndAsOf(_) | Self::EndIfBefore(_) => OffsetQuery::End.timestamp(),
            Self::StartIfAfter(_) => OffsetQuery::Beginning.timestamp(),
        }
    }
}

impl Position {
    pub(crate) fn fetching(next: FetchPosition) -> Self {
        Self::Fetching(Fetching {
            next,
            buffer: Buffer::default(),
            retry: Retry::default(),
            has_seen_end: false,
        })
    }

    /// Only a position that has a leader epoch can be validated.
    pub(super) fn at(next: FetchPosition) -> Self {
        if next.epoch.is_some() { Self::Validating(next) } else { Self::fetching(next) }
    }

    /// The next record to return to the application, if that is known.
    pub(crate) fn next(&self) -> Option<FetchPosition> {
        match *self {
            Self::Validating(next) | Self::Fetching(Fetching { next, .. }) => Some(next),
            Self::Stopped(next) => next,
            Self::New | Self::AwaitingCommitted | Self::Unset { .. } | Self::Resetting { .. } => None,
        }
    }

    /// Whether it waits for a broker, or is about to.
    pub(crate) fn is_pending(&self) -> bool {
        !matches!(self, Self::Fetching(_) | Self::Stopped(_))
    }

    /// The same position, with nothing fetched or asked.
    pub(super) fn afresh(&self) -> Self {
        match *self {
            Self::New | Self::AwaitingCommitted => Self::New,
            Self::Unset { must_commit } => Self::Unset { must_commit },
            Self::Resetting { reset, must_commit } => Self::Resetting { reset, must_commit },
            Self::Validating(next) => Self::Validating(next),
            Self::Fetching(Fetching { next, .. }) => Self::fetching(next),
            Self::Stopped(next) => Self::Stopped(next),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::New | Self::AwaitingCommitted => f.write_str("waiting for its committed offset"),
            Self::Unset { .. } => f.write_str("without a position"),
            Self::Resetting { reset, .. } => write!(f, "being reset: {reset:?}"),
            Self::Validating(next) => write!(f, "validating offset {}", next.offset),
            Self::Fetching(fetching) => write!(f, "fetching from offset {}", fetching.next.offset),
            Self::Stopped(_) => f.write_str("stopped"),
        }
    }
}
