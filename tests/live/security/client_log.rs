//! What the clients of one thread have logged. It is the only place that says why a connection was closed.

use std::cell::RefCell;
use std::fmt;
use std::time::Instant;

use log::{LevelFilter, Log, Metadata, Record};

thread_local! {
    /// `None` on a thread that keeps no log.
    static LINES: RefCell<Option<Vec<(Instant, String)>>> = const { RefCell::new(None) };
}

struct Collector;

impl Log for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("kloop") && LINES.with_borrow(Option::is_some)
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let line = (Instant::now(), record.args().to_string());
            LINES.with_borrow_mut(|lines| lines.get_or_insert_default().push(line));
        }
    }

    fn flush(&self) {}
}

pub(super) struct ClientLog {
    started: Instant,
}

impl ClientLog {
    pub(super) fn of_this_thread() -> Self {
        if log::set_logger(&Collector).is_ok() {
            log::set_max_level(LevelFilter::Debug);
        }
        LINES.set(Some(Vec::new()));
        Self { started: Instant::now() }
    }
}

impl fmt::Display for ClientLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        LINES.with_borrow(|lines| {
            for (time, line) in lines.iter().flatten() {
                writeln!(f, "{:6} ms: {line}", (*time - self.started).as_millis())?;
            }
            Ok(())
        })
    }
}
