use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::request_channel::{RequestChannel, Work};
use crate::common::{Pollable, lock};
use crate::server::metrics::Recorder;
use crate::server::{Processor, ServerEvent};

/// Copying the histograms after every poll would cost more than the poll.
const PUBLISH_EVERY: Duration = Duration::from_millis(100);

/// Feeds one Processor's requests to the handlers.
pub(super) struct NetworkThread {
    processor: Processor,
    channel: Arc<RequestChannel>,
    /// The request that found the queue full.
    refused: Option<Work>,
    published: Arc<Mutex<Recorder>>,
    /// When to publish. `None` if nothing has happened since the last time, so that an idle thread sleeps.
    publish_at: Option<Instant>,
}

impl NetworkThread {
    pub(super) fn new(
        processor: Processor,
        channel: Arc<RequestChannel>,
        published: Arc<Mutex<Recorder>>,
    ) -> Self {
        Self { processor, channel, refused: None, published, publish_at: None }
    }

    pub(super) fn turn(&mut self) -> io::Result<()> {
        let timeout =
            self.publish_at.map(|at| at.saturating_duration_since(self.processor.selector.polled_at()));
        self.processor.poll(timeout)?;
        let waker = self.processor.waker();
        while let Some(work) = self.refused.take().or_else(|| self.next_request()) {
            self.refused = self.channel.offer(work, &waker);
            if self.refused.is_some() {
                break;
            }
        }
        self.processor.is_held_back = self.refused.is_some();

        let now = self.processor.selector.polled_at();
        if *self.publish_at.get_or_insert(now + PUBLISH_EVERY) <= now {
            let mut current = self.processor.current_recorder();
            current.counters.request_queue_size += usize::from(self.refused.is_some());
            *lock(&self.published) = current;
            self.publish_at = None;
        }
        Ok(())
    }

    fn next_request(&mut self) -> Option<Work> {
        std::iter::from_fn(|| self.processor.next_event()).find_map(|event| match event {
            ServerEvent::Request(request, responder) => Some((request, responder)),
            _ => None,
        })
    }
}
