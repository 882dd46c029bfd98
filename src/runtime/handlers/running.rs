//! The loop that takes events, starts handlers, and winds them down.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::future::Abortable;
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::backlog::{Backlog, Started};
use super::{Concurrency, Control, HandlingError};
use crate::common::{after, earliest};
use crate::consumer::{Consumer, Event, Notice, OperationError, OwnedRecord, Revoked};
use crate::runtime::reader::Reader;

/// After this many steps in one poll, other tasks get their turn. The driver may be one of them.
const STEPS_PER_POLL: usize = 16;

pub(in crate::runtime) struct Handlers<'a, E> {
    reader: Reader<Consumer>,
    control: &'a Control,
    settings: Concurrency,
    backlog: Backlog,
    /// With the time when its partitions' handlers are cancelled.
    revocation: Option<(Revoked, Instant)>,
    /// Once this is set no record is taken, and every handler that is left then is cancelled.
    cancel_all_at: Option<Instant>,
    has_begun_close: bool,
    /// Another member may have the partitions by now, so no handler starts.
    is_fenced: bool,
    /// What the call will return. No record is taken once there is one.
    error: Option<HandlingError<E>>,
    /// The record whose handler gave that error.
    failed: Option<Started>,
    /// Why the last commit failed, unless a later one may have covered it.
    commit_error: Option<OperationError>,
}

impl<'a, E> Handlers<'a, E> {
    pub(in crate::runtime) fn start(
        reader: Reader<Consumer>,
        control: &'a Control,
        settings: Concurrency,
    ) -> Result<Self, HandlingError<E>> {
        if !control.begin() {
            return Err(HandlingError::AlreadyRunning);
        }
        Ok(Self {
            reader,
            control,
            settings,
            backlog: Backlog::new(settings.max_waiting),
            revocation: None,
            cancel_all_at: None,
            has_begun_close: false,
            is_fenced: false,
            error: None,
            failed: None,
            commit_error: None,
        })
    }

