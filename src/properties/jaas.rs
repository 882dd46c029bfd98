//! The value of `sasl.jaas.config`: a login module, a flag, options, and a semicolon.

use std::collections::BTreeMap;

use crate::security::Secret;

#[derive(Default)]
pub(super) struct Jaas {
    /// Without its package.
    pub(super) module: String,
    pub(super) options: BTreeMap<String, Secret>,
}

impl Jaas {
    /// The semicolon may be missing, as it often is.
    pub(super) fn parse(mut text: &str) -> Option<Self> {
        let module = word(&mut text)?.rsplit('.').next()?.to_owned();
        let flag = word(&mut text)?;
        ["required", "requisite", "sufficient", "optional"]
            .iter()
            .find(|known| known.eq_ignore_ascii_case(flag))?;
        let mut options = BTreeMap::new();
        while !matches!(text.trim(), "" | ";") {
            let name = word(&mut text)?.to_owned();
            text = text.trim_start().strip_prefix('=')?.trim_start();
            options.insert(name, value(&mut text)?);
        }
        Some(Self { module, options })
    }

    pub(super) fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(Secret::expose)
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.option(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Those whose names have a prefix, without it.
    pub(super) fn options_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.options
            .iter()
            .filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.expose())))
    }
}

fn word<'a>(text: &mut &'a str) -> Option<&'a str> {
    let start = text.trim_start();
    // A curly quote, as a word processor makes, would otherwise become part of a password.
    let ends = |char: char| char.is_whitespace() || "=;\"'\u{2018}\u{2019}\u{201c}\u{201d}".contains(char);
    let (word, rest) = start.split_at(start.find(ends).unwrap_or(start.len()));
    *text = rest;
    (!word.is_empty()).then_some(word)
}

fn value(text: &mut &str) -> Option<Secret> {
    let mut chars = text.chars();
    let Some(quote @ ('"' | '\'')) = chars.next() else { return word(text).map(Secret::from) };
    let mut value = String::with_capacity(text.len());
    loop {
        match chars.next()? {
            '\\' => value.push(match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            }),
            char if char == quote => break,
            char => value.push(char),
        }
    }
    *text = chars.as_str();
    Some(value.into())
}
