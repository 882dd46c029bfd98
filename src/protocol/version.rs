use std::fmt;
use std::ops::{Bound, RangeBounds};

/// An inclusive range of API versions. It may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VersionRange {
    /// The lowest version.
    pub min: i16,
    /// The highest version.
    pub max: i16,
}

impl VersionRange {
    /// Every version.
    pub const ALL: Self = Self::new(0, i16::MAX);

    /// The versions from `min` to `max`, both included.
    pub const fn new(min: i16, max: i16) -> Self {
        Self { min, max }
    }

    /// The versions in a Rust range, such as `3..` or `0..=12`.
    #[inline(always)]
    pub fn of(range: impl RangeBounds<i16>) -> Self {
        let min = match range.start_bound() {
            Bound::Included(&min) => min,
            Bound::Excluded(&below) => below.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let max = match range.end_bound() {
            Bound::Included(&max) => max,
            Bound::Excluded(&above) => above.saturating_sub(1),
            Bound::Unbounded => i16::MAX,
        };
        Self { min, max }
    }

    /// Whether `version` is in the range.
    #[inline(always)]
    pub fn contains(self, version: i16) -> bool {
        self.min <= version && version <= self.max
    }

    /// The versions that are in both ranges.
    #[inline]
    #[must_use]
    pub fn intersect(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }

    /// The highest version, unless the range is empty.
    pub fn highest(self) -> Option<i16> {
        (self.min <= self.max).then_some(self.max)
    }
}

impl fmt::Display for VersionRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.highest() {
            None => f.write_str("no version"),
            Some(max) if max == self.min => write!(f, "v{max}"),
            Some(max) => write!(f, "v{} to v{max}", self.min),
        }
    }
}
