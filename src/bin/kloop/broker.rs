//! `kloop broker`.

use kloop::testkit::{ClusterConfig, EmbeddedCluster};

use crate::console;
use crate::result::Result;
use crate::waiting::Waiter;

pub(crate) fn run(port: u16, nodes: u16) -> Result<()> {
    let config = ClusterConfig::new().first_port(port).nodes(nodes).auto_create_topics(true);
    let mut cluster = EmbeddedCluster::new(config)?;
    let mut waiter = Waiter::new()?;
    console::print(&(cluster.bootstrap_servers() + "\n"))?;
    while !waiter.is_interrupted() {
        waiter.turn(&mut cluster, None, [None; 2])?;
    }
    Ok(())
}
