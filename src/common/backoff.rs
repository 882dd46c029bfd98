use std::time::{Duration, Instant};

use fastrand::Rng;

use super::after;

/// A delay that doubles with each failure, with 20% jitter so that clients do not retry in step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) base: Duration,
    pub(crate) max: Duration,
}

impl Backoff {
    pub(crate) const fn from_millis(base: u64, max: u64) -> Self {
        Self { base: Duration::from_millis(base), max: Duration::from_millis(max) }
    }

    /// The delay that follows `earlier_failures` failures in a row.
    pub(crate) fn delay(&self, earlier_failures: u32, rng: &mut Rng) -> Duration {
        if self.max <= self.base {
            return self.max;
        }
        let grown = self.base.saturating_mul(2u32.saturating_pow(earlier_failures)).min(self.max);
        let jittered = grown.as_secs_f64() * (0.8 + 0.4 * rng.f64());
        Duration::try_from_secs_f64(jittered).map_or(self.max, |delay| delay.min(self.max))
    }
}

/// When something that has failed may be tried again. The default allows it at once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Retry {
    not_before: Option<Instant>,
    failures: u32,
}

impl Retry {
    /// The retry that follows one more failure.
    #[must_use]
    pub(crate) fn after_failure(self, backoff: Backoff, now: Instant, rng: &mut Rng) -> Self {
        let delay = backoff.delay(self.failures, rng);
        Self { not_before: Some(after(now, delay)), failures: self.failures.saturating_add(1) }
    }

    pub(crate) fn failures(self) -> u32 {
        self.failures
    }

    /// The end of the last backoff, which may have passed. `None` before the first failure.
    pub(crate) fn not_before(self) -> Option<Instant> {
        self.not_before
    }

    /// The end of the backoff, if that is still to come.
    pub(crate) fn waits_until(self, now: Instant) -> Option<Instant> {
        self.not_before.filter(|&until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(backoff: Backoff, failures: u32) -> (u128, u128) {
        let mut rng = Rng::with_seed(1);
        let delays: Vec<_> = (0..5000).map(|_| backoff.delay(failures, &mut rng).as_millis()).collect();
        (*delays.iter().min().unwrap(), *delays.iter().max().unwrap())
    }

    #[test]
    fn net_8_doubles_with_jitter_up_to_the_maximum() {
        let backoff = Backoff::from_millis(50, 1000);
        assert_eq!(spread(backoff, 0), (40, 59));
        assert_eq!(spread(backoff, 3), (320, 479));
        assert_eq!(spread(backoff, 5), (800, 1000));
        assert_eq!(spread(backoff, u32::MAX), (800, 1000));
    }

    #[test]
    fn net_8_is_fixed_when_the_maximum_is_not_above_the_base() {
        assert_eq!(spread(Backoff::from_millis(50, 50), 4), (50, 50));
        assert_eq!(spread(Backoff::from_millis(50, 20), 0), (20, 20));
    }

    #[test]
    fn the_largest_settings_do_not_overflow() {
        let backoff = Backoff { base: Duration::MAX / 2, max: Duration::MAX };
        assert!(spread(backoff, 9).0 > (Duration::MAX / 2).as_millis());
    }
}
