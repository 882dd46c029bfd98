//! What the two consumers' handles share.
//!
//! An event is taken from the consumer only in the poll that returns it. So none is lost with a future, none goes stale
//! in a queue, and `max_poll_interval` watches the application and not the driver.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::completions::{Claim, Completions, HasCompletions};
use super::shared::{Driven, Owner, State};
use super::waiters::{Place, Waiters, Want};
use crate::common::{OperationId, Pollable};
use crate::consumer::{OperationError, UsageError};

/// Either consumer.
pub(super) trait Source: Pollable + Send + 'static {
    type Event: Send;

    fn next_event(&mut self) -> Option<Self::Event>;

    fn has_queued_event(&self) -> bool;

    fn take_result(&mut self, is_wanted: impl Fn(OperationId) -> bool) -> Option<(OperationId, Self::Event)>;

    fn close_unattended(&mut self, timeout: Duration);

    fn is_closed(&self) -> bool;
}

pub(super) struct Reading<C: Source> {
    consumer: C,
    completions: Completions<C::Event>,
}

impl<C: Source> Reading<C> {
    pub(super) fn new(consumer: C) -> Self {
        Self { consumer, completions: Completions::default() }
    }

    fn collect_completions(&mut self, waiters: &mut Waiters) {
        while !self.completions.is_empty()
            && let Some((id, event)) = self.consumer.take_result(|id| self.completions.expects(id))
        {
            self.completions.deliver(id, event, waiters);
        }
    }
}

impl<C: Source> Driven for Reading<C> {
    fn client(&mut self) -> &mut impl Pollable {
        &mut self.consumer
    }

    fn collect(&mut self, waiters: &mut Waiters) {
        self.collect_completions(waiters);
        // Even with no event: a reader that looks again shows the group that it is still there.
        waiters.wake(Want::Event);
    }

    fn close(&mut self, timeout: Duration) {
        self.consumer.close_unattended(timeout);
    }

    fn is_closed(&self) -> bool {
        self.consumer.is_closed()
    }
}

impl<C: Source> HasCompletions for Reading<C> {
    type Completion = C::Event;

    fn completions(&mut self) -> &mut Completions<C::Event> {
        &mut self.completions
    }
}

pub(super) struct Reader<C: Source> {
    pub(super) owner: Arc<Owner<Reading<C>>>,
    /// Where this clone waits as a stream.
    place: Option<Place>,
}

impl<C: Source> Reader<C> {
    pub(super) fn new(owner: Arc<Owner<Reading<C>>>) -> Self {
        Self { owner, place: None }
    }

    fn look(state: &mut State<Reading<C>>) -> Option<Option<C::Event>> {
        let event = state.driven.consumer.next_event();
        (event.is_some() || state.has_stopped).then_some(event)
    }

    pub(super) fn poll_next(&mut self, cx: &Context<'_>) -> Poll<Option<C::Event>> {
        self.owner.poll_for(Want::Event, &mut self.place, cx, Self::look)
    }

    /// Like `poll_next`, with `take` in place of the usual way to get an event.
    pub(super) fn poll_with(
        &mut self,
        cx: &Context<'_>,
        take: impl FnOnce(&mut C) -> Option<C::Event>,
    ) -> Poll<Option<C::Event>> {
        self.owner.poll_for(Want::Event, &mut self.place, cx, |state| {
            let event = take(&mut state.driven.consumer);
            (event.is_some() || state.has_stopped).then_some(event)
        })
    }

    /// Waits until `holds`, which is asked after each poll, or until the consumer has closed.
    pub(super) async fn until(&self, mut holds: impl FnMut(&mut C) -> bool) {
        let look = |state: &mut State<Reading<C>>| {
            (holds(&mut state.driven.consumer) || state.has_stopped).then_some(())
        };
        self.owner.until(Want::Event, look).await;
    }

    /// Has everyone who waits for an event look again.
    pub(super) fn wake_readers(&self) {
        self.owner.lock(|state| state.waiters.wake(Want::Event));
    }

    pub(super) async fn next_event(&self) -> Option<C::Event> {
        self.owner.until(Want::Event, Self::look).await
    }

    pub(super) fn with<T>(&self, call: impl FnOnce(&mut C) -> T) -> T {
        self.call(|reading| call(&mut reading.consumer))
    }

    /// A call can end an operation, or make an event, with no poll.
    fn call<T>(&self, call: impl FnOnce(&mut Reading<C>) -> T) -> T {
        self.owner.lock(|state| {
            let result = call(&mut state.driven);
            state.driven.collect_completions(&mut state.waiters);
            if state.driven.consumer.has_queued_event() {
                state.waiters.wake(Want::Event);
            }
            state.stir();
            result
        })
    }

    pub(super) async fn run(
        &self,
        start: impl FnOnce(&mut C) -> Result<OperationId, UsageError>,
    ) -> Result<C::Event, OperationError> {
        let id = self.call(|reading| start(&mut reading.consumer).map(|id| reading.expect(id)))?;
        Claim(&self.owner, id).completion().await.ok_or(UsageError::Closed.into())
    }
}

impl<C: Source> Clone for Reader<C> {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.owner))
    }
}

impl<C: Source> Drop for Reader<C> {
    fn drop(&mut self) {
        self.owner.give_up(&mut self.place);
    }
}
