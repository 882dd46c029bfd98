//! What the members of a classic group of consumers put in JoinGroup's and SyncGroup's byte fields.

use bytes::Bytes;

use crate::protocol::declare::structs;
use crate::protocol::{DecodeError, DecodeErrorKind, EncodeError, Reader, Wire, Writer};

const NEWEST: i16 = 3;

structs! {
    /// What a member wants, and what it has.
    pub struct ConsumerProtocolSubscription {
        topics: Vec<String> [0..],
        user_data: Option<Bytes> [0.., may_be_cut],
        owned_partitions: Vec<TopicNamePartitions> [1.., ignorable, may_be_cut],
        generation_id: i32 [2.., ignorable, may_be_cut] = -1,
        rack_id: Option<String> [3.., ignorable, may_be_cut],
    }

    /// What the leader gives a member.
    pub struct ConsumerProtocolAssignment {
        assigned_partitions: Vec<TopicNamePartitions> [0..],
        user_data: Option<Bytes> [0.., may_be_cut],
    }

    /// Some partitions of one topic.
    pub struct TopicNamePartitions {
        topic: String [0..],
        partitions: Vec<i32> [0..],
    }
}

macro_rules! versioned {
    ($($name:ident)*) => {$(
        impl $name {
            /// The newest version's number, and then the fields.
            ///
            /// # Errors
            /// If a string or a list is too long for its length field.
            pub fn to_bytes(&self) -> Result<Bytes, EncodeError> {
                let mut out = Writer::new();
                out.set_layout(NEWEST, false);
                NEWEST.write(&mut out)?;
                self.write(&mut out)?;
                Ok(out.into_bytes())
            }

            /// Reads any version. What a later one adds is ignored, and some clients write fewer fields than their version has.
            ///
            /// # Errors
            /// If the version is negative, or the bytes are malformed.
            pub fn from_bytes(bytes: &Bytes) -> Result<Self, DecodeError> {
                match i16::read(&mut Reader::new(bytes, 0, false))? {
                    version @ ..0 => Err(DecodeErrorKind::UnsupportedVersion(version).into()),
                    version => {
                        let fields = bytes.slice(2..);
                        Self::read(&mut Reader::new(&fields, version.min(NEWEST), false).lenient())
                    }
                }
            }
        }
    )*};
}
versioned!(ConsumerProtocolSubscription ConsumerProtocolAssignment);
