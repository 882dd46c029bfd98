//! One poll: events, then turns, then expiry.

use std::io;
use std::time::Duration;

use super::{Found, KSelector};
use crate::common::Shelf;
use crate::io::Event;
use crate::network::channel::{KafkaChannel, Turn};
use crate::network::login::LoginState;
use crate::network::socket::Traffic;
use crate::network::stopwatch::{Nanos, to_nanos};
use crate::network::{ChannelState, Disconnect, DisconnectCause};

/// How many channels one poll may serve, and how many it may expire.
const CHANNELS_PER_POLL: usize = 1024;
/// Under constant load the list of events may always come back full.
const MAX_POLLS_WITHOUT_EXPIRY: u64 = 64;
/// For how long the kernel's last answer is fresh enough to do queued work without asking it again.
const FRESH_FOR: Nanos = 100_000;

impl KSelector {
    #[inline(always)]
    pub(super) fn poll_once(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.check_timeout(timeout)?;
        let Found { connected, sent, receives, disconnected, turns, is_acceptable } = &mut self.found;
        *is_acceptable = false;
        connected.clear();
        sent.clear();
        receives.clear();
        disconnected.clear();
        turns.clear();

        self.polls += 1;
        self.read_events(timeout)?;
        if self.time.now >= self.next_sweep {
            self.next_sweep = self.time.now + to_nanos(Shelf::SWEEP_INTERVAL);
            self.pool.sweep(self.time.to_instant(self.time.now));
        }

        // In a fixed order, the same channels would always come too late for the last of the memory.
        if self.schedule.active.len() > 1 && self.pool.is_low() {
            self.schedule.shuffle_active(&mut self.rng);
        }
        if self.schedule.starved.len() > 0 && !self.is_paused {
            self.resume_starved();
        }
        self.serve_active();
        self.expire();
        self.offer_overdraft();
        Ok(())
    }

    #[inline(always)]
    fn serve_active(&mut self) {
        self.was_cut_short = false;
        for served in 0..CHANNELS_PER_POLL {
            let slot = match self.schedule.active.front() {
                Some((slot, ())) if self.channels[slot].served_in != self.polls => slot,
                _ => return,
            };
            if served > 0 && !self.budget.allows_step(self.time.now) {
                self.was_cut_short = true;
                return;
            }
            self.serve(slot);
        }
    }

