//! The broker's side of the selector, for proxies, gateways and Kafka-compatible stores.
//!
//! [`Server`] runs on the caller's loop, and [`SocketServer`] on threads of its own. Both are made of the same
//! parts, an [`Acceptor`]'s logic and a [`Processor`], and both hand each request over with a [`Responder`].

mod acceptor;
mod answer;
mod config;
mod connection;
mod handler;
mod listener;
mod listeners;
mod mailbox;
mod metrics;
mod one_thread;
mod processor;
mod quotas;
mod rate;
mod request;
mod responder;
mod router;
mod threaded;

pub use acceptor::Acceptor;
pub use config::ServerConfig;
pub use handler::Handler;
pub use listener::Listener;
pub use metrics::{ServerMetrics, ThreadTime};
pub use one_thread::Server;
pub use processor::{Processor, ServerEvent};
pub use quotas::{ConnectionLimits, ConnectionQuotas};
pub use request::{ClientConnectionId, ConnectionInfo, IncomingRequest};
pub use responder::Responder;
pub use router::{Call, Router};
pub use threaded::SocketServer;

#[cfg(test)]
mod tests;
