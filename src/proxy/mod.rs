//! [`Proxy`]: a server that stands for a cluster, with a [`Filter`] on what passes. `docs/proxy.md` is its manual.

mod addresses;
mod config;
mod driving;
mod error;
mod filter;
mod frontend;
mod relay;
mod versions;

pub use config::ProxyConfig;
pub use driving::Proxy;
pub use error::ProxyError;
pub use filter::{Filter, Origin, Verdict};
