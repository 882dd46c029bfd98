//! Zstd frames, by a Rust codec or, with the feature `zstd-c`, by the C library.

#[cfg(feature = "zstd-c")]
mod in_c;
#[cfg(not(feature = "zstd-c"))]
mod in_rust;

#[cfg(feature = "zstd-c")]
pub(super) use self::in_c::{Packer, Unpacker};
#[cfg(not(feature = "zstd-c"))]
pub(super) use self::in_rust::{Packer, Unpacker};

/// Both codecs work a block at a time.
const SLICE: usize = 128 * 1024;
/// The densest block gives 128 KiB and takes 4 bytes.
const MAX_RATIO: usize = 32 * 1024;
