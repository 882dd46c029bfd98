use std::fmt;

use thiserror::Error;

use super::ApiKey;
use super::varint::VarintError;

/// Bytes that are not the message they should be.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[error("{kind}{}", InField(*.field))]
pub struct DecodeError {
    kind: DecodeErrorKind,
    field: Option<&'static str>,
}

/// What is wrong with the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum DecodeErrorKind {
    /// They end too soon, or a length or count claims more than remains.
    #[error("the message ends too soon")]
    Truncated,
    /// A length is negative, or is above what its type allows.
    #[error("invalid length {0}")]
    InvalidLength(i64),
    /// A variable-length integer has too many bits.
    #[error("a varint is too long")]
    InvalidVarint,
    /// A string is not UTF-8.
    #[error("a string is not UTF-8")]
    InvalidUtf8,
    /// A field is null, which this version does not allow.
    #[error("null is not allowed")]
    UnexpectedNull,
    /// The decoded message would be far larger than its bytes. [`Reader`](super::Reader) has the limit.
    #[error("the message would take too much memory for its size")]
    TooManyElements,
    /// We have no declaration for this version.
    #[error("version {0} is not supported")]
    UnsupportedVersion(i16),
    /// The header names this API, which is not the one asked for.
    #[error("the message belongs to {0}")]
    WrongApi(ApiKey),
}

/// A message that cannot be written in the version asked for.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[error("{kind}{}", InField(*.field))]
pub struct EncodeError {
    kind: EncodeErrorKind,
    field: Option<&'static str>,
}

/// Why a message cannot be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum EncodeErrorKind {
    /// A field is set that the version lacks, and leaving it out would change the meaning.
    #[error("version {0} cannot carry the value")]
    NotInVersion(i16),
    /// A string, byte field or array is longer than its length field can say.
    #[error("a length of {length} is above the limit of {limit}")]
    #[non_exhaustive]
    TooLong {
        /// The value's length.
        length: usize,
        /// The most that fits.
        limit: usize,
    },
    /// We have no declaration for this version.
    #[error("version {0} is not supported")]
    UnsupportedVersion(i16),
}

macro_rules! kind_and_field {
    ($error:ident, $kind:ident) => {
        impl $error {
            /// What went wrong.
            pub fn kind(&self) -> $kind {
                self.kind
            }

            /// The innermost field at fault, as `Struct.field`.
            pub fn field(&self) -> Option<&'static str> {
                self.field
            }

            #[cold]
            pub(super) fn in_field(self, name: &'static str) -> Self {
                Self { field: self.field.or(Some(name)), ..self }
            }
        }

        impl From<$kind> for $error {
            fn from(kind: $kind) -> Self {
                Self { kind, field: None }
            }
        }
    };
}
kind_and_field!(DecodeError, DecodeErrorKind);
kind_and_field!(EncodeError, EncodeErrorKind);

impl From<VarintError> for DecodeErrorKind {
    fn from(error: VarintError) -> Self {
        match error {
            VarintError::Truncated => Self::Truncated,
            VarintError::TooLong => Self::InvalidVarint,
        }
    }
}

struct InField(Option<&'static str>);

impl fmt::Display for InField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |field| write!(f, " in {field}"))
    }
}
