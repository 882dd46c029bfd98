//! What a SASL mechanism is, on each side. It sees tokens, and nothing of Kafka's protocol.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use crate::common::BoxError;
use crate::network::AuthenticationContext;

/// A client's side of a SASL mechanism. Implement it to add one.
pub trait Mechanism: Send + Sync {
    /// The name that brokers know it by.
    fn name(&self) -> &str;

    /// Begins one login to the broker with this host name.
    fn start(&self, host: &str) -> Box<dyn Exchange>;
}

impl<M: Mechanism + ?Sized> Mechanism for Arc<M> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn start(&self, host: &str) -> Box<dyn Exchange> {
        (**self).start(host)
    }
}

impl<M: Mechanism + ?Sized> Mechanism for Box<M> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn start(&self, host: &str) -> Box<dyn Exchange> {
        (**self).start(host)
    }
}

/// One login, as the client sees it.
pub trait Exchange: Send {
    /// Says what to do next, without waiting. `challenge` is the server's last token, or `None` at the start.
    ///
    /// # Errors
    /// An [`AuthenticationError`](crate::network::AuthenticationError) is final. After any other, the client tries again.
    fn step(
        &mut self,
        challenge: Option<&[u8]>,
        context: &AuthenticationContext<'_>,
    ) -> Result<ClientStep, BoxError>;
}

/// What an [`Exchange`] wants next.
#[non_exhaustive]
pub enum ClientStep {
    /// Send this token, and step again with the answer.
    Send(Bytes),
    /// Repeat this step when the context's waker has been woken, or perhaps sooner.
    Wait,
    /// The server's last token completed the login.
    Done,
}

/// A server's side of a SASL mechanism.
pub trait ServerMechanism: Send + Sync {
    /// The name that clients ask for.
    fn name(&self) -> &str;

    /// Begins one login.
    fn start(&self) -> Box<dyn ServerExchange>;
}

impl<M: ServerMechanism + ?Sized> ServerMechanism for Box<M> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn start(&self) -> Box<dyn ServerExchange> {
        (**self).start()
    }
}

/// One login, as the server sees it.
pub trait ServerExchange: Send {
    /// Answers the client's token, without waiting.
    ///
    /// # Errors
    /// The client is told the message of an [`AuthenticationError`](crate::network::AuthenticationError).
    /// Any other only closes the connection.
    fn step(&mut self, token: &[u8], context: &AuthenticationContext<'_>) -> Result<ServerStep, BoxError>;
}

/// What a [`ServerExchange`] wants next.
#[non_exhaustive]
pub enum ServerStep {
    /// Send this token, and step again with the answer.
    Challenge(Bytes),
    /// Repeat this step when the context's waker has been woken, or perhaps sooner.
    Wait,
    /// The client is who it says. It gets this last token, which may be empty.
    Done(Identity, Bytes),
}

/// Who a client has proved to be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// Its name.
    pub name: String,
    /// When its credential expires, which ends its session.
    pub expires_at: Option<SystemTime>,
}

impl Identity {
    /// One whose credential does not expire.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), expires_at: None }
    }

    /// Sets when its credential expires.
    #[must_use]
    pub fn expires_at(self, time: SystemTime) -> Self {
        Self { expires_at: Some(time), ..self }
    }
}

impl fmt::Debug for ClientStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Send(_) => "Send(<secret>)",
            Self::Wait => "Wait",
            Self::Done => "Done",
        })
    }
}

impl fmt::Debug for ServerStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Challenge(_) => f.write_str("Challenge(<secret>)"),
            Self::Wait => f.write_str("Wait"),
            Self::Done(identity, _) => f.debug_tuple("Done").field(identity).finish_non_exhaustive(),
        }
    }
}

/// For a type that holds secrets, or a provider of them.
macro_rules! opaque_debug {
    ($($name:ident),*) => {$(
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}
pub(in crate::security) use opaque_debug;
