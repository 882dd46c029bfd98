//! A listing, as aligned columns or as JSON.

use std::io::{self, IsTerminal};

use serde_json::Value;

use crate::arguments::Form;
use crate::console::{escape, print};
use crate::json;
use crate::result::Result;

/// A wider cell pushes the rest of its row along, and no other row.
const MAX_WIDTH: usize = 100;

pub(crate) struct Table {
    /// In upper case. As JSON's keys they are in lower case.
    heading: &'static [&'static str],
    rows: Vec<Vec<Value>>,
}

impl Table {
    pub(crate) fn new<const N: usize>(
        heading: &'static [&'static str; N],
        rows: impl IntoIterator<Item = [Value; N]>,
    ) -> Self {
        Self { heading, rows: rows.into_iter().map(Vec::from).collect() }
    }

    pub(crate) fn print(&self, form: Form) -> Result<()> {
        if form.json { print_json(&self.to_json()) } else { print(&self.to_text()) }
    }

    /// A list with an object for each row.
    pub(crate) fn to_json(&self) -> Value {
        let keys = self.heading.iter().map(|name| name.to_lowercase().replace('-', "_"));
        self.rows.iter().map(|row| Value::from_iter(keys.clone().zip(row.iter().cloned()))).collect()
    }

    /// With every cell escaped.
    pub(crate) fn to_text(&self) -> String {
        let heading = Vec::from_iter(self.heading.iter().map(|&name| name.to_owned()));
        let cells =
            self.rows.iter().map(|row| row.iter().map(|cell| escape(text_of(cell).as_bytes())).collect());
        let rows = Vec::from_iter([heading].into_iter().chain(cells));
        let width = |column: usize| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(MAX_WIDTH)
        };
        let widths = Vec::from_iter((0..self.heading.len()).map(width));
        let line = |row: &Vec<String>| {
            String::from_iter(row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  ")))
        };
        rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
    }
}

fn text_of(cell: &Value) -> String {
    match cell {
        Value::String(text) => text.clone(),
        Value::Array(items) if !items.is_empty() => Vec::from_iter(items.iter().map(text_of)).join(","),
        Value::Null | Value::Array(_) => "-".to_owned(),
        other => other.to_string(),
    }
}

pub(crate) fn print_json(value: &Value) -> Result<()> {
    let line = value.to_string();
    print(&(if io::stdout().is_terminal() { json::for_terminal(&line) } else { line } + "\n"))
}
