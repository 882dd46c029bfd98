use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use super::batch::Batch;
use crate::common::prefetch;

/// Batches, oldest first. The newest lies in the queue itself, and so in its topic's one array of partitions.
/// With thousands of partitions, that saves each record a miss in the cache and another in the page tables.
#[derive(Default)]
pub(super) struct BatchQueue {
    /// There is one unless the queue is empty.
    newest: Option<Batch>,
    older: VecDeque<Batch>,
    /// Only the newest batch can still grow.
    charge_of_older: usize,
}

impl BatchQueue {
    pub(super) fn len(&self) -> usize {
        self.older.len() + usize::from(self.newest.is_some())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.newest.is_none()
    }

    /// What its batches count for in the budget.
    pub(super) fn charge(&self) -> usize {
        self.charge_of_older + self.newest.as_ref().map_or(0, Batch::charge)
    }

    pub(super) fn back(&self) -> Option<&Batch> {
        self.newest.as_ref()
    }

    #[inline(always)]
    pub(super) fn back_mut(&mut self) -> Option<&mut Batch> {
        self.newest.as_mut()
    }

    /// Starts loading the fields of the newest batch that an append touches.
    pub(super) fn prefetch(&self) {
        prefetch(&self.newest, std::mem::offset_of!(Batch, id));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Batch> {
        self.older.iter().chain(&self.newest)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.older.iter_mut().chain(&mut self.newest)
    }

    /// The place of the first batch from `start` on that `picks` takes.
    pub(super) fn find_from(&self, start: usize, picks: impl Fn(&Batch) -> bool) -> Option<usize> {
        (start..self.len()).find(|&place| picks(&self[place]))
    }

    pub(super) fn push_back(&mut self, batch: Batch) {
        if let Some(previous) = self.newest.replace(batch) {
            // Most queues stay short, and there may be thousands.
            self.older.reserve_exact(usize::from(self.older.len() < 4));
            self.charge_of_older += previous.charge();
            self.older.push_back(previous);
        }
    }

    pub(super) fn insert(&mut self, place: usize, batch: Batch) {
        if place == self.len() {
            self.push_back(batch);
        } else {
            self.charge_of_older += batch.charge();
            self.older.insert(place, batch);
        }
    }

    pub(super) fn remove(&mut self, place: usize) -> Option<Batch> {
        let is_newest = place == self.older.len();
        let taken = if is_newest { self.older.pop_back() } else { self.older.remove(place) };
        self.charge_of_older -= taken.as_ref().map_or(0, Batch::charge);
        let removed = if is_newest { std::mem::replace(&mut self.newest, taken) } else { taken };
        if self.older.capacity() > 2 * self.older.len() + 1 {
            self.older.shrink_to(self.older.len() * 3 / 2 + 1);
        }
        removed
    }
}

impl Index<usize> for BatchQueue {
    type Output = Batch;

    fn index(&self, place: usize) -> &Batch {
        self.newest.as_ref().filter(|_| place == self.older.len()).unwrap_or_else(|| &self.older[place])
    }
}

impl IndexMut<usize> for BatchQueue {
    fn index_mut(&mut self, place: usize) -> &mut Batch {
        self.newest.as_mut().filter(|_| place == self.older.len()).unwrap_or_else(|| &mut self.older[place])
    }
}
