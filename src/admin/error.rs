use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use thiserror::Error;

use crate::client::{ConnectionError, Delivery, RequestError};
use crate::common::{Said, brief};
use crate::protocol::ErrorCode;

/// Why a call, or one item of it, failed.
#[derive(Clone, Debug)]
pub struct AdminError {
    pub(super) kind: AdminErrorKind,
    pub(super) delivery: Delivery,
}

impl AdminError {
    /// What went wrong.
    pub fn kind(&self) -> &AdminErrorKind {
        &self.kind
    }

    /// Whether the change may have been made all the same, by an attempt whose outcome is unknown. A topic that
    /// "already exists" may then be the one that this call created.
    ///
    /// It covers this client's attempts. A broker that loses its controller repeats a call unasked, and does not say so.
    pub fn delivery(&self) -> Delivery {
        self.delivery
    }

    /// The broker's error code, also where it was the last one before a timeout.
    pub fn code(&self) -> Option<ErrorCode> {
        self.kind.code()
    }

    /// Whether the same call may succeed later. Look at [`delivery`](Self::delivery) before repeating a change.
    pub fn is_retriable(&self) -> bool {
        match &self.kind {
            // Kafka calls these retriable for a client whose metadata is stale, but a call has looked afresh.
            AdminErrorKind::Broker {
                code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID,
                ..
            } => false,
            AdminErrorKind::Broker { code, .. } => code.is_retriable(),
            AdminErrorKind::Request(error) => error.is_retriable(),
            AdminErrorKind::Connection(error) => error.is_retriable(),
            AdminErrorKind::TimedOut { .. } => !self.is_authentication(),
            kind => matches!(kind, AdminErrorKind::TooManyOperations(_)),
        }
    }

    /// Whether a login or a certificate was refused.
    pub fn is_authentication(&self) -> bool {
        self.kind.is_authentication()
    }

    /// Whether the broker is too old for the call, or has the feature turned off.
    pub fn is_unsupported(&self) -> bool {
        matches!(self.kind, AdminErrorKind::Unsupported(_))
            || self.code() == Some(ErrorCode::UNSUPPORTED_VERSION)
    }
}

impl From<AdminErrorKind> for AdminError {
    fn from(kind: AdminErrorKind) -> Self {
        Self { kind, delivery: Delivery::NotWritten }
    }
}

impl fmt::Display for AdminError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.delivery {
            Delivery::NotWritten => self.kind.fmt(f),
            Delivery::PerhapsWritten => write!(f, "{}; an attempt may have taken effect", self.kind),
        }
    }
}

impl std::error::Error for AdminError {}

/// What went wrong with a call.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum AdminErrorKind {
    /// A broker refused it.
    #[error("the broker answered {code}{}{}", Said(.message.as_deref()), advice(*.code))]
    #[non_exhaustive]
    Broker {
        /// The broker's code.
        code: ErrorCode,
        /// The broker's explanation, if it gave one, cut to 512 bytes.
        message: Option<Arc<str>>,
    },
    /// The item makes no sense, so it was not sent.
    #[error("it was not sent, since {0}")]
    Invalid(Arc<str>),
    /// The broker lacks the API, or a version of it that can say what was asked.
    #[error("the broker is too old for this call, or has it turned off: {0}")]
    Unsupported(RequestError),
    /// A request got no response.
    #[error(transparent)]
    Request(RequestError),
    /// A connection is failing or silent, or its login was refused.
    #[error(transparent)]
    Connection(ConnectionError),
    /// The broker's response makes no sense.
    #[error("the broker's response {0}")]
    Protocol(Arc<str>),
    /// Time ran out.
    #[error("timed out after {timeout:?}{}", .last.as_ref().map_or(String::new(), |last| format!(" [{last}]")))]
    #[non_exhaustive]
    TimedOut {
        /// The time that was allowed.
        timeout: Duration,
        /// What was in the way, if that is known.
        last: Option<Arc<AdminErrorKind>>,
    },
    /// Too many calls have not ended, or their results are unread.
    #[error("{0} calls are open; poll and read their events before starting more")]
    TooManyOperations(usize),
    /// `close` has been called.
    #[error("the admin client is closed")]
    Closed,
    /// The system failed, as when the selector does during a wait, or the host is one that cannot wait.
    #[error(transparent)]
    Io(Arc<io::Error>),
}

impl AdminErrorKind {
    /// `Ok` if the code is no error.
    pub(super) fn check(code: ErrorCode, message: Option<&str>) -> Result<(), Self> {
        code.into_result().map_err(|code| Self::broker(code, message))
    }

    pub(super) fn broker(code: ErrorCode, message: Option<&str>) -> Self {
        Self::Broker { code, message: brief(message) }
    }

    pub(super) fn is_authentication(&self) -> bool {
        match self {
            Self::Connection(error) => error.is_authentication(),
            Self::Request(error) => error.is_authentication(),
            Self::TimedOut { last: Some(last), .. } => last.is_authentication(),
            _ => false,
        }
    }

    pub(super) fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Broker { code, .. } => Some(*code),
            Self::TimedOut { last, .. } => last.as_ref()?.code(),
            _ => None,
        }
    }
}

impl From<ErrorCode> for AdminErrorKind {
    fn from(code: ErrorCode) -> Self {
        Self::Broker { code, message: None }
    }
}

impl From<RequestError> for AdminErrorKind {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::UnsupportedVersion { .. } => Self::Unsupported(error),
            _ => Self::Request(error),
        }
    }
}

fn advice(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED
        | ErrorCode::TOPIC_AUTHORIZATION_FAILED
        | ErrorCode::GROUP_AUTHORIZATION_FAILED
        | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => "; this user lacks an ACL for that",
        ErrorCode::NON_EMPTY_GROUP | ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC => {
            "; stop the group's members first"
        }
        ErrorCode::UNKNOWN_MEMBER_ID => {
            "; the group lacks that member, or has members and so refuses new offsets"
        }
        ErrorCode::UNSUPPORTED_VERSION => "; the broker is too old for this call, or has it turned off",
        _ => "",
    }
}
