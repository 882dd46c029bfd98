use std::time::Duration;

use super::ConnectionQuotas;
use crate::network::{MemoryPool, SelectorConfig};

/// A server's settings. A count of zero is taken as one. Clones share the quotas and the memory pool.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerConfig {
    pub(super) selector: SelectorConfig,
    pub(super) quotas: ConnectionQuotas,
    pub(super) max_in_progress: usize,
    pub(super) max_queued_requests: usize,
    pub(super) network_threads: usize,
    pub(super) handler_threads: usize,
}

impl ServerConfig {
    /// The defaults.
    pub fn new() -> Self {
        let selector = SelectorConfig::new().connections_max_idle(Some(Duration::from_secs(600)));
        Self {
            selector: selector.memory_pool(MemoryPool::new(256 << 20)),
            quotas: ConnectionQuotas::default(),
            max_in_progress: 1,
            max_queued_requests: 500,
            network_threads: 3,
            handler_threads: 8,
        }
    }

    /// A larger request closes its connection. By default 100 MiB. Java's `socket.request.max.bytes`.
    #[doc(alias = "socket.request.max.bytes")]
    pub fn max_request_size(self, bytes: usize) -> Self {
        Self { selector: self.selector.max_receive_size(bytes), ..self }
    }

    /// Where requests' buffers come from. By default a pool of 256 MiB. Java's `queued.max.request.bytes`.
    #[doc(alias = "queued.max.request.bytes")]
    pub fn memory_pool(self, pool: MemoryPool) -> Self {
        Self { selector: self.selector.memory_pool(pool), ..self }
    }

    /// How long a client may take over one request once it has begun, and over authenticating. By default 60 s.
    pub fn frame_timeout(self, limit: Duration) -> Self {
        Self { selector: self.selector.frame_timeout(limit), ..self }
    }

    /// A connection with no activity for this long is closed. By default 10 minutes; `None` is never.
    /// Java's `connections.max.idle.ms`.
    #[doc(alias = "connections.max.idle.ms")]
    pub fn connections_max_idle(self, limit: Option<Duration>) -> Self {
        Self { selector: self.selector.connections_max_idle(limit), ..self }
    }

    /// Each accepted socket's `SO_SNDBUF`. The default, `None`, lets the system tune it.
    /// Java's `socket.send.buffer.bytes`.
    #[doc(alias = "socket.send.buffer.bytes")]
    pub fn send_buffer_size(self, bytes: Option<usize>) -> Self {
        Self { selector: self.selector.send_buffer_size(bytes), ..self }
    }

    /// How long one poll works before it leaves the rest to the next. See [`SelectorConfig::work_budget`].
    pub fn work_budget(self, budget: Duration) -> Self {
        Self { selector: self.selector.work_budget(budget), ..self }
    }

    /// The limits on connections. By default there are none.
    pub fn quotas(self, quotas: ConnectionQuotas) -> Self {
        Self { quotas, ..self }
    }

    /// How many of one connection's requests may be with handlers at once. They are answered in order.
    ///
    /// The default of 1 is Kafka's. With more, ready responses share a write; but handler threads may act on
    /// the requests out of order, and a client that closes its own half loses the responses not yet given.
    pub fn max_in_progress(self, requests: usize) -> Self {
        let max_in_progress = requests.max(1);
        Self { max_in_progress, selector: self.selector.max_receives_per_poll(max_in_progress), ..self }
    }

    /// Reading and accepting stop while this many requests wait for a handler, or this many events are
    /// uncollected. By default 500. Java's `queued.max.requests`.
    #[doc(alias = "queued.max.requests")]
    pub fn max_queued_requests(self, requests: usize) -> Self {
        Self { max_queued_requests: requests.max(1), ..self }
    }

    /// A [`SocketServer`](super::SocketServer)'s Processors for each listener. By default 3.
    /// Java's `num.network.threads`.
    #[doc(alias = "num.network.threads")]
    pub fn network_threads(self, threads: usize) -> Self {
        Self { network_threads: threads.max(1), ..self }
    }

    /// A [`SocketServer`](super::SocketServer)'s handler threads. By default 8. Java's `num.io.threads`.
    #[doc(alias = "num.io.threads")]
    pub fn handler_threads(self, threads: usize) -> Self {
        Self { handler_threads: threads.max(1), ..self }
    }
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self::new()
    }
}
