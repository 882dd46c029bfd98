use std::fmt;

/// A broker's id. Bootstrap addresses, whose brokers are not yet known, get -1, -2 and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub i32);

impl NodeId {
    /// What a message carries in place of a broker, such as the leader of a partition that has none.
    pub const NONE: Self = Self(-1);

    /// This id, unless it is one of the negative values that name no broker.
    pub fn known(self) -> Option<Self> {
        (self.0 >= 0).then_some(self)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The ticket for a long operation, such as a flush. The event that ends the operation has the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use = "the operation has only begun, and ends in an event with this id"]
pub struct OperationId(u64);

impl OperationId {
    /// Moves this counter on, and gives its new value.
    pub(crate) fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// A 128-bit id, such as a topic's.
///
/// `Display` gives the 22 characters that Kafka's tools print, and `Debug` the usual hexadecimal groups.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub [u8; 16]);

impl Uuid {
    /// All zeros, which means "no id".
    pub const ZERO: Self = Self([0; 16]);

    /// This id, unless it is [`ZERO`](Self::ZERO).
    pub fn known(self) -> Option<Self> {
        (self != Self::ZERO).then_some(self)
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        let mut bits = u128::from_be_bytes(self.0);
        for _ in 0..22 {
            fmt::Write::write_char(f, char::from(DIGITS[(bits >> 122) as usize]))?;
            bits <<= 6;
        }
        Ok(())
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, byte) in self.0.iter().enumerate() {
            let dash = if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" };
            write!(f, "{dash}{byte:02x}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uuid_prints_as_kafka_tools_print_it() {
        assert_eq!(Uuid(*b"loopback-cluster").to_string(), "bG9vcGJhY2stY2x1c3Rlcg");
        assert_eq!(Uuid([0xff; 16]).to_string(), "_____________________w");
    }
}