    pub(in crate::runtime) async fn run<F: Future<Output = Result<(), E>>>(
        mut self,
        mut handler: impl FnMut(OwnedRecord) -> F,
    ) -> Result<(), HandlingError<E>> {
        let mut running = FuturesUnordered::new();
        poll_fn(|cx| {
            for _ in 0..STEPS_PER_POLL {
                // Events come first, so that no handler goes on in a partition that is lost.
                let event = self.poll_event(cx);
                let mut has_advanced = event.is_ready();
                match event {
                    Poll::Ready(Some(event)) => self.on_event(event),
                    Poll::Ready(None) => return Poll::Ready(()),
                    Poll::Pending => {}
                }
                has_advanced |= self.wind_down();
                while running.len() < self.settings.limit
                    && !self.is_fenced
                    && let Some((started, record, registration)) = self.backlog.start_next()
                {
                    let handling = Abortable::new(handler(record), registration);
                    running.push(async move { (started, handling.await) });
                    has_advanced = true;
                }
                while let Poll::Ready(Some((started, result))) = running.poll_next_unpin(cx) {
                    match result {
                        Ok(Ok(())) => self.backlog.on_handled(started),
                        Ok(Err(error)) => self.on_handler_error(started, error),
                        Err(_cancelled) => {}
                    }
                    has_advanced = true;
                }
                if self.error.is_some() && self.backlog.is_empty() {
                    return Poll::Ready(());
                } else if !has_advanced {
                    return Poll::Pending;
                }
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        self.error.take().or(self.commit_error.take().map(HandlingError::LastCommit)).map_or(Ok(()), Err)
    }

    /// Passes the pauses and the timers on to the consumer, and takes its next event.
    fn poll_event(&mut self, cx: &Context<'_>) -> Poll<Option<Event>> {
        let is_stopping = self.error.is_some() || self.control.is_stopping();
        let wanted = if is_stopping { 0 } else { self.backlog.wanted() };
        let timer = earliest([self.revocation.as_ref().map(|&(_, at)| at), self.cancel_all_at]);
        let is_winding_down = is_stopping || self.revocation.is_some();
        let was_lent = self.control.take_lent();
        self.reader.poll_with(cx, |consumer| {
            if is_winding_down {
                // The records that are kept must finish, even those of a paused partition.
                self.backlog.hold(BTreeSet::new());
            } else if was_lent {
                self.backlog.hold(consumer.paused_by_application());
                let mut unassigned = self.backlog.partitions();
                unassigned.retain(|partition| !consumer.is_assigned(partition));
                self.backlog.cancel(&unassigned);
            }
            while let Some((partition, is_paused)) = self.backlog.pop_pause() {
                consumer.set_paused_by_handlers(&partition, is_paused);
            }
            if let Some(at) = timer.filter(|_| !self.has_begun_close) {
                consumer.poll_at(at);
            }
            self.is_fenced = consumer.is_fenced(consumer.now());
            consumer.next_event_of_at_most(wanted)
        })
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Records(records) => {
                for record in records.split() {
                    self.backlog.push(record);
                }
            }
            Event::Revoked(revoked) => {
                // The commit that ends this revocation covers those that have failed.
                self.commit_error = None;
                self.backlog.keep_only_gaps(revoked.partitions());
                self.revocation = Some((revoked, self.deadline_for_handlers()));
            }
            Event::Lost(partitions) => {
                self.backlog.cancel(&partitions);
                self.revocation = None;
                self.control.on_lent();
                let misses_commit =
                    self.is_closing() && self.reader.with(|consumer| consumer.commits_automatically());
                self.commit_error =
                    misses_commit.then(|| self.commit_error.take().unwrap_or(OperationError::Lost));
            }
            Event::Notice(Notice::AutoCommitFailed(error)) if self.is_closing() => {
                self.commit_error = Some(error)
            }
            // The records that have been taken are still handled. A seek past the error would otherwise skip them.
            Event::Error(error) if !error.is_retriable() => {
                self.error.get_or_insert(HandlingError::Consumer(error));
            }
            _ => {}
        }
    }

    fn on_handler_error(&mut self, started: Started, error: E) {
        self.backlog.on_failed(started.clone());
        if self.failed.is_none() {
            self.backlog.keep_only_partition_of(&started);
            self.cancel_all_at = earliest([self.cancel_all_at, Some(self.deadline_for_handlers())]);
        }
        // The error that is returned must be that of its partition's first unfinished record.
        if self.failed.as_ref().is_none_or(|failed| started.is_before(failed)) {
            self.error = Some(HandlingError::Handler(error));
            self.failed = Some(started);
        }
    }

    /// Moves a revocation or a stop on, and returns whether it has set or ended anything.
    fn wind_down(&mut self) -> bool {
        let stop = self.control.requested_stop().filter(|_| !self.has_begun_close);
        if stop.is_none() && self.revocation.is_none() && self.cancel_all_at.is_none() {
            return false;
        }
        let now = self.reader.with(|consumer| consumer.now());
        let is_over = |(revoked, at): &mut (Revoked, Instant)| {
            *at <= now || !self.backlog.has_any_of(revoked.partitions())
        };
        if let Some((revoked, _)) = self.revocation.take_if(is_over) {
            self.backlog.cancel(revoked.partitions());
            // The pauses of the partitions that stay apply again.
            self.control.on_lent();
            return true;
        }
        if let Some(stop) = stop.filter(|stop| self.cancel_all_at.is_none_or(|at| stop.cancel_at < at)) {
            self.backlog.keep_only_gaps(&self.backlog.partitions());
            self.cancel_all_at = Some(stop.cancel_at.min(self.deadline_for_handlers()));
            return true;
        }
        if self.cancel_all_at.is_some_and(|at| at <= now) {
            self.backlog.cancel(&self.backlog.partitions());
        }
        let Some(stop) = stop.filter(|_| self.backlog.is_empty()) else { return false };
        self.has_begun_close = true;
        self.reader.with(|consumer| consumer.close_unattended(stop.close_by.saturating_duration_since(now)));
        true
    }

    fn deadline_for_handlers(&self) -> Instant {
        after(self.reader.with(|consumer| consumer.now()), self.settings.revocation_timeout)
    }

    fn is_closing(&self) -> bool {
        self.reader.with(|consumer| !consumer.is_open())
    }
}

impl<E> Drop for Handlers<'_, E> {
    fn drop(&mut self) {
        self.backlog.cancel(&self.backlog.partitions());
        self.reader.with(Consumer::on_handlers_gone);
        self.control.end();
        self.reader.wake_readers();
    }
}
