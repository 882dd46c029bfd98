//! A long computation that can stop and go on later. An `async` block keeps its place; no executor is involved.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// How many units of work a slice holds. A unit is about one lookup or one small allocation.
const UNITS_PER_SLICE: usize = 256;

/// The computation. It may await only a `Slicer`, or another of its kind.
pub struct Sliced<'a, T>(Pin<Box<dyn Future<Output = T> + Send + 'a>>);

impl<'a, T> Sliced<'a, T> {
    pub(crate) fn new(work: impl Future<Output = T> + Send + 'a) -> Self {
        Self(Box::pin(work))
    }

    /// Does one slice, and returns the result after the last.
    pub(crate) fn step(&mut self) -> Option<T> {
        match self.0.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        }
    }

    /// Does all the slices that are left.
    pub(crate) fn finish(mut self) -> T {
        loop {
            if let Some(result) = self.step() {
                return result;
            }
        }
    }

    /// Makes its slices those of the computation that awaits this.
    pub(crate) async fn join(self) -> T {
        self.0.await
    }
}

impl<T> fmt::Debug for Sliced<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sliced").finish_non_exhaustive()
    }
}

/// Counts a computation's work, and ends a slice when that is full.
#[derive(Default)]
pub(crate) struct Slicer {
    units: usize,
}

impl Slicer {
    pub(crate) fn spend(&mut self, units: usize) -> impl Future<Output = ()> {
        self.units += units;
        poll_fn(|_| {
            if self.units < UNITS_PER_SLICE {
                return Poll::Ready(());
            }
            self.units = 0;
            Poll::Pending
        })
    }
}
