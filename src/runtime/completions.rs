//! The completions of long operations, on their way from the driver to the futures that began them.

use std::collections::BTreeMap;

use super::shared::{Driven, Shared};
use super::waiters::{Waiters, Want};
use crate::common::OperationId;

enum Slot<E> {
    Awaited,
    /// Its future was dropped, so the completion will be too.
    Abandoned,
    Ended(E),
}

pub(super) struct Completions<E>(BTreeMap<OperationId, Slot<E>>);

impl<E> Default for Completions<E> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<E> Completions<E> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn expects(&self, id: OperationId) -> bool {
        self.0.contains_key(&id)
    }

    pub(super) fn deliver(&mut self, id: OperationId, completion: E, waiters: &mut Waiters) {
        if let Some(Slot::Awaited) = self.0.remove(&id) {
            self.0.insert(id, Slot::Ended(completion));
            waiters.wake(Want::Completion(id));
        }
    }

    fn take(&mut self, id: OperationId) -> Option<E> {
        match self.0.remove(&id)? {
            Slot::Ended(completion) => return Some(completion),
            open => self.0.insert(id, open),
        };
        None
    }
}

pub(super) trait HasCompletions: Driven {
    type Completion;

    fn completions(&mut self) -> &mut Completions<Self::Completion>;

    /// Call it under the same lock as began the operation, and then make its [`Claim`] without an `await` between.
    fn expect(&mut self, id: OperationId) -> OperationId {
        self.completions().0.insert(id, Slot::Awaited);
        id
    }
}

/// The right to one expected completion.
pub(super) struct Claim<'a, D: HasCompletions>(pub(super) &'a Shared<D>, pub(super) OperationId);

impl<D: HasCompletions> Claim<'_, D> {
    /// `None` if the driver stopped without it.
    pub(super) async fn completion(self) -> Option<D::Completion> {
        let Self(shared, id) = self;
        shared
            .until(Want::Completion(id), |state| {
                let completion = state.driven.completions().take(id);
                (completion.is_some() || state.has_stopped).then_some(completion)
            })
            .await
    }
}

impl<D: HasCompletions> Drop for Claim<'_, D> {
    fn drop(&mut self) {
        self.0.lock(|state| {
            let slots = &mut state.driven.completions().0;
            if let Some(Slot::Awaited) = slots.remove(&self.1).filter(|_| !state.has_stopped) {
                slots.insert(self.1, Slot::Abandoned);
            }
        });
    }
}
