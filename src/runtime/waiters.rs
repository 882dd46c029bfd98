//! The futures that wait on one client.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::common::OperationId;

/// What a future waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Want {
    /// Bytes of a producer's budget, or places for an admin client's calls.
    Room {
        amount: usize,
    },
    Event,
    Completion(OperationId),
    /// The driver's end, which wakes all the others too.
    Stop,
}

/// A future's place, which orders it after those that began to wait before it. It keeps it when it must wait again.
pub(super) type Place = (Want, u64);

#[derive(Default)]
pub(super) struct Waiters {
    /// Those who wait for room, by their serial numbers, with the amounts that they want.
    for_room: BTreeMap<u64, (usize, Waker)>,
    /// The last of those that were woken for room. If it leaves without finding the client full, room may be left that
    /// no later poll would offer, so it wakes the next.
    last_offered: Option<u64>,
    others: BTreeMap<Place, Waker>,
    last_serial: u64,
    /// A waker may run any code when it is woken or dropped, so both wait until the lock is released.
    pub(super) due: Vec<Waker>,
    /// These are only dropped: waking a task that has just polled would make it spin.
    pub(super) spent: Vec<Waker>,
}

impl Waiters {
    pub(super) fn add(&mut self, want: Want, place: &mut Option<Place>, waker: &Waker) {
        let place @ (_, serial) = *place.get_or_insert_with(|| {
            self.last_serial += 1;
            (want, self.last_serial)
        });
        if let Want::Room { amount } = want {
            self.last_offered.take_if(|last| *last == serial);
            let replaced = self.for_room.insert(serial, (amount, waker.clone()));
            self.spent.extend(replaced.map(|(_, waker)| waker));
        } else if !self.others.get(&place).is_some_and(|known| known.will_wake(waker)) {
            self.spent.extend(self.others.insert(place, waker.clone()));
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, place: &mut Option<Place>) {
        match place.take() {
            None => {}
            Some((Want::Room { .. }, serial)) => self.leave_queue(serial),
            Some(place) => self.spent.extend(self.others.remove(&place)),
        }
    }

    fn leave_queue(&mut self, serial: u64) {
        self.spent.extend(self.for_room.remove(&serial).map(|(_, waker)| waker));
        if self.last_offered.take_if(|last| *last == serial).is_some() {
            self.offer_room(0);
        }
    }

    /// Wakes those who wait for room, oldest first, until they would fill `free`. It wakes one at least.
    pub(super) fn offer_room(&mut self, mut free: usize) {
        while let Some((serial, (amount, waker))) = self.for_room.pop_first() {
            self.due.push(waker);
            self.last_offered = Some(serial);
            if amount >= free {
                break;
            }
            free -= amount;
        }
    }

    pub(super) fn wake(&mut self, want: Want) {
        let woken = self.others.extract_if((want, 0)..=(want, u64::MAX), |_, _| true);
        self.due.extend(woken.map(|(_, waker)| waker));
    }

    pub(super) fn wake_all(&mut self) {
        self.offer_room(usize::MAX);
        self.due.extend(std::mem::take(&mut self.others).into_values());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WANT: Want = Want::Room { amount: 10 };

    fn queue_of(count: usize) -> (Waiters, Vec<Option<Place>>) {
        let mut waiters = Waiters::default();
        let mut places = vec![None; count];
        for place in &mut places {
            waiters.add(WANT, place, Waker::noop());
        }
        (waiters, places)
    }

    fn still_waiting(waiters: &Waiters) -> Vec<u64> {
        waiters.for_room.keys().copied().collect()
    }

    #[test]
    fn room_wakes_only_the_oldest_that_would_fill_it() {
        let (mut waiters, _) = queue_of(5);
        waiters.offer_room(25);
        assert_eq!(still_waiting(&waiters), [4, 5]);
        assert_eq!(waiters.due.len(), 3);
    }

    #[test]
    fn one_that_is_refused_keeps_its_place_and_wakes_nobody() {
        let (mut waiters, mut places) = queue_of(3);
        waiters.offer_room(0);
        waiters.add(WANT, &mut places[0], Waker::noop());
        assert_eq!(still_waiting(&waiters), [1, 2, 3]);
        waiters.offer_room(0);
        assert_eq!(still_waiting(&waiters), [2, 3]);
    }

    #[test]
    fn room_that_the_woken_do_not_use_goes_to_the_next() {
        let (mut waiters, mut places) = queue_of(4);
        waiters.offer_room(20);
        waiters.remove(&mut places[0]);
        assert_eq!(still_waiting(&waiters), [3, 4]);
        waiters.remove(&mut places[1]);
        assert_eq!(still_waiting(&waiters), [4]);
    }
}
