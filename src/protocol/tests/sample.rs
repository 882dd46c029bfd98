//! Random values for every field that a version has.

use bytes::Bytes;
use fastrand::Rng;

use crate::common::{NodeId, Uuid};
use crate::protocol::messages::SecretBytes;
use crate::protocol::{ApiKey, ErrorCode, Field, Message, TaggedFields};

pub(crate) struct Source {
    pub(crate) rng: Rng,
    version: i16,
    flexible: bool,
    null_allowed: bool,
}

pub(crate) fn sample<M: Message + Sample>(version: i16, seed: u64) -> M {
    let flexible = M::KEY.is_flexible(version);
    M::sample(&mut Source { rng: Rng::with_seed(seed), version, flexible, null_allowed: false })
}

pub(crate) trait Sample {
    fn sample(source: &mut Source) -> Self;
}

impl Source {
    pub(crate) fn fill<T: Sample>(&mut self, field: Field, value: &mut T) {
        if field.versions.contains(self.version) {
            self.null_allowed = field.null_versions.contains(self.version);
            *value = T::sample(self);
        }
    }

    fn text(&mut self) -> String {
        // Now and then long enough for a two-byte varint, and for a byte field to be shared.
        let length = if self.rng.u8(..) < 16 { 600 } else { self.rng.usize(..6) };
        (0..length).map(|_| self.rng.alphanumeric()).collect()
    }
}

macro_rules! impl_sample {
    ($($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty [$($spec:tt)*] $(= $default:expr)?,)*
    })*) => {$(
        impl $crate::protocol::tests::sample::Sample for $name {
            fn sample(source: &mut $crate::protocol::tests::sample::Source) -> Self {
                let mut value = Self::default();
                $(source.fill($crate::wire_structs!(@field $name.$field $($spec)*), &mut value.$field);)*
                value.unknown_tagged_fields = $crate::protocol::tests::sample::Sample::sample(source);
                value
            }
        }
    )*};
}
pub(crate) use impl_sample;

macro_rules! primitives {
    ($source:ident: $($type:ty = $value:expr;)*) => {$(
        impl Sample for $type {
            fn sample($source: &mut Source) -> Self {
                $value
            }
        }
    )*};
}

primitives! { source:
    bool = source.rng.bool();
    i8 = source.rng.i8(..);
    i16 = source.rng.i16(..);
    u16 = source.rng.u16(..);
    f64 = source.rng.f64();
    i32 = source.rng.i32(..);
    i64 = source.rng.i64(..);
    NodeId = NodeId(source.rng.i32(..));
    ApiKey = ApiKey(source.rng.i16(..));
    ErrorCode = ErrorCode(source.rng.i16(..));
    Uuid = Uuid(source.rng.u128(..).to_be_bytes());
    String = source.text();
    Bytes = source.text().into();
    SecretBytes = SecretBytes(source.text().into());
}

impl Sample for TaggedFields {
    fn sample(source: &mut Source) -> Self {
        let mut fields = Self::default();
        while source.flexible && source.rng.u8(..) < 64 {
            fields.insert(source.rng.u32(50..300), Bytes::sample(source));
        }
        fields
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(source: &mut Source) -> Self {
        (0..source.rng.usize(..3)).map(|_| T::sample(source)).collect()
    }
}

impl<T: Sample> Sample for Option<T> {
    fn sample(source: &mut Source) -> Self {
        (!source.null_allowed || source.rng.u8(..) >= 64).then(|| T::sample(source))
    }
}
