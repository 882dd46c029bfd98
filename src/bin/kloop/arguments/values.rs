//! The values that options take.

use std::net::Ipv6Addr;
use std::time::Duration;

#[derive(Clone, Copy)]
pub(crate) enum Start {
    Beginning,
    End,
    /// A negative one counts back from the end.
    Offset(i64),
}

/// Somewhere in a log.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Earliest,
    Latest,
    Offset(i64),
    /// In milliseconds since 1970.
    Time(i64),
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
}

pub(super) fn separator(text: &str) -> Result<String, &'static str> {
    match text.replace("\\t", "\t") {
        text if text.is_empty() || text.contains('\n') => {
            Err("it needs at least one character, and no line break")
        }
        text => Ok(text),
    }
}

pub(super) fn start(text: &str) -> Result<Start, &'static str> {
    match text {
        "beginning" => Ok(Start::Beginning),
        "end" => Ok(Start::End),
        _ => text.parse().map(Start::Offset).map_err(|_| "it must be beginning, end or a number"),
    }
}

/// A time with no zone and a bare number are refused, since a wrong guess would pick other records.
pub(super) fn time(text: &str) -> Result<i64, &'static str> {
    let millis = text.strip_prefix('@').and_then(|millis| millis.parse().ok());
    let millis = millis.or_else(|| text.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_millisecond));
    millis.filter(|&millis| millis >= 0).ok_or(
        "a time is like 2026-01-31T12:00:00Z or 2026-01-31T13:00+01:00, or @ and milliseconds since 1970",
    )
}

pub(super) fn place(text: &str) -> Result<Place, String> {
    match (text, text.parse()) {
        ("earliest", _) => Ok(Place::Earliest),
        ("latest", _) => Ok(Place::Latest),
        (_, Ok(offset @ 0..)) => Ok(Place::Offset(offset)),
        _ => time(text)
            .map(Place::Time)
            .map_err(|form| format!("it must be earliest, latest, an offset or a time; {form}")),
    }
}

pub(super) fn endpoint(text: &str) -> Result<Endpoint, &'static str> {
    let has_port = text.parse::<Ipv6Addr>().is_err() && !text.ends_with(']');
    let (host, port) = match text.rsplit_once(':').filter(|_| has_port) {
        Some((host, port)) => (host, Some(port.parse().map_err(|_| "its port is not a number up to 65535")?)),
        None => (text, None),
    };
    let host = host.trim_matches(['[', ']']);
    if host.is_empty() || host.contains('/') {
        Err("it needs a host, with no protocol before it")
    } else {
        Ok(Endpoint { host: host.to_owned(), port })
    }
}

pub(super) fn new_topic(text: &str) -> Result<(String, i32), &'static str> {
    let (name, count) = text.split_once(':').unwrap_or((text, "1"));
    Ok((
        name.to_owned(),
        count.parse().ok().filter(|&count| count > 0).ok_or("its partitions must be a number from 1")?,
    ))
}

pub(super) fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| (0.01..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it must be a number of seconds, from 0.01 to 1000000")
}
