use std::path::PathBuf;
use std::{fmt, io};

use thiserror::Error;

use super::keys;
use crate::common::BoxError;

/// Why settings cannot be loaded. None of these shows a value, which may be a secret.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum PropertiesError {
    /// The file cannot be read.
    #[error("cannot read {}: {error}", .path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// Why.
        error: io::Error,
    },
    /// A line is not a key and a value.
    #[error("{}{problem}", .line.map_or(String::new(), |line| format!("line {line}: ")))]
    #[non_exhaustive]
    Syntax {
        /// Its number, from 1, if it is in a file.
        line: Option<usize>,
        /// What is wrong, and the remedy.
        problem: &'static str,
    },
    /// Neither Java nor librdkafka has this key.
    #[error("{origin} is not a known key{}", .nearest.map_or(String::new(), |key| format!("; did you mean {key}?")))]
    #[non_exhaustive]
    UnknownKey {
        /// The key.
        origin: Origin,
        /// The known key that is most like it, if any is.
        nearest: Option<&'static str>,
    },
    /// A key's value is not one that it can have.
    #[error("{origin} must be {expected}")]
    #[non_exhaustive]
    Value {
        /// The key.
        origin: Origin,
        /// What would do.
        expected: String,
    },
    /// A key asks for what kloop lacks, and ignoring it would weaken security or delivery.
    #[error("{origin} cannot be honoured: {remedy}")]
    #[non_exhaustive]
    Refused {
        /// The key.
        origin: Origin,
        /// Why, and what to do.
        remedy: &'static str,
    },
    /// A `${provider:...}` in a key's value cannot be filled in.
    #[error("{origin} cannot be filled in: {problem}")]
    #[non_exhaustive]
    Provider {
        /// The key.
        origin: Origin,
        /// Where the value was looked for, and what went wrong.
        problem: String,
    },
    /// A key is needed.
    #[error("{key} must be set, since {reason}")]
    #[non_exhaustive]
    Missing {
        /// The key, or the keys of which one would do.
        key: &'static str,
        /// What needs it.
        reason: &'static str,
    },
    /// The certificates or the key cannot be used.
    #[error(transparent)]
    Tls(BoxError),
}

/// A key as it was written, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The key.
    pub key: String,
    /// The number of its line, from 1, if it is in a file.
    pub line: Option<usize>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.key.escape_debug())?;
        self.line.map_or(Ok(()), |line| write!(f, " (line {line})"))
    }
}

impl PropertiesError {
    /// What looks like no key is not shown: it may be the rest of a password or of a private key.
    pub(super) fn unknown(origin: &Origin) -> Self {
        let nearest = keys::nearest(&origin.key);
        if origin.key.len() <= 80 && (keys::looks_like_key(&origin.key) || nearest.is_some()) {
            return Self::UnknownKey { origin: origin.clone(), nearest };
        }
        let problem = match origin.line {
            Some(_) => {
                "this starts with no known key; if it continues a value, end the line before it with \\"
            }
            None => "a pair has no known key; see the table of settings",
        };
        Self::Syntax { line: origin.line, problem }
    }
}
