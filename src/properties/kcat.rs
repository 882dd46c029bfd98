//! The lines of kcat's files, in which a backslash is an ordinary character.

use super::keys;

/// The same pair in Java's syntax, or `None` if kcat would not take the line, which can then only be Java's.
pub(super) fn line_for_java(line: &str, next_line: &str) -> Option<String> {
    let (key, value) = split_pair(line)?;
    if value.ends_with('\\') && !stands_alone(next_line) {
        return None;
    }
    let mut value = unescape_separators(value);
    if key == "sasl.jaas.config" {
        if !is_plain_login(&value) {
            return None;
        }
        // The options of a login module have escapes of their own, beneath those of the file.
        value = escape_backslashes(&value);
    }
    Some(format!("{key}={}", escape_backslashes(&value)))
}

/// A misspelt key counts too, so that it is reported and does not become the end of a password.
fn split_pair(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once('=')?;
    let key = key.trim_end();
    let is_one_word = !key.contains(|char: char| char.is_whitespace() || char == ':');
    let is_key = keys::looks_like_key(key) || keys::canonical(key).is_some();
    (is_one_word && is_key).then_some((key, value))
}

/// Whether a line makes sense without the one before it.
fn stands_alone(line: &str) -> bool {
    line.is_empty() || line.starts_with(['#', '!']) || split_pair(line).is_some()
}

/// kcat drops the backslashes before `:` and `=`, since Java puts them there when it saves a file.
fn unescape_separators(value: &str) -> String {
    let mut plain = String::with_capacity(value.len());
    for char in value.chars() {
        if char == ':' || char == '=' {
            plain.truncate(plain.trim_end_matches('\\').len());
        }
        plain.push(char);
    }
    plain
}

/// kcat knows one login module, with a user and a password in double quotes.
fn is_plain_login(value: &str) -> bool {
    value.contains("PlainLoginModule required username=\"")
        && value.matches('"').count() == 4
        && !value.ends_with('\\')
}

fn escape_backslashes(value: &str) -> String {
    value.replace('\\', r"\\")
}
