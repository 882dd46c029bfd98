//! The [`Sender`] moves batches from the accumulator to the network, and results back.

mod drain;
mod requests;
mod route;
mod routes;

pub(super) use requests::Sender;
pub(super) use routes::Routes;
