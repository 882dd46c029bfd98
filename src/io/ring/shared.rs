//! The reactor, as a ring's hosts and sockets share it. A thread holds its lock while it waits.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;
use std::{task, thread};

use socket2::SockRef;

use super::reactor::Reactor;

pub(super) struct SharedReactor {
    reactor: Mutex<Reactor>,
    is_waited_in: AtomicBool,
    /// Ends the wait, from any thread.
    pub(super) bell: task::Waker,
}

impl SharedReactor {
    pub(super) fn new() -> io::Result<Self> {
        let (bell, rope) = UnixStream::pair()?;
        rope.set_nonblocking(true)?;
        Ok(Self {
            reactor: Mutex::new(Reactor::new(bell)?),
            is_waited_in: AtomicBool::new(false),
            bell: Arc::new(Bell(rope)).into(),
        })
    }

    /// It interrupts another thread's wait, which may have no end. So a client can be dropped on any thread.
    pub(super) fn lock(&self) -> MutexGuard<'_, Reactor> {
        loop {
            match self.reactor.try_lock() {
                Ok(reactor) => return reactor,
                Err(TryLockError::Poisoned(poisoned)) => return poisoned.into_inner(),
                Err(TryLockError::WouldBlock) => {
                    self.bell.wake_by_ref();
                    thread::yield_now();
                }
            }
        }
    }

    pub(super) fn wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        if timeout == Some(Duration::ZERO) {
            return self.lock().wait(timeout);
        }
        // Two that waited would interrupt each other without end.
        if self.is_waited_in.swap(true, Ordering::Acquire) {
            let message = "another thread is waiting in this ring; give each thread a ring of its own";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
        }
        let outcome = self.lock().wait(timeout);
        self.is_waited_in.store(false, Ordering::Release);
        outcome
    }
}

struct Bell(UnixStream);

impl task::Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // This fails only if the ring is gone, or has enough bytes to wake it already.
        let _ = SockRef::from(&self.0).send_with_flags(&[0], libc::MSG_NOSIGNAL);
    }
}
