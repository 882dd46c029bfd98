//! Who polls the clients.

mod job;
mod thread;
#[cfg(feature = "tokio")]
mod tokio;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use self::job::Job;
use super::admin::Calling;
use super::reader::{Reader, Reading};
use super::shared::{Driven, Owner, opaque_debug};
use super::writer::Writer;
use super::{AdminHandle, ConsumerHandle, ProducerHandle, ShareConsumerHandle};
use crate::admin::Admin;
use crate::common::{Pollable, checked_poll_fd};
use crate::consumer::{Consumer, ShareConsumer};
use crate::producer::Producer;

/// Polls any number of clients until each has closed. The handles do not need it to be kept.
#[derive(Clone)]
pub struct Driver(Kind);

#[derive(Clone)]
enum Kind {
    Thread(Arc<thread::Inbox>),
    #[cfg(feature = "tokio")]
    Tokio(::tokio::runtime::Handle),
}

opaque_debug!(Driver);

impl Driver {
    /// Starts one thread, which ends once every clone of this is dropped and every client has closed.
    ///
    /// # Errors
    /// If the system refuses a thread or a poller.
    pub fn thread() -> io::Result<Self> {
        Ok(Self(Kind::Thread(Arc::new(thread::Inbox::spawn()?))))
    }

    /// Makes each client a task of `runtime`, with no thread of its own. If the runtime shuts down, they close at once.
    ///
    /// The runtime needs its I/O and its timers enabled, or Tokio panics when a client is added.
    #[cfg(feature = "tokio")]
    pub fn tokio(runtime: ::tokio::runtime::Handle) -> Self {
        Self(Kind::Tokio(runtime))
    }

    /// Takes over a producer.
    ///
    /// # Errors
    /// If it has been given a record already, whose result no handle could tell, and as [`consumer`](Self::consumer).
    pub fn producer(&self, producer: Producer) -> io::Result<ProducerHandle> {
        if producer.metrics().records_accepted > 0 {
            let problem = "a driver needs a producer that has not been given a record";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        self.adopt(Writer::new(producer)).map(ProducerHandle)
    }

    /// Takes over a consumer, with any subscription that it has.
    ///
    /// # Errors
    /// If the client is not on the default host, the system refuses a descriptor, or the driver's thread has failed.
    pub fn consumer(&self, consumer: Consumer) -> io::Result<ConsumerHandle> {
        self.adopt(Reading::new(consumer)).map(Reader::new).map(ConsumerHandle::new)
    }

    /// Takes over a share consumer, with any subscription that it has.
    ///
    /// # Errors
    /// If the client is not on the default host, the system refuses a descriptor, or the driver's thread has failed.
    pub fn share_consumer(&self, consumer: ShareConsumer) -> io::Result<ShareConsumerHandle> {
        self.adopt(Reading::new(consumer)).map(Reader::new).map(ShareConsumerHandle)
    }

    /// Takes over an admin client. The results of calls that are open now are dropped.
    ///
    /// # Errors
    /// If the client is not on the default host, the system refuses a descriptor, or the driver's thread has failed.
    pub fn admin(&self, admin: Admin) -> io::Result<AdminHandle> {
        self.adopt(Calling::new(admin)).map(AdminHandle)
    }

    fn adopt<D: Driven>(&self, mut driven: D) -> io::Result<Arc<Owner<D>>> {
        let fd: OwnedFd = checked_poll_fd(driven.client())?.try_clone_to_owned()?;
        let waker = driven.client().waker();
        let owner = Owner::new(driven);
        let job = Job { client: Arc::clone(&owner.0) as _, waker };
        match &self.0 {
            Kind::Thread(inbox) => inbox.add(job, fd)?,
            #[cfg(feature = "tokio")]
            Kind::Tokio(runtime) => tokio::spawn(runtime, job, fd)?,
        }
        Ok(Arc::new(owner))
    }
}
