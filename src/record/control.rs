use super::{BuildError, Compressor, ProducerStamp, RecordBatchBuilder, RecordErrorKind, layout};

/// How a transaction ended. A control batch holds one, which uses up an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// The producer's records since its last marker are void.
    Abort,
    /// The producer's records since its last marker stand.
    Commit,
}

impl Marker {
    /// The control batch that a coordinator would write for this marker.
    ///
    /// # Errors
    /// None that a marker can cause. It has the error type of every other batch that is built.
    pub fn to_batch(
        self,
        producer_id: i64,
        producer_epoch: i16,
        coordinator_epoch: i32,
        timestamp: i64,
    ) -> Result<Vec<u8>, BuildError> {
        // Key and value each start with a 16-bit version, which is 0.
        let key = [0, 0, 0, u8::from(self == Self::Commit)];
        let mut value = [0; 6];
        value[2..].copy_from_slice(&coordinator_epoch.to_be_bytes());

        let mut builder = RecordBatchBuilder::new(0);
        builder.append(timestamp, Some(&key), Some(&value))?;
        let stamp = ProducerStamp::new(producer_id, producer_epoch, -1).in_transaction();
        builder.take_finished(layout::CONTROL_BIT, &mut Compressor::none(), Some(stamp))
    }

    /// `None` for the control types that have nothing to do with transactions.
    pub(super) fn from_key(key: Option<&[u8]>) -> Result<Option<Self>, RecordErrorKind> {
        match key {
            Some([0x80..=0xff, ..]) => {
                Err(RecordErrorKind::Malformed("its control record has a negative version"))
            }
            Some([_, _, 0, 0, ..]) => Ok(Some(Self::Abort)),
            Some([_, _, 0, 1, ..]) => Ok(Some(Self::Commit)),
            Some([_, _, _, _, ..]) => Ok(None),
            _ => Err(RecordErrorKind::Malformed("its control record's key is too short")),
        }
    }
}
