//! `kloop groups`.

use kloop::admin::{Admin, ItemError};

use crate::arguments::Groups;
use crate::console::{escape, list, or_dash, print, table, tell};
use crate::result::Result;
use crate::settings::PATIENCE;

pub(crate) fn run(admin: &mut Admin, command: Groups) -> Result<()> {
    match command {
        Groups::List => {
            let listing = admin.list_groups().wait(PATIENCE)?;
            let rows = listing.found.iter().map(|(name, group)| {
                [
                    name.clone(),
                    String::from(&group.group_type),
                    or_dash(group.state.as_ref().map(String::from)),
                ]
            });
            print(&table(["GROUP", "TYPE", "STATE"], rows))?;
            let missing = |error: ItemError<_>| {
                format!("the groups of broker {} are missing: {}", error.item, error.error)
            };
            Ok(listing.all().map(drop).map_err(missing)?)
        }
        Groups::Describe { group } => describe(admin, &group),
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

fn describe(admin: &mut Admin, name: &str) -> Result<()> {
    for group in admin.describe_groups([name]).wait(PATIENCE).all().map_err(for_group)?.into_values() {
        let assignor = or_dash(Some(group.assignor).filter(|name| !name.is_empty()));
        let summary =
            [name.to_owned(), String::from(&group.group_type), String::from(&group.state), assignor];
        let members = group
            .members
            .into_iter()
            .map(|it| [it.member_id, it.client_id, it.client_host, list(it.assignment)]);
        let members = table(["MEMBER", "CLIENT", "HOST", "PARTITIONS"], members);
        print(&format!("{}\n{members}\n", table(["GROUP", "TYPE", "STATE", "ASSIGNOR"], [summary])))?;
    }
    let lags = admin.group_lag(name).wait(PATIENCE)?;
    let rows = lags.iter().filter_map(|(partition, lag)| {
        let topic = partition.topic().to_owned();
        let number = partition.partition().to_string();
        let lag = lag.as_ref().ok()?;
        Some([topic, number, or_dash(lag.committed), lag.end.to_string(), or_dash(lag.lag)])
    });
    print(&table(["TOPIC", "PARTITION", "COMMITTED", "END", "LAG"], rows))?;
    Ok(lags.all().map(drop).map_err(|error| format!("there is no lag for partition {error}"))?)
}
