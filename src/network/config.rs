use std::sync::Arc;
use std::time::Duration;

use super::MemoryPool;
use crate::io::{Helper, SocketOptions};

/// A [`KSelector`](super::KSelector)'s settings.
#[derive(Clone, Debug)]
#[must_use]
pub struct SelectorConfig {
    pub(crate) max_receive_size: usize,
    pub(super) max_receives_per_poll: usize,
    pub(super) max_idle: Option<Duration>,
    pub(super) frame_timeout: Duration,
    pub(crate) socket_options: SocketOptions,
    pub(super) work_budget: Option<Duration>,
    pub(super) helper: Option<Arc<dyn Helper>>,
    pub(super) memory_pool: Option<MemoryPool>,
}

impl SelectorConfig {
    pub(crate) const DEFAULT_MAX_RECEIVE_SIZE: usize = 100 << 20;

    /// The defaults.
    pub fn new() -> Self {
        Self {
            max_receive_size: Self::DEFAULT_MAX_RECEIVE_SIZE,
            max_receives_per_poll: 1,
            max_idle: Some(Duration::from_secs(540)),
            frame_timeout: Duration::from_secs(60),
            socket_options: SocketOptions::default(),
            work_budget: None,
            helper: None,
            memory_pool: None,
        }
    }

    /// A frame that claims more bytes than this closes its connection. By default 100 MiB.
    pub fn max_receive_size(self, bytes: usize) -> Self {
        Self { max_receive_size: bytes, ..self }
    }

    /// How many frames one poll may deliver from one channel; at least 1. The default of 1 lets a server mute
    /// a channel before its next request is seen.
    pub fn max_receives_per_poll(self, frames: usize) -> Self {
        Self { max_receives_per_poll: frames.max(1), ..self }
    }

    /// A connection that moves no byte for this long is closed. By default 9 minutes; `None` is never.
    /// Java's `connections.max.idle.ms`.
    pub fn connections_max_idle(self, limit: Option<Duration>) -> Self {
        Self { max_idle: limit, ..self }
    }

    /// How long an accepted connection may take over one frame once it has begun, so that stalled frames
    /// cannot keep the pool. It starts afresh after a mute. A frame that has waited for the pool gets at least a
    /// twelfth of it once it has memory. The handshake and authentication together have the same limit. By default 60 s.
    pub fn frame_timeout(self, limit: Duration) -> Self {
        Self { frame_timeout: limit, ..self }
    }

    /// Each socket's `SO_SNDBUF`. The default, `None`, lets the system tune it. Java's `send.buffer.bytes`.
    pub fn send_buffer_size(mut self, bytes: Option<usize>) -> Self {
        self.socket_options.send_buffer_size = bytes;
        self
    }

    /// Each socket's `SO_RCVBUF`. The default, `None`, lets the system tune it. Java's `receive.buffer.bytes`.
    pub fn receive_buffer_size(mut self, bytes: Option<usize>) -> Self {
        self.socket_options.receive_buffer_size = bytes;
        self
    }

    /// How long one poll works, its wait aside, before it leaves the rest to the next. It finishes the step that it has begun.
    ///
    /// By default 1 ms, and more after a long gap between polls, so that a slow loop still keeps up. One that you set is fixed.
    pub fn work_budget(self, budget: Duration) -> Self {
        Self { work_budget: Some(budget), ..self }
    }

    /// What runs the jobs that would hold up the loop. By default the host's helper.
    pub fn helper(self, helper: impl Helper + 'static) -> Self {
        Self { helper: Some(Arc::new(helper)), ..self }
    }

    /// Where receive buffers come from. By default each selector has an unbounded pool of its own.
    pub fn memory_pool(self, pool: MemoryPool) -> Self {
        Self { memory_pool: Some(pool), ..self }
    }
}

impl Default for SelectorConfig {
    fn default() -> Self {
        Self::new()
    }
}
