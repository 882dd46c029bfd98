use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::client::{ClientConfig, MetadataUpdater};
use crate::common::{Backoff, after};

/// When the next metadata request is due.
pub(super) struct UpdateSchedule {
    pub(super) is_automatic: bool,
    backoff: Backoff,
    max_age: Duration,
    rng: Rng,
    full_requested: bool,
    /// Whether the request in flight, if there is one, is for all topics in use.
    in_flight: Option<Scope>,
    /// The end of the backoff.
    not_before: Instant,
    /// When a new topic lifted the backoff.
    hurried_at: Option<Instant>,
    stale_at: Instant,
    /// Requests are numbered from 1.
    last_begun: u64,
    pub(super) last_applied: u64,
    /// How many requests in a row have failed.
    failures: u32,
    answers_without_news: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Full,
    NewTopics,
}

impl UpdateSchedule {
    pub(super) fn new(config: &ClientConfig, now: Instant, rng: Rng) -> Self {
        Self {
            is_automatic: config.metadata_updater == MetadataUpdater::Default,
            backoff: config.retry_backoff,
            max_age: config.metadata_max_age,
            rng,
            full_requested: true,
            in_flight: None,
            not_before: now,
            hurried_at: None,
            stale_at: now,
            last_begun: 0,
            last_applied: 0,
            failures: 0,
            answers_without_news: 0,
        }
    }

    pub(super) fn request(&mut self) {
        self.full_requested = true;
    }

    pub(super) fn skip_wait(&mut self, now: Instant) {
        self.hurried_at.get_or_insert(now);
        self.answers_without_news = 0;
    }

    pub(super) fn is_pending(&self, has_new_topics: bool, now: Instant) -> bool {
        self.is_automatic
            && (self.full_requested || has_new_topics || self.in_flight.is_some() || self.stale_at <= now)
    }

    pub(super) fn due_at(&self, has_new_topics: bool) -> Option<Instant> {
        if !self.is_automatic || self.in_flight.is_some() {
            None
        } else if self.full_requested || has_new_topics {
            Some(self.hurried_at.map_or(self.not_before, |hurried_at| hurried_at.min(self.not_before)))
        } else {
            Some(self.stale_at.max(self.not_before))
        }
    }

    /// Notes that a request is going out, and says whether it must be a full one.
    pub(super) fn begin(&mut self, now: Instant) -> bool {
        if self.stale_at <= now && !self.full_requested {
            // A routine refresh is expected to bring no news.
            self.answers_without_news = 0;
        }
        let is_full = std::mem::take(&mut self.full_requested) || self.stale_at <= now;
        self.in_flight = Some(if is_full { Scope::Full } else { Scope::NewTopics });
        self.hurried_at = None;
        self.last_begun += 1;
        is_full
    }

    pub(super) fn covering_request(&self, has_new_topics: bool) -> u64 {
        self.last_begun + u64::from(self.in_flight.is_none() || self.full_requested || has_new_topics)
    }

    /// Whether updates keep being asked for, and keep bringing nothing new.
    pub(super) fn is_fruitless(&self) -> bool {
        self.answers_without_news >= 3
    }

    pub(super) fn is_full_in_flight(&self) -> bool {
        self.in_flight == Some(Scope::Full)
    }

    pub(super) fn on_success(&mut self, has_news: bool, now: Instant) {
        if self.in_flight.take() == Some(Scope::Full) {
            self.stale_at = after(now, self.max_age);
        }
        self.failures = 0;
        self.last_applied = self.last_begun;
        self.answers_without_news = if has_news { 0 } else { self.answers_without_news.saturating_add(1) };
        self.not_before =
            after(now, self.backoff.delay(self.answers_without_news.saturating_sub(1), &mut self.rng));
    }

    pub(super) fn on_failure(&mut self, now: Instant) {
        self.not_before = after(now, self.backoff.delay(self.failures, &mut self.rng));
        self.failures = self.failures.saturating_add(1);
        self.full_requested = true;
        self.in_flight = None;
        self.hurried_at = None;
    }
}
