//! What [`ProducerHandle::send_all`](super::ProducerHandle::send_all) returns.

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Receipt;
use super::shared::{Shared, opaque_debug};
use super::writer::Writer;
use crate::producer::{DeliveryError, SendError};

/// The results of records that have been accepted. It is ready when all of them have ended, and gives their receipts in
/// the order in which they were sent.
///
/// As with a [`PendingRecord`](super::PendingRecord), they are sent whether or not this is kept. If it is dropped and one
/// fails, the next send, flush or close says so.
#[must_use = "the records have only been accepted; await this to know that they are stored"]
pub struct PendingRecords {
    /// `None` once it has given its result.
    pub(super) shared: Option<Arc<Shared<Writer>>>,
    pub(super) key: usize,
    pub(super) count: usize,
}

opaque_debug!(PendingRecords);

impl PendingRecords {
    /// How many records it stands for.
    pub fn record_count(&self) -> usize {
        self.count
    }
}

impl Future for PendingRecords {
    type Output = Result<Vec<Receipt>, PartlyDelivered>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let shared = self.shared.as_ref().expect("a future is not polled once it is ready");
        let taken =
            shared.lock(|state| state.driven.deliveries.take_run(self.key, cx.waker(), &mut state.waiters));
        let Some(run) = taken else { return Poll::Pending };
        self.shared = None;
        if !run.has_failures() {
            return Poll::Ready(Ok(run.into_outcomes().filter_map(Result::ok).collect()));
        }
        let results = run.into_outcomes().map(|outcome| outcome.map_err(|failure| failure.error()));
        Poll::Ready(Err(PartlyDelivered { results: results.collect() }))
    }
}

impl Drop for PendingRecords {
    fn drop(&mut self) {
        if let Some(shared) = &self.shared {
            shared.lock(|state| state.driven.deliveries.abandon_run(self.key, &mut state.waiters));
        }
    }
}

/// The producer refused one of several records. Those before it are on their way, and it and those after it are not.
#[derive(Debug, thiserror::Error)]
#[error("the record at index {} was refused, and the rest were not sent: {error}", accepted.count)]
#[non_exhaustive]
pub struct PartlyAccepted {
    /// Why it was refused.
    pub error: SendError,
    /// The records before it. Their count is the refused record's index.
    pub accepted: PendingRecords,
}

/// At least one of several records has failed, and perhaps all.
pub struct PartlyDelivered {
    results: Vec<Result<Receipt, DeliveryError>>,
}

impl PartlyDelivered {
    /// Each record's result, in the order in which they were sent.
    pub fn results(&self) -> &[Result<Receipt, DeliveryError>] {
        &self.results
    }

    /// The index and the error of each record that has failed.
    pub fn failures(&self) -> impl Iterator<Item = (usize, &DeliveryError)> {
        self.results.iter().enumerate().filter_map(|(index, result)| Some((index, result.as_ref().err()?)))
    }
}

impl fmt::Display for PartlyDelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} records failed", self.failures().count(), self.results.len())?;
        match self.failures().next() {
            Some((index, error)) => write!(f, "; the one at index {index} was {error}"),
            None => Ok(()),
        }
    }
}

/// A `main` that returns this error prints it so, and the list may be very long.
impl fmt::Debug for PartlyDelivered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for PartlyDelivered {}
