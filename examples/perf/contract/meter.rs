use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::Job;

/// Wall time, CPU time over all threads, and peak memory.
pub(super) struct Meter {
    started: Instant,
    cpu_s: f64,
}

impl Meter {
    pub(super) fn start() -> Self {
        Self { cpu_s: cpu_s(), started: Instant::now() }
    }

    /// `extra` is more fields, each with a comma before it. It is made after the clocks are read.
    pub(super) fn print(&self, records: u64, extra: impl FnOnce() -> String) {
        let (wall_s, cpu_s) = (self.started.elapsed().as_secs_f64(), cpu_s() - self.cpu_s);
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let field = |name: &str| -> Option<f64> {
            status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
        };
        let (Some(peak_kib), Some(threads)) = (field("VmHWM:"), field("Threads:")) else {
            super::refuse("/proc/self/status cannot be read")
        };
        let times = format!(r#""wall_s":{wall_s:.6},"cpu_s":{cpu_s:.6}"#);
        let (rss, extra) = (peak_kib / 1024.0, extra());
        println!(r#"{{"records":{records},{times},"peak_rss_mb":{rss:.1},"threads":{threads}{extra}}}"#);
    }
}

fn cpu_s() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub(super) fn percentiles(times: &mut [Duration]) -> String {
    times.sort_unstable();
    let micros =
        |per_mille: usize| times.get(times.len() * per_mille / 1000).map_or(0.0, |t| t.as_secs_f64() * 1e6);
    format!(r#","p50_us":{:.1},"p99_us":{:.1},"p999_us":{:.1}"#, micros(500), micros(990), micros(999))
}

/// The loop `while trips.another() { send, and wait for the acknowledgement }`. It prints when it ends.
pub struct RoundTrips {
    records: usize,
    marks: Vec<Instant>,
    meter: Meter,
}

impl RoundTrips {
    pub fn new(job: &Job) -> Self {
        let records = job.records as usize;
        Self { records, marks: Vec::with_capacity(2 * records + 1), meter: Meter::start() }
    }

    pub fn another(&mut self) -> bool {
        if self.marks.len() == self.records {
            self.meter = Meter::start();
        }
        self.marks.push(Instant::now());
        if self.marks.len() <= 2 * self.records {
            return true;
        }
        let times = self.marks[self.records..].windows(2).map(|pair| pair[1] - pair[0]);
        self.meter.print(self.records as u64, || percentiles(&mut Vec::from_iter(times)));
        false
    }
}
