//! The user's code that gives credentials or judges them, and that may answer later.

use std::io;
use std::sync::Arc;

use thiserror::Error;

use super::{AuthenticationContext, AuthenticationError, Credentials};
use crate::common::{Awaited, BoxError, Escaped, Reply};

/// Gives a client's credentials. A fixed value is one, and so is a closure that takes a [`Reply`].
///
/// It is asked for each connection and each renewal, so keep what is costly to get. An [`AuthenticationError`] as its
/// answer is final. After any other error the client backs off and asks again.
pub trait Provider<T>: Send + Sync {
    /// Answers at once, or later from any thread. It must not wait.
    fn provide(&self, reply: Reply<T>);
}

impl<T, F: Fn(Reply<T>) + Send + Sync> Provider<T> for F {
    fn provide(&self, reply: Reply<T>) {
        self(reply);
    }
}

impl Provider<Self> for Credentials {
    fn provide(&self, reply: Reply<Self>) {
        reply.finish(Ok(self.clone()));
    }
}

/// Answers a server's question about what a client has presented. A closure that takes both arguments is one.
///
/// An [`AuthenticationError`] as its answer refuses the client, which is told the message. Any other error only
/// closes the connection, so that the client tries again.
pub trait Verifier<Q, T>: Send + Sync {
    /// Answers at once, or later from any thread. It must not wait.
    fn verify(&self, presented: Q, reply: Reply<T>);
}

impl<Q, T, F: Fn(Q, Reply<T>) + Send + Sync> Verifier<Q, T> for F {
    fn verify(&self, presented: Q, reply: Reply<T>) {
        self(presented, reply);
    }
}

/// A failure on our own side. Its text has the cause, so no guess at the broker's fault is added to it.
#[derive(Debug, Error)]
#[error("{0}")]
struct Explained(String);

pub(super) fn explained(cause: String) -> io::Error {
    io::Error::other(Explained(cause))
}

/// Keeps a refusal a refusal, and makes anything else an ordinary disconnect.
pub(super) fn to_io(error: BoxError) -> io::Error {
    match error.downcast::<AuthenticationError>() {
        Ok(refusal) => (*refusal).into(),
        Err(other) => {
            explained(format!("the SASL mechanism or its provider failed: {}", Escaped(&other.to_string())))
        }
    }
}

pub(crate) fn is_explained(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<Explained>())
}

/// One question, which is put at the first look.
pub(super) struct Question<T>(Option<Awaited<T>>);

impl<T> Default for Question<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Question<T> {
    /// `None` until the answer has come.
    pub(super) fn answer(
        &mut self,
        context: &AuthenticationContext<'_>,
        ask: impl FnOnce(Reply<T>),
    ) -> Result<Option<T>, BoxError> {
        self.0.get_or_insert_with(|| Awaited::ask(context.waker, ask)).take().transpose()
    }

    pub(super) fn of(
        &mut self,
        provider: &Arc<dyn Provider<T>>,
        context: &AuthenticationContext<'_>,
    ) -> Result<Option<T>, BoxError> {
        self.answer(context, |reply| provider.provide(reply))
    }
}
