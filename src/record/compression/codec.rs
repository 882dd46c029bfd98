use std::fmt;

/// How a batch's records are compressed. Java's `compression.type`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None = 0,
    /// Small and slow.
    Gzip = 1,
    /// Fast.
    Snappy = 2,
    /// Fast, and the fastest to unpack.
    Lz4 = 3,
    /// About as small as gzip, and several times faster. Needs Kafka 2.1.
    Zstd = 4,
}

impl Compression {
    pub(in crate::record) fn id(self) -> u8 {
        self as u8
    }

    pub(in crate::record) fn from_id(id: u8) -> Option<Self> {
        [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd].get(usize::from(id)).copied()
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["none", "gzip", "snappy", "lz4", "zstd"][usize::from(self.id())])
    }
}
