use std::sync::Arc;
use std::time::Duration;

use super::completions::{Claim, Completions, HasCompletions};
use super::shared::{Driven, Owner, opaque_debug};
use super::waiters::{Waiters, Want};
use crate::admin::{Admin, Call, Ending, Event};
use crate::client::ClientMetrics;
use crate::common::Pollable;

pub(super) struct Calling {
    admin: Admin,
    completions: Completions<Ending>,
    is_closed: bool,
}

impl Calling {
    pub(super) fn new(admin: Admin) -> Self {
        Self { admin, completions: Completions::default(), is_closed: false }
    }
}

impl Driven for Calling {
    fn client(&mut self) -> &mut impl Pollable {
        &mut self.admin
    }

    fn collect(&mut self, waiters: &mut Waiters) {
        let free_before = self.free_room();
        while let Some(event) = self.admin.next_event() {
            match event {
                Event::Ended(ending) => self.completions.deliver(ending.id(), ending, waiters),
                Event::Closed => self.is_closed = true,
            }
        }
        if self.free_room() > free_before || self.is_closed {
            waiters.offer_room(self.free_room());
        }
    }

    fn close(&mut self, timeout: Duration) {
        self.admin.close(timeout);
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn free_room(&self) -> usize {
        self.admin.free_places()
    }

    fn abandon(&mut self, waiters: &mut Waiters) {
        self.admin.close_now();
        self.collect(waiters);
    }
}

impl HasCompletions for Calling {
    type Completion = Ending;

    fn completions(&mut self) -> &mut Completions<Ending> {
        &mut self.completions
    }
}

/// An [`Admin`] that a [`Driver`](super::Driver) polls. Dropping the last clone closes it within 30 s.
///
/// ```no_run
/// # async fn example(admin: kloop::runtime::AdminHandle) -> Result<(), Box<dyn std::error::Error>> {
/// use kloop::admin::NewTopic;
///
/// admin.call(|admin| admin.create_topics([NewTopic::new("orders")])).await.all()?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct AdminHandle(pub(super) Arc<Owner<Calling>>);

opaque_debug!(AdminHandle);

impl AdminHandle {
    /// Makes any one of [`Admin`]'s calls, and gives its result within `operation_timeout`. With too many calls open it
    /// first waits for one to end. If this future is dropped, a call that has begun goes on.
    ///
    /// `make` runs with the driver locked out, so use no handle of this client inside.
    pub async fn call<T: Send + 'static>(&self, make: impl FnOnce(&mut Admin) -> Call<'_, T>) -> T {
        self.run(None, make).await
    }

    /// Like [`call`](Self::call), with a deadline of its own. That counts from when the call begins, after any wait for a place.
    pub async fn call_within<T: Send + 'static>(
        &self,
        timeout: Duration,
        make: impl FnOnce(&mut Admin) -> Call<'_, T>,
    ) -> T {
        self.run(Some(timeout), make).await
    }

    async fn run<T: Send + 'static>(
        &self,
        timeout: Option<Duration>,
        make: impl FnOnce(&mut Admin) -> Call<'_, T>,
    ) -> T {
        let mut make = Some(make);
        let begun = self.0.until(Want::Room { amount: 1 }, |state| {
            let calling = &mut state.driven;
            let ticket =
                make.take_if(|_| calling.admin.free_places() > 0)?(&mut calling.admin).begin(timeout);
            _ = calling.expect(ticket.id());
            // A closed client ends it at once.
            calling.collect(&mut state.waiters);
            Some(ticket)
        });
        let ticket = begun.await;
        ticket.redeem(Claim(&self.0, ticket.id()).completion().await.expect("a stop ends every call"))
    }

    /// As [`Admin::metrics`].
    pub fn metrics(&self) -> ClientMetrics {
        self.0.lock(|state| state.driven.admin.metrics())
    }

    /// As [`Admin::close`], for every clone, and waits for its end.
    pub async fn close(&self, timeout: Duration) {
        self.0.close(timeout).await;
    }
}
