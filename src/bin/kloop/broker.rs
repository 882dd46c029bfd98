//! `kloop broker`.

use std::time::Instant;

use kloop::properties::Properties;
use kloop::testkit::{ClusterConfig, EmbeddedCluster};

use crate::arguments::{Broker, Endpoint};
use crate::console::{self, escape};
use crate::result::Result;
use crate::waiting::Waiter;

pub(crate) fn run(properties: &Properties, options: Broker) -> Result<()> {
    let mut cluster = EmbeddedCluster::new(configure(&options)?.security(properties.server_security()?))?;
    for (name, partitions) in &options.topics {
        cluster
            .create_topic(name, *partitions)
            .map_err(|error| format!("topic {}: {error}", escape(name.as_bytes())))?;
    }
    let mut waiter = Waiter::new()?;
    console::print(&(cluster.bootstrap_servers() + "\n"))?;
    let next_cleaning = || options.clean_every.map(|interval| Instant::now() + interval);
    let mut clean_at = next_cleaning();
    while !waiter.is_interrupted() {
        waiter.turn(&mut cluster, None, [clean_at, None])?;
        if clean_at.is_some_and(|at| at <= Instant::now()) {
            cluster.clean_logs();
            clean_at = next_cleaning();
        }
    }
    Ok(())
}

fn configure(options: &Broker) -> Result<ClusterConfig> {
    let mut config = ClusterConfig::new().first_port(options.port).nodes(options.nodes).offsets_topic(true);
    if let Some(Endpoint { host, port }) = &options.listen {
        let ip = host.parse().map_err(|_| "--listen takes an IP address, such as 127.0.0.1 or 0.0.0.0")?;
        config = config.listen_ip(ip).first_port(port.unwrap_or(options.port));
    }
    if let Some(Endpoint { host, port }) = &options.advertise {
        config =
            port.iter().copied().fold(config.advertised_host(host), ClusterConfig::first_advertised_port);
    }
    Ok(config)
}
