//! The commands that look at a cluster and change it.

use clap::{Args, Subcommand, ValueEnum, value_parser};

use super::values::{Place, place};

#[derive(Args, Clone, Copy)]
pub(crate) struct Form {
    /// Shows it as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

/// A change to offsets, which is only shown unless `execute` is set.
#[derive(Args)]
pub(crate) struct Move {
    /// Changes this partition alone
    #[arg(short = 'p', value_name = "N", value_parser = value_parser!(i32).range(0..))]
    pub(crate) partition: Option<i32>,
    /// Carries the plan out, which is otherwise only shown
    #[arg(long)]
    pub(crate) execute: bool,
    #[command(flatten)]
    pub(crate) form: Form,
}

#[derive(Subcommand)]
pub(crate) enum Topics {
    /// Shows each topic's name
    List(Form),
    /// Shows a topic's partitions
    Describe {
        /// The topic
        topic: String,
        #[command(flatten)]
        form: Form,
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
    /// Adds partitions to a topic, after which most keys map to other partitions
    AddPartitions {
        /// The topic
        topic: String,
        /// How many partitions it is to have in all
        #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
        total: i32,
    },
    /// Deletes a topic's oldest records
    DeleteRecords {
        /// The topic
        topic: String,
        /// The first record to keep
        #[arg(long, value_name = "latest|OFFSET|TIME", value_parser = place)]
        before: Place,
        #[command(flatten)]
        options: Move,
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
    List(Form),
    /// Shows a group's members and its lag
    Describe {
        /// The group
        group: String,
        #[command(flatten)]
        form: Form,
    },
    /// Moves the offsets of a group that has no members
    Reset {
        /// The group
        group: String,
        /// The topic whose offsets move
        #[arg(long)]
        topic: String,
        /// Where to; a time is like 2026-01-31T12:00:00Z, or @ and milliseconds since 1970
        #[arg(long, value_name = "earliest|latest|OFFSET|TIME", value_parser = place)]
        to: Place,
        #[command(flatten)]
        options: Move,
    },
    /// Deletes a group and its offsets
    Delete {
        /// The group
        group: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum Configs {
    /// Shows the settings that are not at their defaults
    Show {
        #[command(flatten)]
        resource: Resource,
        /// Shows the defaults too
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        form: Form,
    },
    /// Changes settings, and leaves the others as they are
    Set {
        #[command(flatten)]
        resource: Resource,
        /// The settings
        #[arg(value_name = "KEY=VALUE", required = true)]
        changes: Vec<String>,
    },
    /// Takes settings back to their defaults
    Unset {
        #[command(flatten)]
        resource: Resource,
        /// The settings
        #[arg(value_name = "KEY", required = true)]
        keys: Vec<String>,
    },
}

#[derive(Args)]
pub(crate) struct Resource {
    /// What has the settings
    pub(crate) kind: Kind,
    /// Its name; a broker's is its id, or `default` for all
    pub(crate) name: String,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Kind {
    Topic,
    Broker,
    Group,
}

#[derive(Subcommand)]
pub(crate) enum Acls {
    /// Shows ACLs
    List {
        /// Shows only those of this principal, such as User:alice
        #[arg(long)]
        principal: Option<String>,
        #[command(flatten)]
        form: Form,
    },
    /// Adds ACLs
    Add(AclRule),
    /// Deletes exactly the ACLs that the same options would add
    Delete(AclRule),
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("resource").required(true).multiple(true))]
pub(crate) struct AclRule {
    /// Whom it is for, such as User:alice
    #[arg(long)]
    pub(crate) principal: String,
    /// What is allowed, such as read, write or describe-configs, apart by commas
    #[arg(long = "operation", value_name = "NAMES", required = true, value_delimiter = ',')]
    pub(crate) operations: Vec<String>,
    /// The topic, or * for all
    #[arg(long, group = "resource")]
    pub(crate) topic: Option<String>,
    /// The group, or * for all
    #[arg(long, group = "resource")]
    pub(crate) group: Option<String>,
    /// The transactional id, or * for all
    #[arg(long, value_name = "ID", group = "resource")]
    pub(crate) transactional_id: Option<String>,
    /// The cluster itself
    #[arg(long = "cluster", group = "resource", conflicts_with = "prefixed")]
    pub(crate) is_for_cluster: bool,
    /// Covers every name that begins with the one given
    #[arg(long)]
    pub(crate) prefixed: bool,
    /// Denies in place of allowing
    #[arg(long)]
    pub(crate) deny: bool,
    /// The address that the client connects from
    #[arg(long, value_name = "IP", default_value = "*")]
    pub(crate) host: String,
}

#[derive(Subcommand)]
pub(crate) enum Transactions {
    /// Shows each transactional id and its state
    List(Form),
    /// Shows the transactions that are open in a topic, and whether each hangs
    Open {
        /// The topic
        topic: String,
        #[command(flatten)]
        form: Form,
    },
    /// Aborts an id's open transaction, and fences its producer
    Abort {
        /// The transactional id
        id: String,
    },
    /// Aborts a transaction that no coordinator will end
    AbortHanging {
        /// The topic
        topic: String,
        /// The partition
        #[arg(short = 'p', value_name = "N", value_parser = value_parser!(i32).range(0..))]
        partition: i32,
        /// Where the transaction starts, as `open` shows
        #[arg(long, value_name = "OFFSET")]
        start_offset: i64,
    },
}
