//! Work that would hold up the loop, and what runs it elsewhere.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::{fmt, thread};

use crate::common::{Reply, lock};

const MAX_THREADS: usize = 8;

/// Runs jobs that block or take milliseconds: the system's name lookups and SCRAM's hashing. A closure that takes a [`Job`] is one.
pub trait Helper: Send + Sync {
    /// Has the job run, on any thread. Running it here holds up the client's poll.
    fn start(&self, job: Job);
}

impl<F: Fn(Job) + Send + Sync> Helper for F {
    fn start(&self, job: Job) {
        self(job);
    }
}

impl fmt::Debug for dyn Helper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Helper")
    }
}

/// One piece of work for a [`Helper`].
#[must_use = "dropping it fails the connection that waits for it"]
pub struct Job(Box<dyn Work>);

trait Work: Send {
    fn run(self: Box<Self>);
    fn is_abandoned(&self) -> bool;
}

impl<T: Send, F: FnOnce() -> T + Send> Work for (Reply<T>, F) {
    fn run(self: Box<Self>) {
        let (reply, work) = *self;
        reply.finish(Ok(work()));
    }

    fn is_abandoned(&self) -> bool {
        self.0.is_abandoned()
    }
}

impl Job {
    pub(crate) fn new<T: Send + 'static>(reply: Reply<T>, work: impl FnOnce() -> T + Send + 'static) -> Self {
        Self(Box::new((reply, work)))
    }

    /// Does the work, and wakes the client that waits for it.
    pub fn run(self) {
        self.0.run();
    }

    /// Whether the client has stopped waiting for it.
    pub fn is_abandoned(&self) -> bool {
        self.0.is_abandoned()
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").finish_non_exhaustive()
    }
}

/// Runs jobs on up to 8 threads, which end when no job is left. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct HelperThreads(Arc<Mutex<Pool>>);

#[derive(Debug, Default)]
struct Pool {
    /// At most one job for each connection: one that has timed out is dropped when the next arrives.
    queue: VecDeque<Job>,
    threads: usize,
}

impl HelperThreads {
    fn serve(&self) {
        while let Some(job) = self.next_or_retire() {
            job.run();
        }
    }

    fn next_or_retire(&self) -> Option<Job> {
        let mut pool = lock(&self.0);
        let next = pool.queue.pop_front();
        pool.threads -= usize::from(next.is_none());
        next
    }
}

impl Helper for HelperThreads {
    fn start(&self, job: Job) {
        let mut pool = lock(&self.0);
        pool.queue.retain(|queued| !queued.is_abandoned());
        if pool.threads < MAX_THREADS {
            let threads = self.clone();
            match thread::Builder::new().name("kloop-helper".to_owned()).spawn(move || threads.serve()) {
                Ok(_) => pool.threads += 1,
                Err(error) if pool.threads == 0 => {
                    return log::error!("cannot start a helper thread: {error}");
                }
                Err(_) => {}
            }
        }
        pool.queue.push_back(job);
    }
}
