//! Holds a [`Host`](crate::io::Host) to its contract.

mod checks;
mod rig;

pub use self::checks::{check_host, check_host_async};
pub use self::rig::HostFault;
