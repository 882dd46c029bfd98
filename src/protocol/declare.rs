//! The macros that turn a declaration into a struct and its codec.

/// Declares structs of the Kafka protocol, and derives their codecs.
///
/// A field is `name: Type [VERSIONS, OPTIONS] = DEFAULT`; the options and the default may be left out.
///
/// | Option | Meaning |
/// |---|---|
/// | `null(VERSIONS)` | An `Option` may be `None` only in these versions. Without it, in all. |
/// | `tag(N)` | The field lives in the tag section, and is left out when it holds its default. |
/// | `ignorable` | A version that lacks the field drops its value. Otherwise only the default can be dropped. |
/// | `may_be_cut` | A response that is decoded leniently may end just before this field. |
///
/// Each struct gets public fields, a setter named after each field, and `unknown_tagged_fields`.
///
/// ```
/// use kloop::protocol::{ApiKey, ErrorCode, Message, Request, Response, VersionRange};
///
/// kloop::wire_structs! {
///     /// Keeps a member of a classic group alive.
///     pub struct HeartbeatRequest {
///         group_id: String [0..],
///         generation_id: i32 [0..],
///         member_id: String [0..],
///         group_instance_id: Option<String> [3..],
///     }
///
///     /// Says whether the group is rebalancing.
///     pub struct HeartbeatResponse {
///         throttle_time_ms: i32 [1.., ignorable],
///         error_code: ErrorCode [0..],
///     }
/// }
///
/// impl Message for HeartbeatRequest {
///     const KEY: ApiKey = ApiKey::HEARTBEAT;
///     const VERSIONS: VersionRange = VersionRange::new(0, 4);
/// }
/// impl Message for HeartbeatResponse {
///     const KEY: ApiKey = HeartbeatRequest::KEY;
///     const VERSIONS: VersionRange = HeartbeatRequest::VERSIONS;
/// }
/// impl Request for HeartbeatRequest {
///     type Response = HeartbeatResponse;
/// }
/// impl Response for HeartbeatResponse {}
///
/// let request = HeartbeatRequest::default().group_id("billing").group_instance_id("host-1");
/// assert_eq!(request.versions(), VersionRange::new(3, 4));
/// ```
#[macro_export]
macro_rules! wire_structs {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {$(
            $(#[$field_meta:meta])*
            $field:ident: $type:ty [$($spec:tt)*] $(= $default:expr)?
        ),* $(,)?}
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        $vis struct $name {
            $(
                $(#[$field_meta])*
                #[doc = concat!("\n\nOn the wire: `", stringify!($($spec)*), "`.")]
                $(#[doc = concat!("Default: `", stringify!($default), "`.")])?
                pub $field: $type,
            )*
            /// Tagged fields that this declaration does not know.
            pub unknown_tagged_fields: $crate::protocol::TaggedFields,
        }

        // A setter takes its field's name, even one that begins with `is_`.
        #[allow(clippy::wrong_self_convention, dead_code)]
        impl $name {$(
            #[doc = concat!("Sets `", stringify!($field), "`.")]
            #[must_use]
            $vis fn $field(mut self, value: impl $crate::protocol::IntoField<$type>) -> Self {
                self.$field = value.into_field();
                self
            }
        )*}

        impl ::std::default::Default for $name {
            fn default() -> Self {
                Self {
                    $($field: $crate::wire_structs!(@default $($default)?),)*
                    unknown_tagged_fields: ::std::default::Default::default(),
                }
            }
        }

        // `#[inline]` leaves a method uncompiled until it is used, and a client uses one direction of each.
        impl $crate::protocol::Wire for $name {
            #[inline]
            fn write(
                &self,
                out: &mut $crate::protocol::Writer,
            ) -> ::std::result::Result<(), $crate::protocol::EncodeError> {
                $($crate::wire_structs!(@field $name.$field $($spec)*)
                    .write(&self.$field, || $crate::wire_structs!(@default $($default)?), out)?;)*
                if !out.is_flexible() {
                    return Ok(());
                }
                let section = &mut self.unknown_tagged_fields.clone();
                $($crate::wire_structs!(@field $name.$field $($spec)*).write_tagged(
                    &self.$field, || $crate::wire_structs!(@default $($default)?), out.version(), section)?;)*
                $crate::protocol::Wire::write(section, out)
            }

            #[inline]
            fn read(
                input: &mut $crate::protocol::Reader<'_>,
            ) -> ::std::result::Result<Self, $crate::protocol::DecodeError> {
                let mut value = Self {
                    $($field: $crate::wire_structs!(@field $name.$field $($spec)*)
                        .read(|| $crate::wire_structs!(@default $($default)?), input)?,)*
                    unknown_tagged_fields: ::std::default::Default::default(),
                };
                if input.is_flexible() {
                    value.unknown_tagged_fields = $crate::protocol::Wire::read(input)?;
                    $($crate::wire_structs!(@field $name.$field $($spec)*)
                        .read_tagged(&mut value.$field, &mut value.unknown_tagged_fields, input)?;)*
                }
                Ok(value)
            }

            #[inline]
            fn fitting_versions(&self) -> $crate::protocol::VersionRange {
                $crate::protocol::VersionRange::ALL$(.intersect(
                    $crate::wire_structs!(@field $name.$field $($spec)*)
                        .fitting_versions(&self.$field, || $crate::wire_structs!(@default $($default)?))
                ))*
            }
        }
    )*};

    (@field $name:ident.$field:ident $versions:expr $(, $option:ident $(($argument:expr))?)*) => {
        $crate::protocol::Field::new(concat!(stringify!($name), ".", stringify!($field)), $versions)
            $(.$option($($argument)?))*
    };
    (@default) => { ::std::default::Default::default() };
    (@default $default:expr) => { $default };
}

/// [`wire_structs!`] for our own structs, which tests can also fill with sample values.
macro_rules! structs {
    ($($structs:tt)*) => {
        $crate::wire_structs! { $($structs)* }
        #[cfg(test)]
        $crate::protocol::tests::sample::impl_sample! { $($structs)* }
    };
}
pub(super) use structs;

/// Declares one of our own APIs: `KEY [VERSIONS, throttle(FROM)]: Request => Response;` and then its structs.
/// `FROM` is the first version in which the client waits out `throttle_time_ms`.
macro_rules! api {
    (
        $key:ident [$min:literal..=$max:literal $(, throttle($throttle:literal))?]: $request:ident => $response:ident;
        $($structs:tt)*
    ) => {
        $crate::protocol::declare::structs! { $($structs)* }

        impl $crate::protocol::Message for $request {
            const KEY: $crate::protocol::ApiKey = $crate::protocol::ApiKey::$key;
            const VERSIONS: $crate::protocol::VersionRange = $crate::protocol::VersionRange::new($min, $max);
        }

        impl $crate::protocol::Message for $response {
            const KEY: $crate::protocol::ApiKey = $request::KEY;
            const VERSIONS: $crate::protocol::VersionRange = $request::VERSIONS;
        }

        impl $crate::protocol::Response for $response {$(
            fn client_throttle(&self, version: i16) -> std::time::Duration {
                let millis = if version >= $throttle { self.throttle_time_ms } else { 0 };
                std::time::Duration::from_millis(millis.try_into().unwrap_or(0))
            }
        )?}
    };
}
pub(super) use api;
