//! The events that wait for the application, and the operations that will end in one.

use std::collections::VecDeque;

use super::{ConsumerError, Notice, UsageError};
use crate::common::OperationId;

/// With this many events unread, further notices are only logged.
const MAX_UNREAD: usize = 10_000;
/// How many commits and queries may be open, or have their events unread.
const MAX_OPERATIONS: usize = 10_000;

/// The event type of either consumer.
pub(crate) trait ClientEvent {
    fn notice(notice: Notice) -> Self;

    fn error(error: ConsumerError) -> Self;

    /// The operation whose result it carries.
    fn operation(&self) -> Option<OperationId>;
}

/// Records are not among these. They are made on demand, so that a seek or a revocation leaves none stale.
pub(crate) struct Events<E> {
    queue: VecDeque<E>,
    /// Commits and queries whose events have not been read.
    open_operations: usize,
    last_operation: OperationId,
}

impl<E: ClientEvent> Events<E> {
    pub(crate) fn new() -> Self {
        Self { queue: VecDeque::new(), open_operations: 0, last_operation: OperationId::default() }
    }

    pub(crate) fn start_operation(&mut self) -> Result<OperationId, UsageError> {
        if self.open_operations == MAX_OPERATIONS {
            return Err(UsageError::TooManyOperations(MAX_OPERATIONS));
        }
        self.open_operations += 1;
        Ok(self.last_operation.advance())
    }

    pub(crate) fn open_operations(&self) -> usize {
        self.open_operations
    }

    pub(crate) fn push(&mut self, event: E) {
        self.queue.push_back(event);
    }

    /// For a kind of event that can come without limit.
    pub(crate) fn push_if_room(&mut self, event: E) {
        if self.queue.len() < MAX_UNREAD {
            self.push(event);
        }
    }

    pub(crate) fn notice(&mut self, notice: Notice) {
        let is_good_news = matches!(notice, Notice::Recovered { .. } | Notice::GroupRecovered);
        log::log!(if is_good_news { log::Level::Info } else { log::Level::Warn }, "{notice}");
        self.push_if_room(E::notice(notice));
    }

    pub(crate) fn error(&mut self, error: ConsumerError) {
        log::warn!("{error}");
        self.push(E::error(error));
    }

    pub(crate) fn pop(&mut self) -> Option<E> {
        let event = self.queue.pop_front()?;
        self.open_operations -= usize::from(event.operation().is_some());
        Some(event)
    }

    /// Takes the result of a wanted operation out of its turn.
    pub(crate) fn take_result(
        &mut self,
        is_wanted: impl Fn(OperationId) -> bool,
    ) -> Option<(OperationId, E)> {
        let index = self.queue.iter().rposition(|event| event.operation().is_some_and(&is_wanted))?;
        let event = self.queue.remove(index)?;
        self.open_operations -= 1;
        Some((event.operation()?, event))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &E> {
        self.queue.iter()
    }

    /// Drops the events that `keep` refuses, which must not be the results of operations.
    pub(crate) fn retain(&mut self, keep: impl FnMut(&E) -> bool) {
        self.queue.retain(keep);
    }
}