    fn read_events(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let since_last_poll = self.time.lap();
        if !self.shares_budget {
            self.budget.begin(self.time.now);
        }
        let has_work = self.schedule.active.len() > 0;
        // A send that follows straight on a receive needs no system call before its write. A nested caller
        // would gain nothing, since it may have been woken for events and would have to come back for them.
        if has_work
            && !self.events_left_over
            && since_last_poll < FRESH_FOR
            && (timeout != Some(Duration::ZERO) || self.caller_may_wait)
        {
            self.events_left_over = true;
            return Ok(());
        }

        let own_limit = if has_work {
            Some(0)
        } else {
            self.schedule.next_expiry().map(|at| at.saturating_sub(self.time.now))
        };
        let limit = own_limit.map(Duration::from_nanos).into_iter().chain(timeout).min();
        self.events.clear();
        self.host.wait(limit, &mut self.events)?;
        self.events_left_over = self.host.has_events();
        let waited = self.time.lap();
        self.counters.wait_time += waited;
        if limit != Some(Duration::ZERO) {
            self.budget.on_wait(waited);
        }
        for index in 0..self.events.len() {
            self.on_event(self.events[index]);
        }
        Ok(())
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Readable(slot) | Event::Arrived(slot) | Event::Writable(slot)
                if !self.channels.contains(slot) => {}
            Event::Arrived(slot) => self.change(slot, KafkaChannel::on_arrival),
            Event::Readable(slot) => self.change(slot, KafkaChannel::on_readable),
            // epoll repeats this with every arrival.
            Event::Writable(slot) if self.channels[slot].is_writable() => {}
            Event::Writable(slot) => self.change(slot, KafkaChannel::on_writable),
            Event::Acceptable => self.found.is_acceptable = true,
            // This may be the pool, saying that the overdraft is free again.
            Event::Woken => {
                self.offered_overdraft = None;
                while let Some((slot, ())) = self.schedule.waiting.front() {
                    self.change(slot, |channel| channel.prompt_login(None));
                }
            }
        }
    }

    /// Gives returned memory to those who have waited longest, and touches no more of them than it will feed.
    #[cold]
    fn resume_starved(&mut self) {
        for served in 0..CHANNELS_PER_POLL {
            match self.schedule.starved.front() {
                Some((slot, ())) if self.pool.has_room_or_wake(&self.waker) => {
                    let is_out_of_time = served > 0 && !self.budget.allows_step(self.time.now);
                    if self.channels[slot].served_in == self.polls || is_out_of_time {
                        break;
                    }
                    self.change(slot, |channel| channel.starved = false);
                    self.serve(slot);
                }
                _ => return,
            }
        }
        // There is room still, and the pool will not say so again.
        self.waker.wake();
    }

    /// A starved channel whose frame has become the oldest may now finish it, though no memory has returned.
    pub(super) fn offer_overdraft(&mut self) {
        let oldest = self.schedule.oldest_partial_frame();
        if std::mem::replace(&mut self.offered_overdraft, oldest) != oldest
            && let Some(slot) = oldest
        {
            self.change(slot, |channel| channel.starved = false);
        }
    }

    #[inline(always)]
    fn serve(&mut self, slot: usize) {
        let channel = &mut self.channels[slot];
        channel.served_in = self.polls;
        self.schedule.active.remove(slot);
        let was_connected = channel.is_connected();
        let mut turn = Turn {
            config: &self.config,
            pool: &self.pool,
            spare: &mut self.spare,
            waker: &self.waker,
            time: &self.time,
            rng: &mut self.rng,
            helper: &*self.helper,
            max_bytes: self.budget.bytes_per_turn(self.time.now),
            is_paused: self.is_paused,
            has_oldest_partial_frame: self.schedule.oldest_partial_frame() == Some(slot),
            receives: &mut self.found.receives,
            sent: &mut self.found.sent,
            finished_a_frame: false,
        };
        let outcome = channel.take_turn(&mut turn);
        let finished_a_frame = turn.finished_a_frame;
        if finished_a_frame {
            self.schedule.on_frame_finished(slot);
            self.offered_overdraft.take_if(|offered| *offered == slot);
        }

        let traffic = channel.take_traffic();
        let elapsed = self.time.lap();
        let has_connected = !was_connected && channel.is_connected();
        self.found.turns.push((channel.id, traffic, elapsed));
        self.counters.bytes_sent += traffic.sent;
        self.counters.bytes_received += traffic.received;
        self.counters.io_time += elapsed;
        self.counters.connections_opened += u64::from(has_connected);

        if let Err((state, cause)) = outcome {
            return self.disconnect(slot, state, cause);
        }
        if has_connected {
            self.found.connected.push(channel.id);
        }
        if has_connected || finished_a_frame || traffic != Traffic::default() {
            self.schedule.on_activity(slot, self.time.now);
        }
        self.schedule.update(channel, || self.time.now);
    }

    fn expire(&mut self) {
        while let Some(slot) = self.schedule.take_delayed(self.time.now) {
            let state = self.channels.get(slot).and_then(KafkaChannel::login_state);
            if matches!(state, Some(&LoginState::Delayed(until)) if until <= self.time.now) {
                self.change(slot, |channel| channel.prompt_login(None));
            }
        }
        // An event that we have not read may be for a channel that looks overdue.
        if self.events_left_over && self.polls - self.expired_in < MAX_POLLS_WITHOUT_EXPIRY {
            return;
        }
        self.expired_in = self.polls;
        for _ in 0..CHANNELS_PER_POLL {
            let Some((slot, cause)) = self.schedule.expired(self.time.now) else { break };
            self.disconnect(slot, ChannelState::Expired, cause);
        }
    }

    #[cold]
    fn disconnect(&mut self, slot: usize, state: ChannelState, cause: DisconnectCause) {
        let id = self.channels[slot].id;
        let peer = self.channels[slot].peer;
        log::debug!("{id} with {peer} ended in state {state:?}: {cause}");
        let send_abandoned = self.remove(slot);
        self.found.disconnected.push(Disconnect { id, peer, state, cause, send_abandoned });
    }

    pub(super) fn remove(&mut self, slot: usize) -> bool {
        let mut channel = self.channels.remove(slot);
        let send_abandoned = channel.close();
        self.host.on_close(slot, channel.stream());
        self.schedule.remove(slot);
        self.counters.connections_closed += u64::from(channel.is_connected());
        send_abandoned
    }
}
