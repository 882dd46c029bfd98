use std::io;

use thiserror::Error;

use crate::record::BuildError;

/// Why a client could not be made.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// An entry in the bootstrap list is not an address.
    #[error("invalid bootstrap entry {entry:?}: {problem}")]
    #[non_exhaustive]
    BootstrapEntry {
        /// The entry.
        entry: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A setting is out of range.
    #[error("the setting {setting} {requirement}")]
    #[non_exhaustive]
    Setting {
        /// The name of the method that sets it.
        setting: &'static str,
        /// What it must be.
        requirement: &'static str,
    },
    /// Two settings cannot hold together.
    #[error("the settings {first} and {second} conflict: {reason}")]
    #[non_exhaustive]
    Conflict {
        /// The name of the method that sets one.
        first: &'static str,
        /// The name of the other setting.
        second: &'static str,
        /// Why, and what would do.
        reason: &'static str,
    },
    /// The codec is not in this build, or has no such level.
    #[error("the setting compression is unusable: {0}")]
    Compression(BuildError),
    /// The system refused a poller, most likely for want of descriptors.
    #[error("cannot create the selector: {0}")]
    Io(io::Error),
}

impl From<io::Error> for ConfigError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl ConfigError {
    /// Takes each setting's name, whether it meets its requirement, and that requirement.
    pub(crate) fn require<const N: usize>(
        checks: [(&'static str, bool, &'static str); N],
    ) -> Result<(), Self> {
        match checks.into_iter().find(|&(_, is_met, _)| !is_met) {
            Some((setting, _, requirement)) => Err(Self::Setting { setting, requirement }),
            None => Ok(()),
        }
    }

    /// Takes the names of two settings, whether they conflict, and why they would.
    pub(crate) fn forbid<const N: usize>(
        pairs: [(&'static str, &'static str, bool, &'static str); N],
    ) -> Result<(), Self> {
        match pairs.into_iter().find(|&(_, _, conflicts, _)| conflicts) {
            Some((first, second, _, reason)) => Err(Self::Conflict { first, second, reason }),
            None => Ok(()),
        }
    }
}
