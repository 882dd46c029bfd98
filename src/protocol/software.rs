/// Whether ApiVersions may carry this as a software's name or version.
pub(crate) fn is_software_label(label: &str) -> bool {
    let is_inner = |c: char| c == '.' || c == '-';
    (1..=255).contains(&label.len())
        && label.trim_matches(is_inner) == label
        && label.chars().all(|c| c.is_ascii_alphanumeric() || is_inner(c))
}
