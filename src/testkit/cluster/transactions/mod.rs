//! The transaction coordinator.

mod admin;
mod coordinator;
mod requests;
mod state;

pub(super) use coordinator::{Dialect, TransactionCoordinator};
pub(super) use state::{Identity, Participant};
