//! How each primitive type is laid out.

use bytes::Bytes;

use super::length::LengthWidth;
use super::{ApiKey, DecodeError, DecodeErrorKind, EncodeError, ErrorCode, Reader, VersionRange, Writer};
use crate::common::{NodeId, Uuid};

/// A type that can be a message or one of its fields. [`wire_structs!`](crate::wire_structs) implements it.
pub trait Wire: Sized {
    /// Appends the value in the writer's layout.
    ///
    /// # Errors
    /// If the value is too long, or does not fit the writer's version.
    fn write(&self, out: &mut Writer) -> Result<(), EncodeError>;

    /// Takes one value in the reader's layout.
    ///
    /// # Errors
    /// If the bytes are cut short or malformed.
    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError>;

    /// The versions that can carry this value without changing its meaning.
    fn fitting_versions(&self) -> VersionRange {
        VersionRange::ALL
    }

    /// Whether this is `None`.
    fn is_null(&self) -> bool {
        false
    }

    /// Writes a value that may be null. Unless a type says otherwise, a marker byte comes first.
    ///
    /// # Errors
    /// If the value is too long, or does not fit the writer's version.
    fn write_nullable(value: Option<&Self>, out: &mut Writer) -> Result<(), EncodeError> {
        let marker: i8 = if value.is_some() { 1 } else { -1 };
        marker.write(out)?;
        value.map_or(Ok(()), |value| value.write(out))
    }

    /// Reads what [`write_nullable`](Self::write_nullable) wrote.
    ///
    /// # Errors
    /// If the bytes are cut short or malformed.
    fn read_nullable(input: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        (i8::read(input)? >= 0).then(|| Self::read(input)).transpose()
    }
}

macro_rules! fixed_width {
    ($($type:ty: $to_bytes:expr, $from_bytes:expr;)*) => {$(
        impl Wire for $type {
            #[inline]
            fn write(&self, out: &mut Writer) -> Result<(), EncodeError> {
                out.put(&$to_bytes(*self));
                Ok(())
            }

            #[inline]
            fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
                input.array().map($from_bytes)
            }
        }
    )*};
}

fixed_width! {
    i8: i8::to_be_bytes, i8::from_be_bytes;
    i16: i16::to_be_bytes, i16::from_be_bytes;
    u16: u16::to_be_bytes, u16::from_be_bytes;
    i32: i32::to_be_bytes, i32::from_be_bytes;
    i64: i64::to_be_bytes, i64::from_be_bytes;
    f64: f64::to_be_bytes, f64::from_be_bytes;
    bool: |value: bool| [u8::from(value)], |[byte]: [u8; 1]| byte != 0;
    Uuid: |id: Uuid| id.0, Uuid;
    NodeId: |id: NodeId| id.0.to_be_bytes(), |bytes: [u8; 4]| NodeId(i32::from_be_bytes(bytes));
    ApiKey: |key: ApiKey| key.0.to_be_bytes(), |bytes: [u8; 2]| ApiKey(i16::from_be_bytes(bytes));
    ErrorCode: |code: ErrorCode| code.0.to_be_bytes(), |bytes: [u8; 2]| ErrorCode(i16::from_be_bytes(bytes));
}

/// `write` and `read` for a type whose length field can say null.
macro_rules! by_way_of_nullable {
    () => {
        #[inline]
        fn write(&self, out: &mut Writer) -> Result<(), EncodeError> {
            Self::write_nullable(Some(self), out)
        }

        #[inline]
        fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
            match Self::read_nullable(input)? {
                Some(value) => Ok(value),
                None if input.is_lenient() => Ok(Self::default()),
                None => Err(DecodeErrorKind::UnexpectedNull.into()),
            }
        }
    };
}

impl Wire for String {
    by_way_of_nullable!();

    fn write_nullable(value: Option<&Self>, out: &mut Writer) -> Result<(), EncodeError> {
        out.length(value.map(String::len), LengthWidth::Short)?;
        out.put(value.map_or(&[], String::as_bytes));
        Ok(())
    }

    fn read_nullable(input: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        let Some(length) = input.length(LengthWidth::Short)? else { return Ok(None) };
        let bytes = input.slice(length)?;
        if input.is_lenient() {
            return Ok(Some(String::from_utf8_lossy(bytes).into_owned()));
        }
        let text = str::from_utf8(bytes).map_err(|_| DecodeErrorKind::InvalidUtf8)?;
        Ok(Some(text.to_owned()))
    }
}

impl Wire for Bytes {
    by_way_of_nullable!();

    fn write_nullable(value: Option<&Self>, out: &mut Writer) -> Result<(), EncodeError> {
        out.length(value.map(Bytes::len), LengthWidth::Long)?;
        if let Some(bytes) = value {
            out.put_raw(bytes);
        }
        Ok(())
    }

    fn read_nullable(input: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        input.length(LengthWidth::Long)?.map(|length| input.shared(length)).transpose()
    }
}

impl<T: Wire> Wire for Vec<T> {
    by_way_of_nullable!();

    fn fitting_versions(&self) -> VersionRange {
        self.iter().map(T::fitting_versions).fold(VersionRange::ALL, VersionRange::intersect)
    }

    fn write_nullable(value: Option<&Self>, out: &mut Writer) -> Result<(), EncodeError> {
        out.length(value.map(Vec::len), LengthWidth::Long)?;
        value.map_or(Ok(()), |elements| elements.iter().try_for_each(|element| element.write(out)))
    }

    fn read_nullable(input: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        let Some(count) = input.length(LengthWidth::Long)? else { return Ok(None) };
        let mut elements = input.allocate(count)?;
        for _ in 0..count {
            elements.push(T::read(input)?);
        }
        Ok(Some(elements))
    }
}

impl<T: Wire> Wire for Option<T> {
    #[inline]
    fn write(&self, out: &mut Writer) -> Result<(), EncodeError> {
        T::write_nullable(self.as_ref(), out)
    }

    #[inline]
    fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        T::read_nullable(input)
    }

    fn fitting_versions(&self) -> VersionRange {
        self.as_ref().map_or(VersionRange::ALL, T::fitting_versions)
    }

    fn is_null(&self) -> bool {
        self.is_none()
    }
}
