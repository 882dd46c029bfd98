//! AWS's SDKs read their shared files more leniently than `reqsign` does, and a profile that it misses gives way to another identity.

/// Without comments and stray lines, with keys in lower case, and indented only under a key that has sub-keys.
pub(super) fn tidy(text: &str) -> String {
    let mut tidied = String::new();
    let mut has_sub_keys = false;
    for line in text.split(['\n', '\r']) {
        let is_sub_key = has_sub_keys && line.starts_with([' ', '\t']);
        let line = without_comment(line).trim();
        if let Some(heading) = line.strip_prefix('[') {
            let name = heading.split(']').next().unwrap_or_default().trim();
            tidied += &format!("[{name}]\n");
            has_sub_keys = false;
        } else if let Some((key, value)) = line.split_once('=') {
            let indent = if is_sub_key { "  " } else { "" };
            tidied += &format!("{indent}{} = {}\n", key.trim().to_lowercase(), value.trim());
            has_sub_keys = is_sub_key || (value.is_empty() && !key.trim().starts_with("aws_"));
        }
    }
    tidied
}

/// A comment begins a line, or follows a space.
fn without_comment(line: &str) -> &str {
    let begins_comment = |&(at, _): &(usize, &str)| at == 0 || line[..at].ends_with([' ', '\t']);
    line.match_indices(['#', ';']).find(begins_comment).map_or(line, |(at, _)| &line[..at])
}
