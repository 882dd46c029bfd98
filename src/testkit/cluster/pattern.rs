//! The patterns that requests carry, for topics and for transactional ids.

use regex_lite::{Regex, RegexBuilder};

use super::request::require;
use crate::protocol::ErrorCode;

/// For a pattern's text, and for its compiled form.
pub(super) const MAX_PATTERN_BYTES: usize = 64 << 10;

/// A pattern must match the whole name. An empty one is none.
pub(super) fn compile(pattern: &str) -> Result<Option<Regex>, ErrorCode> {
    let invalid = ErrorCode::INVALID_REGULAR_EXPRESSION;
    let build =
        |text: &str| RegexBuilder::new(text).size_limit(MAX_PATTERN_BYTES).build().map_err(|_| invalid);
    if pattern.is_empty() {
        return Ok(None);
    }
    require(pattern.len() <= MAX_PATTERN_BYTES, invalid)?;
    // Alone first, since `a)(b` is valid once wrapped.
    build(pattern)?;
    build(&format!("^(?:{pattern})$")).map(Some)
}
