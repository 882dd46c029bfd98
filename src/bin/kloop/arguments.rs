//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

/// Writes to, reads from and looks at Apache Kafka.
#[derive(Parser)]
#[command(name = "kloop", version)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub(crate) cluster: Cluster,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Args)]
pub(crate) struct Cluster {
    /// Brokers to start from, apart by commas [default: the settings', or localhost:9092]
    #[arg(short = 'b', value_name = "HOSTS", global = true)]
    pub(crate) brokers: Option<String>,
    /// A .properties file, with Java's or librdkafka's names
    #[arg(short = 'F', value_name = "FILE", global = true)]
    pub(crate) file: Option<PathBuf>,
    /// Takes only the file's keys that begin with this, which may be empty, and passes over unknown ones
    #[arg(long, value_name = "PREFIX", global = true)]
    pub(crate) key_prefix: Option<String>,
    /// Takes settings from variables too, which outrank the file's: with KAFKA, KAFKA_GROUP_ID is group.id
    #[arg(long, value_name = "PREFIX", global = true)]
    pub(crate) env_prefix: Option<String>,
    /// A setting, which outranks the file's
    #[arg(short = 'X', value_name = "KEY=VALUE")]
    pub(crate) settings: Vec<String>,
    /// Whose file syntax, meanings and defaults apply to the settings; kcat has librdkafka's
    #[arg(long, value_name = "CLIENT", value_enum, ignore_case = true, default_value_t, global = true)]
    pub(crate) defaults: Whose,
    /// Connects to the second address in place of the first, which a broker advertises; may be repeated
    #[arg(long, value_name = "HOST:PORT=HOST:PORT", global = true)]
    pub(crate) connect_to: Vec<String>,
    /// Connects through this SOCKS5 proxy, which looks the brokers' names up
    #[arg(long, value_name = "HOST:PORT", global = true)]
    pub(crate) socks5: Option<String>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Whose {
    #[default]
    Java,
    Librdkafka,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Writes one record for each line of standard input
    Produce(Produce),
    /// Writes one line to standard output for each record
    Consume(Consume),
    /// Shows the brokers, the topics and their partitions
    Metadata {
        /// Shows them as one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Lists, describes, creates or deletes topics
    #[command(subcommand)]
    Topics(Topics),
    /// Lists, describes or deletes groups
    #[command(subcommand)]
    Groups(Groups),
    /// Runs a cluster in memory on 127.0.0.1, until it is interrupted
    Broker {
        /// The first broker's port; the others follow it, and 0 takes any that are free
        #[arg(long, value_name = "N", default_value_t = 9092)]
        port: u16,
        /// How many brokers there are
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
        nodes: u16,
    },
}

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
    /// Where each partition starts [default: the group's offset, or the beginning]
    #[arg(short = 'o', value_name = "beginning|end|OFFSET", value_parser = start, allow_negative_numbers = true)]
    pub(crate) start: Option<Start>,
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
    /// Writes each record whole, as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Start {
    Beginning,
    End,
    /// A negative one counts back from the end.
    Offset(i64),
}

#[derive(Subcommand)]
pub(crate) enum Topics {
    /// Shows each topic's name
    List,
    /// Shows a topic's partitions
    Describe {
        /// The topic
        topic: String,
    },
    /// Creates a topic
    Create {
        /// The topic
        topic: String,
        /// How many partitions it has [default: the broker's]
        #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// How many copies each partition has [default: the broker's]
        #[arg(long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
        replicas: Option<i16>,
    },
    /// Deletes a topic and its records
    Delete {
        /// The topic
        topic: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum Groups {
    /// Shows each group's name, type and state
    List,
    /// Shows a group's members and its lag
    Describe {
        /// The group
        group: String,
    },
    /// Deletes a group and its offsets
    Delete {
        /// The group
        group: String,
    },
}

fn separator(text: &str) -> Result<String, &'static str> {
    match text.replace("\\t", "\t") {
        text if text.is_empty() || text.contains('\n') => {
            Err("it needs at least one character, and no line break")
        }
        text => Ok(text),
    }
}

fn start(text: &str) -> Result<Start, &'static str> {
    match text {
        "beginning" => Ok(Start::Beginning),
        "end" => Ok(Start::End),
        _ => text.parse().map(Start::Offset).map_err(|_| "it must be beginning, end or a number"),
    }
}
