//! What one declared field does in each version. `wire_structs!` expands to calls of these methods. They
//! are inlined so that the declaration folds into plain comparisons, except with debug assertions: such a
//! build is seldom optimized, and would only compile a thousand copies.

use std::ops::RangeBounds;

use bytes::Bytes;

use super::{
    DecodeError, DecodeErrorKind, EncodeError, EncodeErrorKind, Reader, TaggedFields, VersionRange, Wire,
    Writer,
};

#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Field {
    name: &'static str,
    pub(super) versions: VersionRange,
    pub(super) null_versions: VersionRange,
    tag: Option<u32>,
    ignorable: bool,
    may_be_cut: bool,
}

#[doc(hidden)]
impl Field {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(name: &'static str, versions: impl RangeBounds<i16>) -> Self {
        let versions = VersionRange::of(versions);
        Self {
            name,
            versions,
            null_versions: VersionRange::ALL,
            tag: None,
            ignorable: false,
            may_be_cut: false,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn null(self, versions: impl RangeBounds<i16>) -> Self {
        Self { null_versions: VersionRange::of(versions), ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn tag(self, tag: u32) -> Self {
        Self { tag: Some(tag), ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn ignorable(self) -> Self {
        Self { ignorable: true, ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn may_be_cut(self) -> Self {
        Self { may_be_cut: true, ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn write<T: Wire + PartialEq>(
        self,
        value: &T,
        default: fn() -> T,
        out: &mut Writer,
    ) -> Result<(), EncodeError> {
        let version = out.version();
        let present = self.versions.contains(version);
        let fits = if present { self.allows(value, version) } else { self.ignorable || *value == default() };
        if !fits {
            return Err(EncodeError::from(EncodeErrorKind::NotInVersion(version)).in_field(self.name));
        }
        if present && self.tag.is_none() {
            value.write(out).map_err(|error| error.in_field(self.name))?;
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn write_tagged<T: Wire + PartialEq>(
        self,
        value: &T,
        default: fn() -> T,
        version: i16,
        section: &mut TaggedFields,
    ) -> Result<(), EncodeError> {
        if let Some(tag) = self.tag_in(version)
            && *value != default()
        {
            let mut out = Writer::default();
            out.set_layout(version, true);
            value.write(&mut out).map_err(|error| error.in_field(self.name))?;
            section.insert(tag, out.into_bytes());
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn read<T: Wire>(self, default: fn() -> T, input: &mut Reader<'_>) -> Result<T, DecodeError> {
        let is_absent = self.tag.is_some() || !self.versions.contains(input.version());
        if is_absent || self.may_be_cut && input.has_ended_early() {
            return Ok(default());
        }
        self.checked(T::read(input), input)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn read_tagged<T: Wire>(
        self,
        value: &mut T,
        section: &mut TaggedFields,
        input: &mut Reader<'_>,
    ) -> Result<(), DecodeError> {
        if let Some(bytes) = self.tag_in(input.version()).and_then(|tag| section.remove(tag)) {
            match self.checked(input.nested(&bytes, Wire::read), input) {
                Ok(read) => *value = read,
                // A client that did not know the tag would do without it too.
                Err(_) if input.is_lenient() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fitting_versions<T: Wire + PartialEq>(self, value: &T, default: fn() -> T) -> VersionRange {
        let inner = if value.is_null() { self.null_versions } else { value.fitting_versions() };
        if self.versions == VersionRange::ALL {
            inner
        } else if *value == default() {
            VersionRange::ALL
        } else if self.ignorable {
            inner
        } else {
            inner.intersect(self.versions)
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn allows<T: Wire>(self, value: &T, version: i16) -> bool {
        !value.is_null() || self.null_versions.contains(version)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn tag_in(self, version: i16) -> Option<u32> {
        self.tag.filter(|_| self.versions.contains(version))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn checked<T: Wire>(self, read: Result<T, DecodeError>, input: &Reader<'_>) -> Result<T, DecodeError> {
        match read {
            Ok(value) if self.allows(&value, input.version()) || input.is_lenient() => Ok(value),
            Ok(_) => Err(DecodeError::from(DecodeErrorKind::UnexpectedNull).in_field(self.name)),
            Err(error) => Err(error.in_field(self.name)),
        }
    }
}

/// What a message's setter takes for a field of type `T`. Unlike `Into`, it lets an integer literal take
/// the field's width.
pub trait IntoField<T> {
    /// The field's value.
    fn into_field(self) -> T;
}

impl<T> IntoField<T> for T {
    fn into_field(self) -> T {
        self
    }
}

impl<T> IntoField<Option<T>> for T {
    fn into_field(self) -> Option<T> {
        Some(self)
    }
}

impl IntoField<String> for &str {
    fn into_field(self) -> String {
        self.to_owned()
    }
}

impl IntoField<Option<String>> for &str {
    fn into_field(self) -> Option<String> {
        Some(self.to_owned())
    }
}

impl IntoField<String> for &String {
    fn into_field(self) -> String {
        self.clone()
    }
}

impl IntoField<Option<String>> for &String {
    fn into_field(self) -> Option<String> {
        Some(self.clone())
    }
}

impl IntoField<Bytes> for Vec<u8> {
    fn into_field(self) -> Bytes {
        self.into()
    }
}

impl IntoField<Option<Bytes>> for Vec<u8> {
    fn into_field(self) -> Option<Bytes> {
        Some(self.into())
    }
}
