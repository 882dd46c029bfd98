//! The futures that wait for room: bytes of a producer's budget, or places for an admin client's calls.
//!
//! Room is offered in a sweep from the oldest to the newest. Each step wakes those that would fit, and the last of them
//! takes the next step when it has had its try. So one that is refused for a reason of its own holds nobody up.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

#[derive(Default)]
pub(super) struct RoomQueue {
    /// By serial number, each with the amount that it wants.
    waiting: BTreeMap<u64, (usize, Waker)>,
    /// The same amounts and serial numbers, so that a step can stop once nobody would fit.
    by_amount: BTreeSet<(usize, u64)>,
    /// The last that the sweep has woken, until it has had its try.
    cursor: Option<u64>,
    /// Room has appeared that those before the cursor have not been offered.
    needs_another_sweep: bool,
}

impl RoomQueue {
    /// Returns the waker that this one replaces.
    pub(super) fn insert(&mut self, serial: u64, amount: usize, waker: Waker) -> Option<Waker> {
        self.by_amount.insert((amount, serial));
        self.waiting.insert(serial, (amount, waker)).map(|(_, replaced)| replaced)
    }

    pub(super) fn remove(&mut self, serial: u64) -> Option<Waker> {
        let (amount, waker) = self.waiting.remove(&serial)?;
        self.by_amount.remove(&(amount, serial));
        Some(waker)
    }

    /// More room has appeared, so that there is `free` in all.
    pub(super) fn offer(&mut self, free: usize, woken: &mut Vec<Waker>) {
        self.needs_another_sweep = self.cursor.is_some_and(|cursor| self.step(cursor, free, false, woken));
        if !self.needs_another_sweep {
            self.step(0, free, true, woken);
        }
    }

    /// A future has been refused, or else has left the queue.
    pub(super) fn on_try(
        &mut self,
        serial: u64,
        has_left: bool,
        free: impl FnOnce() -> usize,
        woken: &mut Vec<Waker>,
    ) {
        if self.cursor != Some(serial) {
            return;
        }
        let free = free();
        if !self.step(serial, free, has_left, woken) && self.needs_another_sweep {
            self.offer(free, woken);
        }
    }

    /// Wakes those after `serial` that fit in `free`, and returns whether there were any.
    ///
    /// With `wakes_next`, the first is woken even if it does not fit. Its refusal is what makes lingering batches hurry.
    fn step(&mut self, serial: u64, mut free: usize, wakes_next: bool, woken: &mut Vec<Waker>) -> bool {
        let smallest = self.by_amount.first().map_or(0, |&(amount, _)| amount);
        let mut picked = Vec::new();
        for (&next, &(amount, _)) in self.waiting.range(serial + 1..) {
            if amount <= free {
                free -= amount;
                picked.push(next);
            } else if wakes_next && picked.is_empty() {
                picked.push(next);
            } else if free < smallest {
                break;
            }
        }
        self.cursor = picked.last().copied();
        woken.extend(picked.into_iter().filter_map(|serial| self.remove(serial)));
        self.cursor.is_some()
    }

    pub(super) fn wake_all(&mut self, woken: &mut Vec<Waker>) {
        woken.extend(std::mem::take(self).waiting.into_values().map(|(_, waker)| waker));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(amounts: &[usize]) -> RoomQueue {
        let mut queue = RoomQueue::default();
        for (&amount, serial) in amounts.iter().zip(1..) {
            queue.insert(serial, amount, Waker::noop().clone());
        }
        queue
    }

    fn still_waiting(queue: &RoomQueue) -> Vec<u64> {
        queue.waiting.keys().copied().collect()
    }

    fn refuse(queue: &mut RoomQueue, serial: u64, free: usize) {
        queue.insert(serial, 10, Waker::noop().clone());
        queue.on_try(serial, false, || free, &mut Vec::new());
    }

    #[test]
    fn room_wakes_only_the_oldest_that_fit() {
        let mut queue = queue_of(&[10, 10, 99, 5, 5]);
        let mut woken = Vec::new();
        queue.offer(28, &mut woken);
        assert_eq!((still_waiting(&queue), woken.len()), (vec![3, 5], 3));
    }

    #[test]
    fn one_that_is_refused_keeps_its_place_and_passes_on_only_room_that_is_left() {
        for (free, expected) in [(0, &[1, 2, 3][..]), (10, &[1, 3])] {
            let mut queue = queue_of(&[10; 3]);
            queue.offer(10, &mut Vec::new());
            refuse(&mut queue, 1, free);
            assert_eq!(still_waiting(&queue), expected);
        }
    }

    #[test]
    fn one_that_leaves_wakes_the_next() {
        let mut queue = queue_of(&[10; 3]);
        queue.offer(10, &mut Vec::new());
        queue.on_try(1, true, || 0, &mut Vec::new());
        assert_eq!(still_waiting(&queue), [3]);
    }

    #[test]
    fn room_that_appears_during_a_sweep_reaches_the_newest_and_then_the_oldest() {
        let mut queue = queue_of(&[10; 3]);
        queue.offer(10, &mut Vec::new());
        refuse(&mut queue, 1, 10);
        queue.offer(10, &mut Vec::new());
        assert_eq!(still_waiting(&queue), [1]);
        queue.on_try(3, true, || 0, &mut Vec::new());
        assert!(queue.waiting.is_empty());
    }
}
