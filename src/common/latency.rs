use std::time::Duration;

use hdrhistogram::Histogram;

/// The upper bounds of a histogram's buckets, in microseconds.
const BOUNDS: [u64; 17] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000, 30_000_000,
];

/// Times over the whole life of a client or a server.
///
/// The percentiles are at most 7% above the true values, and zero before the first sample. They hide a recent incident,
/// which shows in how the [`buckets`](Self::buckets) of two snapshots differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latency {
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The 99.9th percentile.
    pub p999: Duration,
    /// The largest.
    pub max: Duration,
    /// How many samples there are.
    pub count: u64,
    /// Their sum.
    pub sum: Duration,
    /// How many fall in each bucket, and in no lower one.
    in_bucket: [u64; BOUNDS.len()],
}

impl Latency {
    /// Bounds from 0.1 ms to 30 s, each with how many samples took at most that long.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        BOUNDS.into_iter().zip(self.in_bucket).scan(0, |below, (bound, count)| {
            *below += count;
            Some((Duration::from_micros(bound), *below))
        })
    }
}

pub(crate) struct LatencyHistogram {
    /// Microseconds, up to an hour. One significant digit keeps it under 4 KiB.
    for_percentiles: Histogram<u64>,
    in_bucket: [u64; BOUNDS.len()],
    sum: Duration,
}

impl Default for LatencyHistogram {
    fn default() -> Self {
        Self {
            for_percentiles: Histogram::new_with_max(3_600_000_000, 1)
                .expect("the bounds are constant and valid"),
            in_bucket: Default::default(),
            sum: Duration::ZERO,
        }
    }
}

impl LatencyHistogram {
    pub(crate) fn record(&mut self, latency: Duration) {
        let micros = latency.as_micros().try_into().unwrap_or(u64::MAX);
        self.for_percentiles.saturating_record(micros);
        if let Some(count) = self.in_bucket.get_mut(BOUNDS.partition_point(|&bound| bound < micros)) {
            *count += 1;
        }
        self.sum = self.sum.saturating_add(latency);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.for_percentiles.add(&other.for_percentiles).expect("all have the same bounds");
        for (count, more) in self.in_bucket.iter_mut().zip(other.in_bucket) {
            *count += more;
        }
        self.sum = self.sum.saturating_add(other.sum);
    }

    pub(crate) fn snapshot(&self) -> Latency {
        let at = |quantile: f64| Duration::from_micros(self.for_percentiles.value_at_quantile(quantile));
        Latency {
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
            count: self.for_percentiles.len(),
            sum: self.sum,
            in_bucket: self.in_bucket,
        }
    }
}
