//! How Acceptors and Responders reach a Processor from any thread.

use std::sync::{Arc, Mutex};

use super::answer::Answer;
use super::listeners::Accepted;
use crate::common::{Waiters, Waker, lock};
use crate::io::Clock;

/// How many new connections may wait for one Processor.
pub(super) const MAX_NEW_CONNECTIONS: usize = 20;

pub(super) struct Mailbox {
    contents: Mutex<Contents>,
    waker: Waker,
    pub(super) clock: Arc<dyn Clock>,
}

#[derive(Default)]
struct Contents {
    connections: Vec<Accepted>,
    /// Bounded by the requests in progress.
    answers: Vec<Answer>,
    /// The Processor has looked and may now be asleep. Until then, mail costs no system call.
    needs_wake: bool,
    is_closed: bool,
    acceptors: Waiters,
}

impl Mailbox {
    pub(super) fn new(waker: Waker, clock: Arc<dyn Clock>) -> Self {
        Self { contents: Mutex::default(), waker, clock }
    }

    /// How many more connections it takes. `acceptor` is woken when that grows.
    pub(super) fn room(&self, acceptor: &Waker) -> usize {
        let mut contents = lock(&self.contents);
        contents.acceptors.add(acceptor);
        if contents.is_closed { 0 } else { MAX_NEW_CONNECTIONS.saturating_sub(contents.connections.len()) }
    }

    pub(super) fn post_connection(&self, connection: Accepted) {
        self.post(connection, |contents| &mut contents.connections);
    }

    pub(super) fn post_answer(&self, answer: Answer) {
        self.post(answer, |contents| &mut contents.answers);
    }

    /// Mail for a Processor that is gone is dropped, after the lock.
    fn post<T>(&self, mail: T, tray: impl FnOnce(&mut Contents) -> &mut Vec<T>) {
        let mut contents = lock(&self.contents);
        if !contents.is_closed {
            tray(&mut contents).push(mail);
            if std::mem::take(&mut contents.needs_wake) {
                drop(contents);
                self.waker.wake();
            }
        }
    }

    /// Whether there is mail to take. From now on, new mail wakes the Processor.
    pub(super) fn has_mail(&self, wants_connections: bool) -> bool {
        let mut contents = lock(&self.contents);
        contents.needs_wake = true;
        !contents.answers.is_empty() || wants_connections && !contents.connections.is_empty()
    }

    /// Says that the Processor will look again before it sleeps.
    pub(super) fn on_awake(&self) {
        lock(&self.contents).needs_wake = false;
    }

    /// Swaps the answers for the empty `answers`, so that neither list is allocated again.
    pub(super) fn take(&self, wants_connections: bool, answers: &mut Vec<Answer>) -> Vec<Accepted> {
        let mut contents = lock(&self.contents);
        std::mem::swap(&mut contents.answers, answers);
        if !wants_connections || contents.connections.is_empty() {
            return Vec::new();
        }
        if contents.connections.len() >= MAX_NEW_CONNECTIONS {
            contents.acceptors.wake_all();
        }
        std::mem::take(&mut contents.connections)
    }

    pub(super) fn queued_answers(&self) -> usize {
        lock(&self.contents).answers.len()
    }

    pub(super) fn close(&self) {
        let closed = Contents { is_closed: true, ..Contents::default() };
        // Dropping an answer runs its owner's callback, so the lock must be gone by then.
        let _left = std::mem::replace(&mut *lock(&self.contents), closed);
    }
}
