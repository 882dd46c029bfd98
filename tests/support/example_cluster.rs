// The examples in the reference include this block. It starts a cluster whose topic `orders` has one record, and gives
// that cluster with its bootstrap list.
{
    use kloop::admin::{Admin, AdminConfig, ConfigChange, ConfigResource};
    use kloop::producer::{Producer, ProducerConfig, Record};
    use kloop::testkit::{ClusterConfig, EmbeddedCluster};

    let patience = std::time::Duration::from_secs(60);
    let mut cluster = EmbeddedCluster::new(ClusterConfig::new())?;
    cluster.create_topic("orders", 1)?;
    cluster.create_topic("audit", 1)?;
    let servers = cluster.bootstrap_servers();
    let cluster = cluster.spawn()?;
    Producer::new(ProducerConfig::new(&servers))?.send_and_wait(Record::new("orders").value("paid"), patience)?;
    let from_the_start = (ConfigResource::Group("workers".into()), ConfigChange::set("share.auto.offset.reset", "earliest"));
    Admin::new(AdminConfig::new(&servers))?.alter_configs([from_the_start]).wait(patience).all()?;
    (cluster, servers)
}
