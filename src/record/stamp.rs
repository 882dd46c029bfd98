/// What lets a broker recognise a batch that it has already stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProducerStamp {
    /// The id that the cluster gave the producer.
    pub id: i64,
    /// The producer's epoch.
    pub epoch: i16,
    /// The sequence number of the batch's first record.
    pub base_sequence: i32,
    /// Whether the batch is part of a transaction.
    pub transactional: bool,
}

impl ProducerStamp {
    /// A stamp for a batch outside any transaction.
    pub const fn new(id: i64, epoch: i16, base_sequence: i32) -> Self {
        Self { id, epoch, base_sequence, transactional: false }
    }

    /// The same stamp, for a batch inside a transaction.
    #[must_use]
    pub const fn in_transaction(self) -> Self {
        Self { transactional: true, ..self }
    }
}
