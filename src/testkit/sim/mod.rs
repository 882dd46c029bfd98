//! A network in memory with a virtual clock, on which the real selector runs. One seed decides everything.

#[cfg(test)]
mod controls;
mod host;
mod sockets;
mod wires;
mod world;

#[cfg(test)]
pub(crate) use self::controls::Drive;
pub use self::host::SimulatedHost;
pub(crate) use self::wires::Conditions;
pub(crate) use self::world::Sim;
