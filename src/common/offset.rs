/// The next offset to read in a partition. An `i64` converts to it.
#[doc(alias = "OffsetAndMetadata")]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offset {
    /// One more than that of the last record read.
    pub offset: i64,
    /// The leader epoch of the last record read. With it, a consumer notices that the log was truncated.
    pub leader_epoch: Option<i32>,
    /// Your own text, which a commit stores with the offset.
    pub metadata: String,
}

impl Offset {
    /// An offset with no epoch and no metadata.
    pub fn new(offset: i64) -> Self {
        Self { offset, ..Self::default() }
    }

    /// Sets the leader epoch.
    #[must_use]
    pub fn leader_epoch(self, leader_epoch: Option<i32>) -> Self {
        Self { leader_epoch, ..self }
    }

    /// Sets the metadata.
    #[must_use]
    pub fn metadata(self, metadata: impl Into<String>) -> Self {
        Self { metadata: metadata.into(), ..self }
    }
}

impl From<i64> for Offset {
    fn from(offset: i64) -> Self {
        Self::new(offset)
    }
}
