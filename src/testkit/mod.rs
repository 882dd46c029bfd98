//! Tools for testing without sockets or sleeps.

pub(crate) mod sim;
