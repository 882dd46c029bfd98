//! `kloop groups`.

use kloop::admin::{Admin, IsolationLevel, ItemError};
use serde_json::{Value, json};

use crate::arguments::{Form, Groups, Move, Place};
use crate::console::{escape, print, tell};
use crate::offsets;
use crate::result::Result;
use crate::settings::PATIENCE;
use crate::table::{Table, print_json};

pub(crate) fn run(admin: &mut Admin, command: Groups) -> Result<()> {
    match command {
        Groups::List(form) => list(admin, form),
        Groups::Describe { group, form } => describe(admin, &group, form),
        Groups::Reset { group, topic, to, options } => reset(admin, &group, topic, to, &options),
        Groups::Delete { group } => {
            admin.delete_groups([&group]).wait(PATIENCE).all().map_err(for_group)?;
            tell(format_args!("deleted group {}", escape(group.as_bytes())));
            Ok(())
        }
    }
}

fn for_group(error: ItemError<String>) -> String {
    format!("group {error}")
}

fn list(admin: &mut Admin, form: Form) -> Result<()> {
    let listing = admin.list_groups().wait(PATIENCE)?;
    let rows = listing.found.iter().map(|(name, group)| {
        [json!(name), json!(String::from(&group.group_type)), json!(group.state.as_ref().map(String::from))]
    });
    Table::new(&["GROUP", "TYPE", "STATE"], rows).print(form)?;
    let missing =
        |error: ItemError<_>| format!("the groups of broker {} are missing: {}", error.item, error.error);
    Ok(listing.all().map(drop).map_err(missing)?)
}

fn describe(admin: &mut Admin, name: &str, form: Form) -> Result<()> {
    let mut described = admin.describe_groups([name]).wait(PATIENCE).all().map_err(for_group)?;
    let group = described.remove(name).expect("each item has a result");
    let assignor = Some(group.assignor).filter(|name| !name.is_empty());
    let summary = [
        json!(name),
        json!(String::from(&group.group_type)),
        json!(String::from(&group.state)),
        json!(assignor),
    ];
    let summary = Table::new(&["GROUP", "TYPE", "STATE", "ASSIGNOR"], [summary]);
    let members = group.members.into_iter().map(|member| {
        let partitions = Value::from_iter(member.assignment.iter().map(ToString::to_string));
        [json!(member.member_id), json!(member.client_id), json!(member.client_host), partitions]
    });
    let members = Table::new(&["MEMBER", "CLIENT", "HOST", "PARTITIONS"], members);

    let lags = admin.group_lag(name).wait(PATIENCE)?;
    let rows = lags.iter().filter_map(|(partition, lag)| {
        let lag = lag.as_ref().ok()?;
        Some([
            json!(partition.topic()),
            json!(partition.partition()),
            json!(lag.committed),
            json!(lag.end),
            json!(lag.lag),
        ])
    });
    let offsets = Table::new(&["TOPIC", "PARTITION", "COMMITTED", "END", "LAG"], rows);
    if form.json {
        let mut whole = summary.to_json()[0].take();
        whole["members"] = members.to_json();
        whole["offsets"] = offsets.to_json();
        print_json(&whole)?;
    } else {
        print(&[summary, members, offsets].map(|table| table.to_text()).join("\n"))?;
    }
    Ok(lags.all().map(drop).map_err(|error| format!("there is no lag for partition {error}"))?)
}

fn reset(admin: &mut Admin, group: &str, topic: String, to: Place, options: &Move) -> Result<()> {
    let partitions = offsets::partitions_of(admin, &[topic], options.partition)?;
    // The end is where the first open transaction starts, so that its records are not passed over if it commits.
    let level = if let Place::Offset(_) = to {
        IsolationLevel::ReadUncommitted
    } else {
        IsolationLevel::ReadCommitted
    };
    let wanted = offsets::resolve(admin, &partitions, to, level)?;
    // A slip such as a timestamp with no @ must not pass for "latest".
    if let Place::Offset(offset) = to
        && wanted.values().all(|&end| end < offset)
    {
        return Err(format!(
            "every partition ends before offset {offset}; say latest, or put @ before a time"
        )
        .into());
    }
    let committed = admin.list_group_offsets(group).wait(PATIENCE)?.all()?;
    let rows = wanted.iter().map(|(partition, offset)| {
        let current = committed.get(partition).map(|committed| committed.offset);
        [json!(partition.topic()), json!(partition.partition()), json!(current), json!(offset)]
    });
    Table::new(&["TOPIC", "PARTITION", "CURRENT", "NEW"], rows).print(options.form)?;
    if options.execute {
        admin
            .alter_group_offsets(group, wanted)
            .wait(PATIENCE)
            .all()
            .map_err(|error| format!("partition {error}"))?;
    }
    tell(if options.execute { "moved the offsets" } else { "nothing was changed; add --execute to do so" });
    Ok(())
}
