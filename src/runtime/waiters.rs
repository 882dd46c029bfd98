//! The futures that wait on one client.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::common::OperationId;

/// What a future waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Want {
    Room,
    Event,
    Ending(OperationId),
    /// The driver's end, which wakes all the others too.
    Stop,
}

/// A future's place, which orders it after those that began to wait before it.
pub(super) type Place = (Want, u64);

#[derive(Default)]
pub(super) struct Waiters {
    waiting: BTreeMap<Place, Waker>,
    last_serial: u64,
    /// A waker may run any code when it is woken or dropped, so both wait until the lock is released.
    pub(super) due: Vec<Waker>,
    /// These are only dropped: waking a task that has just polled would make it spin.
    pub(super) spent: Vec<Waker>,
}

impl Waiters {
    pub(super) fn add(&mut self, want: Want, place: &mut Option<Place>, waker: &Waker) {
        let place = *place.get_or_insert_with(|| {
            self.last_serial += 1;
            (want, self.last_serial)
        });
        if !self.waiting.get(&place).is_some_and(|known| known.will_wake(waker)) {
            self.spent.extend(self.waiting.insert(place, waker.clone()));
        }
    }

    pub(super) fn remove(&mut self, place: &mut Option<Place>) {
        self.spent.extend(place.take().and_then(|place| self.waiting.remove(&place)));
    }

    pub(super) fn wake(&mut self, want: Want) {
        self.due.extend(
            self.waiting.extract_if((want, 0)..=(want, u64::MAX), |_, _| true).map(|(_, waker)| waker),
        );
    }

    pub(super) fn wake_all(&mut self) {
        self.due.extend(std::mem::take(&mut self.waiting).into_values());
    }
}
