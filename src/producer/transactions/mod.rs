//! Transactions: the state that the application sees, and the requests to the coordinators that move it on.

mod calls;
mod enlistment;
mod error;
mod link;
mod manager;
mod refusal;
mod state;

pub use error::TransactionError;
pub(super) use manager::TransactionManager;
pub use state::TransactionState;
