//! The endings of long operations, on their way from the driver to the futures that began them.

use std::collections::BTreeMap;

use super::shared::{Driven, Shared};
use super::waiters::{Waiters, Want};
use crate::common::OperationId;

enum Slot<E> {
    Awaited,
    /// Its future was dropped, so the ending will be too.
    Abandoned,
    Ended(E),
}

pub(super) struct Endings<E>(BTreeMap<OperationId, Slot<E>>);

impl<E> Default for Endings<E> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<E> Endings<E> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn expects(&self, id: OperationId) -> bool {
        self.0.contains_key(&id)
    }

    pub(super) fn deliver(&mut self, id: OperationId, ending: E, waiters: &mut Waiters) {
        if let Some(Slot::Awaited) = self.0.remove(&id) {
            self.0.insert(id, Slot::Ended(ending));
            waiters.wake(Want::Ending(id));
        }
    }

    fn take(&mut self, id: OperationId) -> Option<E> {
        match self.0.remove(&id)? {
            Slot::Ended(ending) => return Some(ending),
            open => self.0.insert(id, open),
        };
        None
    }
}

pub(super) trait HasEndings: Driven {
    type Ending;

    fn endings(&mut self) -> &mut Endings<Self::Ending>;

    /// Call it under the same lock as began the operation, and then make its [`Claim`] without an `await` between.
    fn expect(&mut self, id: OperationId) -> OperationId {
        self.endings().0.insert(id, Slot::Awaited);
        id
    }
}

/// The right to one expected ending.
pub(super) struct Claim<'a, D: HasEndings>(pub(super) &'a Shared<D>, pub(super) OperationId);

impl<D: HasEndings> Claim<'_, D> {
    /// `None` if the driver stopped without it.
    pub(super) async fn ending(self) -> Option<D::Ending> {
        let Self(shared, id) = self;
        shared
            .until(Want::Ending(id), |state| {
                let ending = state.driven.endings().take(id);
                (ending.is_some() || state.has_stopped).then_some(ending)
            })
            .await
    }
}

impl<D: HasEndings> Drop for Claim<'_, D> {
    fn drop(&mut self) {
        self.0.lock(|state| {
            let slots = &mut state.driven.endings().0;
            if let Some(Slot::Awaited) = slots.remove(&self.1).filter(|_| !state.has_stopped) {
                slots.insert(self.1, Slot::Abandoned);
            }
        });
    }
}
