//! The command line.

mod managing;
mod records;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, value_parser};
use clap_complete::Shell;

pub(crate) use self::managing::{
    AclRule, Acls, Configs, Form, Groups, Kind, Move, Resource, Topics, Transactions,
};
pub(crate) use self::records::{Consume, Copy, Produce};
pub(crate) use self::values::{Endpoint, Place, Start};

/// The options that may be repeated, before the command and after it. Of a global one, clap would keep only the later values.
const REPEATED: [&str; 2] = ["settings", "connect_to"];

/// Writes to, reads from and manages Apache Kafka.
#[derive(Parser)]
#[command(name = "kloop", version)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub(crate) cluster: Cluster,
    #[command(subcommand)]
    pub(crate) command: Command,
}

impl Arguments {
    pub(crate) fn grammar() -> clap::Command {
        fn with_options(command: clap::Command, options: &[Arg]) -> clap::Command {
            command.mut_subcommands(|inner| with_options(inner.args(options), options))
        }
        let command = Self::command();
        let is_repeated = |option: &&Arg| REPEATED.contains(&option.get_id().as_str());
        let options = Vec::from_iter(command.get_arguments().filter(is_repeated).cloned());
        with_options(command, &options)
    }

    /// Exits with a message if they are wrong.
    pub(crate) fn of_this_process() -> Self {
        let matches = Self::grammar().get_matches();
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let mut level = &matches;
        while let Some((_, inner)) = level.subcommand() {
            let [settings, connect_to] =
                REPEATED.map(|id| inner.get_many::<String>(id).into_iter().flatten().cloned());
            arguments.cluster.settings.extend(settings);
            arguments.cluster.connect_to.extend(connect_to);
            level = inner;
        }
        arguments
    }
}

#[derive(Args, Clone)]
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
    #[arg(long, value_name = "HOST:PORT=HOST:PORT")]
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
    /// Copies a topic's committed records to another, partition by partition
    Copy(Copy),
    /// Shows the brokers, the topics and their partitions
    Metadata(Form),
    /// Manages topics
    #[command(subcommand)]
    Topics(Topics),
    /// Manages groups and their offsets
    #[command(subcommand)]
    Groups(Groups),
    /// Shows or changes the settings of a topic, a broker or a group
    #[command(subcommand)]
    Configs(Configs),
    /// Lists, adds or deletes ACLs
    #[command(subcommand)]
    Acls(Acls),
    /// Lists or aborts transactions
    #[command(subcommand)]
    Transactions(Transactions),
    /// Runs a cluster in memory, until it is interrupted
    Broker(Broker),
    /// Writes a script that completes this tool's commands in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Args)]
pub(crate) struct Broker {
    /// The address to listen on; a port here takes the place of --port [default: 127.0.0.1]
    #[arg(long, value_name = "IP[:PORT]", value_parser = values::endpoint)]
    pub(crate) listen: Option<Endpoint>,
    /// The name that clients are told, and the first port if it is mapped to another [default: where it listens]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = values::endpoint)]
    pub(crate) advertise: Option<Endpoint>,
    /// The first broker's port; the others follow it, and 0 takes any that are free
    #[arg(long, value_name = "N", default_value_t = 9092)]
    pub(crate) port: u16,
    /// How many brokers there are
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pub(crate) nodes: u16,
    /// Creates a topic at the start; may be repeated
    #[arg(long = "topic", value_name = "NAME[:PARTITIONS]", value_parser = values::new_topic)]
    pub(crate) topics: Vec<(String, i32)>,
    /// Applies the topics' retention and compaction this often [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = values::interval)]
    pub(crate) clean_every: Option<Duration>,
}
