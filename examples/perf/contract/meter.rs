use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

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

/// The field that lists each record's time, in order.
pub(super) fn times_field(times: &[Duration]) -> String {
    format!(r#","times_us":{:?}"#, Vec::from_iter(times.iter().map(Duration::as_micros)))
}
