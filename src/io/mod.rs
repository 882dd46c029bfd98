//! The [`Host`] beneath every client and server: sockets, readiness, clocks, randomness and waking.
//!
//! A client's `new` uses a [`MioHost`]. Its `on_host` takes any other: one of a [`SharedPoll`], of a `Ring` (the feature
//! `io-uring`), of the simulator in `testkit`, or your own. To change only where connections go, use a [`Dialer`].

mod address;
mod clock;
mod dialer;
mod event_queue;
mod helper;
mod host;
mod mio_host;
mod mio_sockets;
#[cfg(all(target_os = "linux", feature = "io-uring"))]
mod ring;
mod shared_poll;
mod socket_options;
mod stream;

pub use address::{Address, InvalidAddress};
pub use clock::{Clock, SystemClock};
pub use dialer::Dialer;
pub(crate) use dialer::{Detour, Socks5Login, Socks5Target};
pub use event_queue::EventQueue;
pub use helper::{Helper, HelperThreads, Job};
pub use host::{Event, Host, Target};
pub use mio_host::MioHost;
#[cfg(all(target_os = "linux", feature = "io-uring"))]
pub use ring::{Ring, RingHost};
pub use shared_poll::{SharedPoll, SharedPollHost};
pub use socket_options::SocketOptions;
pub(crate) use socket_options::{LISTEN_BACKLOG, listen};
pub use stream::{Incoming, ListeningSocket, Stream};
