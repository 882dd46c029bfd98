use std::fmt::Display;
use std::str::FromStr;

use super::refuse;

const USAGE: &str = "usage: produce|latency|paced|consume|share|follow BOOTSTRAP TOPIC RECORDS [SIZE]";
const HEADERS: [(&str, &[u8]); 2] = [("content-type", b"application/json"), ("source", b"checkout")];

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Produce,
    Latency,
    Paced,
    Consume,
    Share,
    Follow,
}

/// One run of a driver. Its bytes are static, so a client that takes ownership of them pays for no copy.
pub struct Job {
    pub mode: Mode,
    pub bootstrap: String,
    pub topic: String,
    pub records: u64,
    /// `none`, `lz4` or `zstd`. kloop's driver also takes `gzip`.
    pub codec: String,
    /// A PEM file of roots, which turns TLS on.
    pub roots: Option<String>,
    pub group: Option<String>,
    /// If not, the client keeps its default settings.
    pub is_tuned: bool,
    pub linger_ms: u64,
    pub fetch_wait_ms: u64,
    pub headers: &'static [(&'static str, &'static [u8])],
    keys: Vec<&'static [u8]>,
    values: Vec<&'static [u8]>,
}

impl Job {
    pub fn new(arguments: impl Iterator<Item = String>) -> Self {
        let arguments = Vec::from_iter(arguments);
        let [mode, bootstrap, topic, records, size @ ..] = &arguments[..] else { refuse(USAGE) };
        let (mode, size) = match (mode.as_str(), size) {
            ("produce", [size]) => (Mode::Produce, parse("SIZE", size)),
            ("latency", [size]) => (Mode::Latency, parse("SIZE", size)),
            ("paced", [size]) => (Mode::Paced, parse("SIZE", size)),
            ("consume", []) => (Mode::Consume, 0),
            ("share", []) => (Mode::Share, 0),
            ("follow", []) => (Mode::Follow, 0),
            _ => refuse(USAGE),
        };
        let alphabet = || vec![&*Vec::from_iter((b'a'..=b'z').cycle().take(size)).leak()];
        Self {
            mode,
            bootstrap: bootstrap.clone(),
            topic: topic.clone(),
            records: parse("RECORDS", records),
            codec: knob("CODEC", "none".to_owned()),
            roots: std::env::var("PEER_CA").ok(),
            group: std::env::var("PEER_GROUP").ok(),
            is_tuned: knob("DEFAULTS", 0) == 0,
            linger_ms: knob("LINGER", if mode == Mode::Latency { 0 } else { 5 }),
            fetch_wait_ms: if mode == Mode::Follow { 500 } else { 10 },
            headers: if knob("HEADERS", 0) == 1 { &HEADERS } else { &[] },
            keys: lines("PEER_KEYS").unwrap_or_default(),
            values: lines("PEER_VALUES").unwrap_or_else(alphabet),
        }
    }

    #[inline(always)]
    pub fn key(&self, number: u64) -> Option<&'static [u8]> {
        self.keys.get(number as usize & self.keys.len().wrapping_sub(1)).copied()
    }

    #[inline(always)]
    pub fn value(&self, number: u64) -> &'static [u8] {
        self.values[number as usize & (self.values.len() - 1)]
    }

    /// About how many records make up these bytes.
    #[allow(dead_code, reason = "only drivers that keep a window of futures need it")]
    pub fn records_in(&self, bytes: usize) -> usize {
        (bytes / self.value(0).len().max(1)).max(1)
    }
}

/// A tuned setting. `PEER_<name>` in the environment overrides it, for sweeps.
pub fn knob<T: FromStr<Err: Display>>(name: &str, tuned: T) -> T {
    let name = format!("PEER_{name}");
    std::env::var(&name).map_or(tuned, |text| parse(&name, &text))
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> T {
    text.parse().unwrap_or_else(|error| refuse(format!("{name}: {error}")))
}

/// The lines of the file that a variable names. Their count is a power of two, so picking one takes no division.
fn lines(variable: &str) -> Option<Vec<&'static [u8]>> {
    let text = std::fs::read_to_string(std::env::var_os(variable)?);
    let text = text.unwrap_or_else(|error| refuse(format!("{variable}: {error}"))).leak();
    let lines = Vec::from_iter(text.lines().map(str::as_bytes));
    if !lines.len().is_power_of_two() {
        refuse(format!("{variable}: the number of lines must be a power of two"));
    }
    Some(lines)
}
