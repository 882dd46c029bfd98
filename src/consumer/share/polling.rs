//! The order of one poll, and the stream of events.

use std::io;
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::{ShareConsumer, ShareEvent};
use crate::common::{Life, Pollable, Waker, earliest, impl_as_fd, wait_limit};
use crate::consumer::{Event, Notice, UsageError, stall};

impl ShareConsumer {
    /// The next event. Calling it is what shows the group that the application is alive.
    ///
    /// It gives `None` when nothing is left, and also when it is time to poll, so that a backlog cannot starve the
    /// heartbeats. That poll then does not wait.
    pub fn next_event(&mut self) -> Option<ShareEvent> {
        let (now, cx) = (self.network_client().now(), &mut self.cx);
        cx.has_work |= std::mem::take(&mut self.member.is_stalled);
        (self.member.attended_at, self.is_drained) = (now, false);
        // The parts that both consumers use speak in the other's events.
        match cx.events.pop_front() {
            Some(Event::Notice(notice)) => return Some(ShareEvent::Notice(notice)),
            Some(Event::Error(error)) => return Some(ShareEvent::Error(error)),
            _ => {}
        }
        if let Some(event) = self.fetcher.outcomes.events.pop_front() {
            self.cx.open_operations -= usize::from(event.operation().is_some());
            return Some(event);
        } else if cx.must_yield(now) {
            return None;
        }
        let event = if cx.life == Life::Open { self.fetcher.next_event(cx) } else { None };
        self.is_drained = event.is_none();
        event
    }

    /// Looks at everything once.
    fn turn(&mut self) {
        let cx = &mut self.cx;
        cx.begin_turn();
        if cx.life == Life::Closed {
            return;
        }
        if let Some((partition, offset)) =
            cx.signal.take().then(|| self.fetcher.ledger.take_dropped()).flatten()
        {
            cx.notice(Notice::Released { partition, offset });
        }
        if std::mem::take(&mut self.is_drained) {
            self.member.attended_at = cx.now;
        }
        self.topics.advance(cx);
        if std::mem::take(&mut cx.topics_changed) {
            self.topics.track(std::iter::empty(), cx);
        }
        self.fetcher.collect(cx);
        self.member.advance(!self.fetcher.sessions.is_empty(), cx);
        self.fetcher.route(&mut self.member, cx);
        self.fetcher.send(&self.member, cx);
        stall::review_partitions(false, |_, _| None, cx);

        let Life::Closing { deadline } = cx.life else { return };
        if self.fetcher.sessions.is_empty() {
            self.member.advance(false, cx);
        }
        if self.fetcher.sessions.is_empty() && self.member.is_out() || cx.has_passed(deadline) {
            self.fetcher.abandon(&UsageError::Closed.into(), cx);
            cx.client.shut_down();
            cx.life = Life::Closed;
            self.fetcher.outcomes.events.push_back(ShareEvent::Closed);
        }
    }

    fn own_deadline(&self) -> Option<Instant> {
        let cx = &self.cx;
        (if cx.has_work || cx.topics_changed { Some(cx.now) } else { cx.next_timer })
            .filter(|_| cx.life != Life::Closed)
    }
}

impl Pollable for ShareConsumer {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let entered = self.network_client().now();
        self.cx.client.poll(wait_limit(timeout, self.own_deadline(), entered))?;
        self.fetcher.last_wait = self.network_client().polled_at().saturating_duration_since(entered);
        self.turn();
        // Acknowledgements, or a heartbeat, must be on their way while the caller works.
        if std::mem::take(&mut self.cx.has_sent) && self.cx.life != Life::Closed {
            self.cx.client.poll(Some(Duration::ZERO))?;
            self.turn();
        }
        self.cx.yield_at = None;
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.own_deadline(), self.cx.client.next_deadline()])
    }

    fn waker(&self) -> Waker {
        self.cx.client.waker()
    }

    #[cfg(unix)]
    fn poll_fd(&self) -> BorrowedFd<'_> {
        self.cx.client.poll_fd()
    }
}

impl_as_fd!(ShareConsumer);

impl Drop for ShareConsumer {
    fn drop(&mut self) {
        if self.cx.life != Life::Closed && !self.member.is_out() {
            log::warn!(
                "a share consumer was dropped without closing, so its last acknowledgements may be lost"
            );
        }
        self.cx.client.shut_down();
    }
}
