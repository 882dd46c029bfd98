use std::ops::Range;
use std::os::fd::OwnedFd;

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tokio::io::unix::AsyncFd;

use super::{Job, Schedule};

/// A [`Schedule`] for a task. Tokio's own timer rounds up to a millisecond, which would count against its clients.
pub struct TaskSchedule {
    schedule: Schedule,
    timer: AsyncFd<OwnedFd>,
}

impl TaskSchedule {
    pub fn start(job: &Job) -> Self {
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK).unwrap();
        #[allow(deprecated, reason = "it is sound for an owned descriptor")]
        let timer = AsyncFd::new(timer).unwrap();
        Self { timer, schedule: Schedule::start(job) }
    }

    pub async fn next(&mut self) -> Option<Range<u64>> {
        if let Some(wait) = self.schedule.wait() {
            let once = Itimerspec { it_interval: Timespec::default(), it_value: wait.try_into().unwrap() };
            rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).unwrap();
            self.timer.readable().await.unwrap().clear_ready();
        }
        self.schedule.next()
    }

    pub fn finish(self, delivered: u64) {
        self.schedule.finish(delivered);
    }
}
