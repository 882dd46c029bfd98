//! The commands that move records.

use std::path::PathBuf;

use clap::{Args, value_parser};

use super::values::{Start, separator, start, time};
use crate::format::Format;

#[derive(Args)]
pub(crate) struct Produce {
    /// The topic to write to
    pub(crate) topic: String,
    /// Writes to this partition alone
    #[arg(short = 'p', value_name = "N", value_parser = value_parser!(i32).range(0..))]
    pub(crate) partition: Option<i32>,
    /// Takes what is before the first SEPARATOR in a line as its key; \t is a tab
    #[arg(short = 'K', value_name = "SEPARATOR", value_parser = separator, conflicts_with = "json")]
    pub(crate) separator: Option<String>,
    /// Adds a header to every record; without =VALUE its value is null
    #[arg(short = 'H', value_name = "NAME=VALUE")]
    pub(crate) headers: Vec<String>,
    /// Reads the lines that `consume --json` writes
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct Consume {
    /// The topics to read
    #[arg(value_name = "TOPIC", required = true)]
    pub(crate) topics: Vec<String>,
    /// Reads in this group, and commits what has been written out
    #[arg(short = 'g', short_alias = 'G', value_name = "GROUP")]
    pub(crate) group: Option<String>,
    /// Where each partition starts; -N is N records before its end [default: the group's offset, or the beginning]
    #[arg(short = 'o', value_name = "beginning|end|OFFSET", value_parser = start, allow_negative_numbers = true)]
    pub(crate) start: Option<Start>,
    /// Starts at the first record from this time on, as in 2026-01-31T12:00:00Z, or @ and milliseconds since 1970
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "start")]
    pub(crate) since: Option<i64>,
    /// Ends each partition before its first record from this time on, or at its end
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(crate) until: Option<i64>,
    /// Reads this partition alone
    #[arg(short = 'p', value_name = "N", value_parser = value_parser!(i32).range(0..), conflicts_with = "group")]
    pub(crate) partition: Option<i32>,
    /// Exits after this many records
    #[arg(short = 'c', value_name = "COUNT")]
    pub(crate) count: Option<u64>,
    /// Exits at the end of the log
    #[arg(short = 'e')]
    pub(crate) exits_at_end: bool,
    /// Writes each key and SEPARATOR before the value; \t is a tab
    #[arg(short = 'K', value_name = "SEPARATOR", value_parser = separator, conflicts_with = "json")]
    pub(crate) separator: Option<String>,
    /// Writes each record in this form, as kcat does: %t %p %o %T %k %s %h %K %S %R, and \n \r \t \xNN
    #[arg(short = 'f', value_name = "FORMAT", value_parser = Format::parse, conflicts_with_all = ["json", "separator"])]
    pub(crate) format: Option<Format>,
    /// Writes each record whole, as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct Copy {
    /// The topic to read
    pub(crate) source: String,
    /// The topic to write to; if it is missing, it is made like the source
    pub(crate) target: String,
    /// The brokers of the target's cluster [default: the source's]
    #[arg(long, value_name = "HOSTS")]
    pub(crate) to: Option<String>,
    /// A .properties file for the target's cluster, in place of the source's settings and brokers
    #[arg(long, value_name = "FILE")]
    pub(crate) to_file: Option<PathBuf>,
}
