use std::borrow::Cow;
use std::fmt;

use super::{Outcome, Record, SendError};
use crate::common::BoxError;
use crate::record::OwnedHeaders;

/// Sees, and may change, every record that a producer is given. Interceptors run in the order added.
///
/// Each `on_send` is followed by one `on_acknowledgement` or one `on_refusal`, unless the producer is dropped first.
#[doc(alias = "ProducerInterceptor")]
pub trait Interceptor: Send {
    /// Runs after the serializers and before the partitioner.
    ///
    /// # Errors
    /// An error is logged, this interceptor's changes are undone, and the record goes on.
    fn on_send(&mut self, record: &mut RecordDraft<'_>) -> Result<(), BoxError> {
        let _ = record;
        Ok(())
    }

    /// Runs inside `poll` when a record has ended, before its callback or its event.
    fn on_acknowledgement(&mut self, outcome: &Outcome<'_>) {
        let _ = outcome;
    }

    /// Runs when the record that `on_send` has just seen is not accepted.
    fn on_refusal(&mut self, error: &SendError) {
        let _ = error;
    }

    /// Runs once, when the producer has closed or is dropped.
    fn on_close(&mut self) {}
}

/// A [`Record`] that an [`Interceptor`] can change. Its key and value are copied only if they are changed.
#[non_exhaustive]
pub struct RecordDraft<'a> {
    /// The topic's name.
    pub topic: Cow<'a, str>,
    /// The partition, if the partitioner is not to choose.
    pub partition: Option<i32>,
    /// Milliseconds since 1970. `None` takes the time of the send.
    pub timestamp: Option<i64>,
    /// The key.
    pub key: Option<Cow<'a, [u8]>>,
    /// The value.
    pub value: Option<Cow<'a, [u8]>>,
    /// The headers.
    pub headers: &'a mut OwnedHeaders,
    tag: u64,
}

impl RecordDraft<'_> {
    /// The sender's own number for the record.
    pub fn tag(&self) -> u64 {
        self.tag
    }

    pub(super) fn as_record(&self) -> Record<'_> {
        let record =
            Record::new(&*self.topic).nullable_key(self.key.as_deref()).nullable_value(self.value.as_deref());
        Record {
            partition: self.partition,
            timestamp: self.timestamp,
            ..record.headers(&*self.headers).tag(self.tag)
        }
    }
}

impl fmt::Debug for RecordDraft<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_record().fmt(f)
    }
}

/// The chain, and its buffers for headers, which are kept so that it allocates nothing for a record.
#[derive(Default)]
pub(super) struct Interceptors {
    pub(super) chain: Vec<Box<dyn Interceptor>>,
    headers: OwnedHeaders,
    last_good_headers: OwnedHeaders,
}

impl Interceptors {
    /// Gives `accept` the record as the chain leaves it.
    #[inline(never)]
    pub(super) fn send<T>(
        &mut self,
        record: &Record<'_>,
        accept: impl FnOnce(&Record<'_>) -> Result<T, SendError>,
    ) -> Result<T, SendError> {
        self.headers.clear();
        self.headers.extend(record.headers.clone());
        let mut draft = RecordDraft {
            topic: record.topic.name().into(),
            partition: record.partition,
            timestamp: record.timestamp,
            key: record.key.map(Cow::Borrowed),
            value: record.value.map(Cow::Borrowed),
            headers: &mut self.headers,
            tag: record.tag,
        };
        for interceptor in &mut self.chain {
            let last_good = (
                draft.topic.clone(),
                draft.partition,
                draft.timestamp,
                draft.key.clone(),
                draft.value.clone(),
            );
            self.last_good_headers.clear();
            self.last_good_headers.extend(draft.headers.iter());
            if let Err(error) = interceptor.on_send(&mut draft) {
                (draft.topic, draft.partition, draft.timestamp, draft.key, draft.value) = last_good;
                std::mem::swap(draft.headers, &mut self.last_good_headers);
                log::warn!(
                    "an interceptor failed on a record for topic {:?}, and is skipped: {error}",
                    draft.topic
                );
            }
        }
        accept(&draft.as_record()).inspect_err(|error| {
            for interceptor in &mut self.chain {
                interceptor.on_refusal(error);
            }
        })
    }

    pub(super) fn close(&mut self) {
        for mut interceptor in self.chain.drain(..) {
            interceptor.on_close();
        }
    }
}
