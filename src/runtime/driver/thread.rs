//! The driver thread: one `mio::Poll` over its clients' descriptors.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use slab::Slab;

use super::Job;
use crate::common::{earliest, lock, wait_limit};
use crate::runtime::shared::Next;

const INBOX: Token = Token(usize::MAX);

/// The way in for new clients. Dropping it lets the thread end.
pub(super) struct Inbox(Arc<Door>);

struct Door {
    mail: Mutex<Mail>,
    bell: mio::Waker,
}

#[derive(Default)]
struct Mail {
    jobs: Vec<(Job, OwnedFd)>,
    is_shut: bool,
}

impl Inbox {
    pub(super) fn spawn() -> io::Result<Self> {
        let poll = Poll::new()?;
        let door = Arc::new(Door { mail: Mutex::default(), bell: mio::Waker::new(poll.registry(), INBOX)? });
        let inbox = Self(Arc::clone(&door));
        let own_end = Self(door);
        std::thread::Builder::new().name("kloop-driver".to_owned()).spawn(move || {
            if let Err(error) = run(poll, &own_end.0) {
                log::error!("a driver thread's clients are closed, since it failed: {error}");
            }
        })?;
        Ok(inbox)
    }

    pub(super) fn add(&self, job: Job, fd: OwnedFd) -> io::Result<()> {
        let mut mail = lock(&self.0.mail);
        if mail.is_shut {
            return Err(io::Error::other("the driver thread has failed; start another"));
        }
        mail.jobs.push((job, fd));
        self.0.bell.wake()
    }
}

/// Either end shuts the door: the users' so that the thread may end, and the thread's so that no client waits for ever.
impl Drop for Inbox {
    fn drop(&mut self) {
        lock(&self.0.mail).is_shut = true;
        if let Err(error) = self.0.bell.wake() {
            log::warn!("a driver thread cannot be told to end: {error}");
        }
    }
}

struct Running {
    job: Job,
    fd: OwnedFd,
    waker: std::task::Waker,
    deadline: Option<Instant>,
    has_news: bool,
}

impl Running {
    /// Whether it goes on.
    fn turn_if_due(&mut self, now: Instant, registry: &Registry) -> bool {
        if !std::mem::take(&mut self.has_news) && self.deadline.is_none_or(|at| at > now) {
            return true;
        }
        let Next::Wait(deadline) = self.job.client.turn(&self.waker) else {
            // The client's own descriptor may outlive ours, and would keep the registration.
            let _ = registry.deregister(&mut SourceFd(&self.fd.as_raw_fd()));
            return false;
        };
        self.deadline = deadline;
        true
    }
}

fn run(mut poll: Poll, door: &Door) -> io::Result<()> {
    let mut events = Events::with_capacity(64);
    let mut clients = Slab::<Running>::new();
    loop {
        let (jobs, is_shut) = {
            let mail = &mut *lock(&door.mail);
            (std::mem::take(&mut mail.jobs), mail.is_shut)
        };
        for (job, fd) in jobs {
            let token = Token(clients.vacant_key());
            match poll.registry().register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE) {
                Ok(()) => {
                    _ = clients.insert(Running {
                        waker: job.waker.clone().into(),
                        job,
                        fd,
                        deadline: None,
                        has_news: true,
                    })
                }
                Err(error) => log::error!("a client is closed, since the driver cannot watch it: {error}"),
            }
        }
        let now = Instant::now();
        clients.retain(|_, client| client.turn_if_due(now, poll.registry()));
        if is_shut && clients.is_empty() {
            return Ok(());
        }
        let deadline = earliest(clients.iter().map(|(_, client)| client.deadline));
        match poll.poll(&mut events, wait_limit(None, deadline, Instant::now())) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for event in &events {
            if let Some(client) = clients.get_mut(event.token().0) {
                client.has_news = true;
            }
        }
    }
}
