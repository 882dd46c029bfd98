/// Why a codec stopped.
#[derive(Debug)]
pub(super) enum CodecError {
    Damaged,
    TooLarge,
}

/// One codec's compressing half.
pub(super) trait Pack: Send {
    /// Compresses a slice of `plain` from `start` on, and returns where that ends.
    /// The frame begins with the first slice, and ends with the last.
    fn pack_slice(&mut self, plain: &[u8], start: usize, out: &mut Output) -> Result<usize, CodecError>;
}

/// A codec's output, up to a limit. The bytes stay initialised when it is cleared, so it is zeroed only once.
pub(in crate::record) struct Output {
    bytes: Vec<u8>,
    filled: usize,
    limit: usize,
}

impl Output {
    pub(super) fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), filled: 0, limit }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    pub(in crate::record) fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub(in crate::record) fn exchange(&mut self, spare: Vec<u8>) -> Vec<u8> {
        self.filled = 0;
        std::mem::replace(&mut self.bytes, spare)
    }

    pub(super) fn clear(&mut self) {
        self.filled = 0;
    }

    pub(super) fn filled(&self) -> &[u8] {
        &self.bytes[..self.filled]
    }

    /// Room for `wanted` more bytes, or for as many as the limit leaves.
    pub(super) fn spare(&mut self, wanted: usize) -> &mut [u8] {
        let end = self.filled.saturating_add(wanted).min(self.limit);
        if end > self.bytes.capacity() {
            let capacity = self.bytes.capacity().saturating_mul(2).clamp(end, self.limit);
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        if end > self.bytes.len() {
            self.bytes.resize(end, 0);
        }
        &mut self.bytes[self.filled..end]
    }

    /// Room for exactly `length` more bytes.
    pub(super) fn exactly(&mut self, length: usize) -> Result<&mut [u8], CodecError> {
        if length > self.limit - self.filled { Err(CodecError::TooLarge) } else { Ok(self.spare(length)) }
    }

    /// Counts the first `length` spare bytes as filled.
    pub(super) fn advance(&mut self, length: usize) {
        self.filled += length;
    }

    /// For a codec that appends to a `Vec` itself, about `expected` bytes, and that keeps its length to the limit.
    #[cfg(not(feature = "zstd-c"))]
    pub(super) fn append<T>(&mut self, expected: usize, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.bytes.truncate(self.filled);
        self.bytes.reserve(expected.min(self.limit - self.filled));
        let outcome = write(&mut self.bytes);
        self.bytes.shrink_to(self.limit);
        self.filled = self.bytes.len();
        outcome
    }

    pub(super) fn put(&mut self, bytes: &[u8]) -> Result<(), CodecError> {
        self.exactly(bytes.len())?.copy_from_slice(bytes);
        self.advance(bytes.len());
        Ok(())
    }
}

/// Takes a fixed-width field from the front of a codec's input.
pub(super) fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], CodecError> {
    let (field, rest) = input.split_first_chunk().ok_or(CodecError::Damaged)?;
    *input = rest;
    Ok(*field)
}
