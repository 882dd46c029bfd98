//! A client as a task of Tokio's.

use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_timer::Delay;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::time::Sleep;

use super::Job;
use crate::runtime::shared::Next;

pub(super) fn spawn(runtime: &Handle, job: Job, fd: OwnedFd) -> io::Result<()> {
    let _inside = runtime.enter();
    #[allow(deprecated, reason = "it is sound for an owned descriptor, and its successor is unsafe")]
    let fd = AsyncFd::with_interest(fd, Interest::READABLE)?;
    let mut timer = Timer::Tokio(Box::pin(tokio::time::sleep(Duration::ZERO)));
    // Whatever woke the task, a turn is due. Each takes one poll, so that other tasks run between them.
    runtime.spawn(poll_fn(move |cx| {
        // Readiness is cleared before the turn, so that news during it is kept, and asked again to leave the waker.
        while let Poll::Ready(readiness) = fd.poll_read_ready(cx) {
            let Ok(mut readiness) = readiness else { return Poll::Ready(()) };
            readiness.clear_ready();
        }
        let Next::Wait(deadline) = job.client.turn(cx.waker()) else { return Poll::Ready(()) };
        if deadline.is_some_and(|at| timer.has_come(at, cx)) {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }));
    Ok(())
}

enum Timer {
    Tokio(Pin<Box<Sleep>>),
    /// A test has paused Tokio's clock. That jumps to any deadline as soon as the runtime is idle, so a task that waited
    /// there for one of the system's would spin. This timer runs on a thread.
    System(Delay),
}

impl Timer {
    /// If `deadline` has not come, the task is woken when it does.
    fn has_come(&mut self, deadline: Instant, cx: &mut Context<'_>) -> bool {
        let before = Instant::now();
        // A timer would round a deadline that has passed up to its next millisecond.
        if deadline <= before {
            return true;
        }
        let left = deadline - before;
        match self {
            Self::Tokio(sleep) => {
                let tokios = tokio::time::Instant::now().into_std();
                if !(before..=Instant::now()).contains(&tokios) {
                    *self = Self::System(Delay::new(left));
                    return self.has_come(deadline, cx);
                }
                sleep.as_mut().reset(deadline.into());
                sleep.as_mut().poll(cx).is_ready()
            }
            Self::System(delay) => {
                delay.reset(left);
                Pin::new(delay).poll(cx).is_ready()
            }
        }
    }
}
