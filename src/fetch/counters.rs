use super::Span;

/// What either consumer's fetcher counts for its metrics.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) records_consumed: u64,
    pub(crate) bytes_consumed: u64,
    pub(crate) fetches: u64,
    pub(crate) bytes_fetched: u64,
}

impl Counters {
    pub(crate) fn on_consumed(&mut self, span: &Span) {
        self.records_consumed += span.count as u64;
        self.bytes_consumed += span.bytes.len() as u64;
    }
}
