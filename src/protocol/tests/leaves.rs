//! Compares two codecs' structs field by field. A round trip alone would miss two swapped fields of one type.

use std::fmt::Debug;

/// Every primitive in `value` as `path.to.field=value`, in order. Wrapper types leave no trace.
pub(super) fn leaves(value: &impl Debug) -> Vec<String> {
    let printed = format!("{value:#?}");
    let (mut path, mut leaves) = (Vec::new(), Vec::new());
    for line in printed.lines().map(|line| line.trim().trim_end_matches(',')) {
        if line.starts_with([')', ']', '}']) {
            path.pop();
            continue;
        }
        let (name, value) = line.split_once(": ").unwrap_or(("", line));
        path.push(name);
        if !value.ends_with(['(', '[', '{']) {
            // Our error codes and API keys print as `NAME (number)`.
            let value = value.rsplit_once(" (").map_or(value, |(_, number)| number.trim_end_matches(')'));
            let value = if is_secret(name) { "" } else { value };
            let names: Vec<_> = path.iter().copied().filter(|name| !name.is_empty()).collect();
            leaves.push(format!("{}={value}", names.join(".")));
            path.pop();
        }
    }
    // The other codec has no such field in a message that is never flexible.
    leaves.retain(|leaf| leaf != "unknown_tagged_fields={}");
    leaves
}

/// Ours hides these. The bytes are still compared, and so are the fields around them.
pub(super) fn is_secret(path: &str) -> bool {
    ["auth_bytes", "salted_password", "hmac"].iter().any(|name| path.ends_with(name))
}
