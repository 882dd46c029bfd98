use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::assignment::{Outcome, Progress, RunId};
use crate::fetch::FetchPosition;

/// Holds a partition's commit back before some records, until it is marked done. A drop leaves them unfinished.
pub(crate) struct DoneGuard {
    progress: Arc<Progress>,
    id: RunId,
    has_ended: AtomicBool,
}

impl DoneGuard {
    pub(super) fn new(progress: Arc<Progress>, id: RunId) -> Self {
        Self { progress, id, has_ended: AtomicBool::new(false) }
    }

    pub(crate) fn done(&self) {
        self.end(Outcome::Done);
    }

    pub(super) fn done_before(&self, position: FetchPosition) {
        self.progress.advance(self.id, position);
    }

    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn is_wanted(&self) -> bool {
        self.progress.is_wanted(self.id)
    }

    /// Like a drop, but the application is not told of it.
    #[cfg(all(unix, feature = "runtime"))]
    pub(crate) fn give_up(self) {
        self.end(Outcome::GivenUp);
    }

    /// One guard for each record. `ends` has the position after each.
    pub(super) fn split(
        self,
        ends: impl ExactSizeIterator<Item = FetchPosition>,
    ) -> impl Iterator<Item = Self> {
        let count = ends.len();
        self.progress.split(self.id, ends);
        (0..count).map(move |index| Self::new(Arc::clone(&self.progress), self.id.part(index)))
    }

    fn end(&self, outcome: Outcome) {
        if !self.has_ended.swap(true, Ordering::Relaxed) {
            self.progress.end(self.id, outcome);
        }
    }
}

impl Drop for DoneGuard {
    fn drop(&mut self) {
        if !*self.has_ended.get_mut() {
            self.progress.end(self.id, Outcome::Dropped);
        }
    }
}
