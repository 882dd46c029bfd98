//! A client as a task of Tokio's.

use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;

use super::Job;
use crate::runtime::shared::Next;

pub(super) fn spawn(runtime: &Handle, job: Job, fd: OwnedFd) -> io::Result<()> {
    let _inside = runtime.enter();
    #[allow(deprecated, reason = "it is sound for an owned descriptor, and its successor is unsafe")]
    let fd = AsyncFd::with_interest(fd, Interest::READABLE)?;
    let mut timer = Box::pin(tokio::time::sleep(Duration::ZERO));
    // Whatever woke the task, a turn is due. Each takes one poll, so that other tasks run between them.
    runtime.spawn(poll_fn(move |cx| {
        // Readiness is cleared before the turn, so that news during it is kept, and asked again to leave the waker.
        while let Poll::Ready(readiness) = fd.poll_read_ready(cx) {
            let Ok(mut readiness) = readiness else { return Poll::Ready(()) };
            readiness.clear_ready();
        }
        let Next::Wait(deadline) = job.client.turn(cx.waker()) else { return Poll::Ready(()) };
        // The timer would round a deadline that has passed up to its next millisecond.
        let is_due = deadline.is_some_and(|at| {
            at <= Instant::now() || {
                timer.as_mut().reset(at.into());
                timer.as_mut().poll(cx).is_ready()
            }
        });
        if is_due {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }));
    Ok(())
}
