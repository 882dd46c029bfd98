//! Hosts whose sockets connect, read and write through an io_uring.

mod host;
mod operations;
mod reactor;
mod shared;
mod sockets;

pub use self::host::{Ring, RingHost};
