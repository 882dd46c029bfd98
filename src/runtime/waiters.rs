//! The futures that wait on one client.

use std::collections::BTreeMap;
use std::task::Waker;

use super::room_queue::RoomQueue;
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
    for_room: RoomQueue,
    others: BTreeMap<Place, Waker>,
    last_serial: u64,
    /// A waker may run any code when it is woken or dropped, so both wait until the lock is released.
    pub(super) due: Vec<Waker>,
    /// These are only dropped: waking a task that has just polled would make it spin.
    pub(super) spent: Vec<Waker>,
}

impl Waiters {
    /// `free` gives the room that the client has now.
    pub(super) fn add(
        &mut self,
        want: Want,
        place: &mut Option<Place>,
        waker: &Waker,
        free: impl FnOnce() -> usize,
    ) {
        let place @ (_, serial) = *place.get_or_insert_with(|| {
            self.last_serial += 1;
            (want, self.last_serial)
        });
        if let Want::Room { amount } = want {
            self.spent.extend(self.for_room.insert(serial, amount, waker.clone()));
            self.for_room.on_try(serial, false, free, &mut self.due);
        } else if !self.others.get(&place).is_some_and(|known| known.will_wake(waker)) {
            self.spent.extend(self.others.insert(place, waker.clone()));
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, place: &mut Option<Place>, free: impl FnOnce() -> usize) {
        match place.take() {
            None => {}
            Some((Want::Room { .. }, serial)) => {
                self.spent.extend(self.for_room.remove(serial));
                self.for_room.on_try(serial, true, free, &mut self.due);
            }
            Some(place) => self.spent.extend(self.others.remove(&place)),
        }
    }

    pub(super) fn offer_room(&mut self, free: usize) {
        self.for_room.offer(free, &mut self.due);
    }

    pub(super) fn wake(&mut self, want: Want) {
        let woken = self.others.extract_if((want, 0)..=(want, u64::MAX), |_, _| true);
        self.due.extend(woken.map(|(_, waker)| waker));
    }

    pub(super) fn wake_all(&mut self) {
        self.for_room.wake_all(&mut self.due);
        self.due.extend(std::mem::take(&mut self.others).into_values());
    }
}
