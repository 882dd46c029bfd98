//! What lets a broker tell a retry from a new batch: the producer id and epoch, and each partition's sequence numbers.

mod confirmation;
mod producer_id;
mod sequence;

pub(super) use confirmation::Confirmation;
pub(super) use producer_id::{Identity, ProducerId};
pub(super) use sequence::{Sequence, advanced};
