//! Which channel is served next, and which expires next. No operation looks at a channel that is idle.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::channel::KafkaChannel;
use super::login::LoginState;
use super::slot_list::SlotList;
use super::stopwatch::{Nanos, to_nanos};
use super::{DisconnectCause, SelectorConfig};

/// A frame's grace is its timeout divided by this.
const GRACE_FRACTION: Nanos = 12;

pub(super) struct Schedule {
    /// Channels that a turn would advance, first come first served.
    pub(super) active: SlotList<()>,
    /// Channels that wait for the pool, first come first served.
    pub(super) starved: SlotList<()>,
    /// Every channel, with when it will have been idle too long. One limit for all keeps the list in order.
    pub(super) idle: SlotList<Nanos>,
    /// Accepted channels that are inside a frame, oldest first.
    partial: SlotList<()>,
    /// The connections among them whose frame's deadline has not passed, with that deadline.
    unfinished: SlotList<Nanos>,
    /// The connections among them that the pool has just fed, with when their grace ends. A frame that is overdue because
    /// it waited gets this chance, and no more, or stalled frames would hold the pool in wave after wave.
    in_grace: SlotList<Nanos>,
    /// Accepted channels that are in a handshake or in authentication, with their deadlines.
    unproven: SlotList<Nanos>,
    /// Channels whose authenticators wait for the waker.
    pub(super) waiting: SlotList<()>,
    /// When authenticators' delays end. An entry may outlive its channel until then.
    delayed: BTreeSet<(Nanos, usize)>,
    max_idle: Option<Nanos>,
    frame_timeout: Nanos,
}

impl Schedule {
    pub(super) fn new(config: &SelectorConfig) -> Self {
        Self {
            active: SlotList::new(),
            starved: SlotList::new(),
            idle: SlotList::new(),
            partial: SlotList::new(),
            unfinished: SlotList::new(),
            in_grace: SlotList::new(),
            unproven: SlotList::new(),
            waiting: SlotList::new(),
            delayed: BTreeSet::new(),
            max_idle: config.max_idle.map(to_nanos),
            frame_timeout: to_nanos(config.frame_timeout),
        }
    }

    /// Puts a channel in the lists that its state calls for. `now` is read only if a frame's clock may start.
    pub(super) fn update(&mut self, channel: &KafkaChannel, now: impl Fn() -> Nanos) {
        let slot = channel.id.slot;
        if channel.has_work() {
            self.active.insert(slot, ())
        } else {
            self.active.remove(slot)
        }
        if !channel.has_partial_frame() {
            self.on_frame_finished(slot);
        } else if !self.partial.contains(slot) {
            self.partial.insert(slot, ());
            self.unfinished.insert(slot, now().saturating_add(self.frame_timeout));
        } else if channel.starved {
            self.in_grace.remove(slot);
        } else if self.starved.contains(slot) {
            self.in_grace.insert(slot, now().saturating_add(self.frame_timeout / GRACE_FRACTION));
        }
        if channel.starved {
            self.starved.insert(slot, ())
        } else {
            self.starved.remove(slot)
        }
        if channel.login_state().is_some()
            || channel.is_unproven()
            || self.unproven.len() + self.waiting.len() > 0
        {
            self.update_login(channel, now);
        }
    }

    #[cold]
    fn update_login(&mut self, channel: &KafkaChannel, now: impl Fn() -> Nanos) {
        let slot = channel.id.slot;
        if !channel.is_unproven() {
            self.unproven.remove(slot);
        } else if !self.unproven.contains(slot) {
            self.unproven.insert(slot, now().saturating_add(self.frame_timeout));
        }
        match channel.login_state() {
            Some(LoginState::Waiting) => return self.waiting.insert(slot, ()),
            Some(&LoginState::Delayed(until)) => _ = self.delayed.insert((until, slot)),
            _ => {}
        }
        self.waiting.remove(slot);
    }

    /// A slot whose authenticator's delay may have ended.
    pub(super) fn take_delayed(&mut self, now: Nanos) -> Option<usize> {
        self.delayed.first().filter(|&&(until, _)| until <= now)?;
        self.delayed.pop_first().map(|(_, slot)| slot)
    }

    pub(super) fn on_activity(&mut self, slot: usize, now: Nanos) {
        self.idle.move_to_back(slot, now.saturating_add(self.max_idle.unwrap_or(Nanos::MAX)));
    }

    pub(super) fn on_frame_finished(&mut self, slot: usize) {
        if self.partial.contains(slot) {
            self.partial.remove(slot);
            self.unfinished.remove(slot);
            self.in_grace.remove(slot);
        }
    }

    pub(super) fn remove(&mut self, slot: usize) {
        self.active.remove(slot);
        self.starved.remove(slot);
        self.idle.remove(slot);
        self.unproven.remove(slot);
        self.waiting.remove(slot);
        self.on_frame_finished(slot);
    }

    pub(super) fn oldest_partial_frame(&self) -> Option<usize> {
        self.partial.front().map(|(slot, _)| slot)
    }

    #[cold]
    pub(super) fn shuffle_active(&mut self, rng: &mut Rng) {
        let mut slots = Vec::from_iter(std::iter::from_fn(|| self.active.pop_front()));
        rng.shuffle(&mut slots);
        for slot in slots {
            self.active.insert(slot, ());
        }
    }

    pub(super) fn next_expiry(&self) -> Option<Nanos> {
        let idle = self.max_idle.and(self.idle.front());
        if self.partial.len() + self.unproven.len() + self.delayed.len() == 0 {
            return idle.map(|(_, at)| at);
        }
        let fronts = [idle, self.unfinished.front(), self.in_grace.front(), self.unproven.front()];
        fronts.into_iter().flatten().map(|(_, at)| at).chain(self.delayed.first().map(|&(at, _)| at)).min()
    }

    /// A channel that has expired by `now`, and why. One that is due a turn gets that first.
    pub(super) fn expired(&mut self, now: Nanos) -> Option<(usize, DisconnectCause)> {
        let overdue = |list: &SlotList<Nanos>| {
            list.front().filter(|&(slot, at)| at <= now && !self.active.contains(slot)).map(|(slot, _)| slot)
        };
        // A frame is closed when it has neither time nor grace left, and is not waiting for the pool.
        while self.partial.len() > 0 {
            let lists = [&mut self.unfinished, &mut self.in_grace];
            let Some(slot) =
                lists.into_iter().find_map(|list| overdue(list).inspect(|&slot| list.remove(slot)))
            else {
                break;
            };
            if !(self.unfinished.contains(slot)
                || self.in_grace.contains(slot)
                || self.starved.contains(slot))
            {
                return Some((slot, DisconnectCause::FrameTimeout(Duration::from_nanos(self.frame_timeout))));
            }
        }
        if let Some((slot, _)) = self.unproven.front().filter(|&(_, at)| at <= now) {
            return Some((
                slot,
                DisconnectCause::AuthenticationTimeout(Duration::from_nanos(self.frame_timeout)),
            ));
        }
        Some((overdue(&self.idle)?, DisconnectCause::Idle(Duration::from_nanos(self.max_idle?))))
    }
}
