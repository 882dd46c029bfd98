use super::*;

/// An older broker asks for the cluster's two in-sync replicas even where there is only one replica.
fn on_one_broker(topic: NewTopic, node: i32) -> NewTopic {
    topic.replicas([nodes([node])]).config("min.insync.replicas", "1")
}

pub(super) fn itself(scene: &mut Scene) {
    let cluster = eventually(&mut scene.admin, |admin| {
        Some(admin.describe_cluster().wait(PATIENCE).unwrap()).filter(|cluster| cluster.nodes().len() == 3)
    });
    assert!(cluster.nodes().iter().map(|node| node.rack().unwrap()).eq(["rack-0", "rack-1", "rack-2"]));
    scene.java_sees("cluster", cluster.id().unwrap());
    let mut features = scene.admin.describe_features().wait(PATIENCE).unwrap();
    if scene.has_zookeeper() {
        assert!(features.is_empty(), "{features:?}");
    } else {
        let feature = features.remove("metadata.version").unwrap();
        assert!(feature.supported.unwrap().contains(&feature.level));
        scene.java_sees("feature metadata.version", &feature.level.to_string());
    }

    let name = scene.create(|topic| on_one_broker(topic, 1));
    scene.write(&name, 1, 5000);
    let found = scene.admin.describe_log_dirs(nodes([0, 1, 7])).wait(PATIENCE);
    let tells_disk_sizes = !scene.is_before(3, 3);
    let size_on = |node: i32| {
        let (path, directory) = found[&NodeId(node)].clone().unwrap().all().unwrap().pop_first().unwrap();
        assert!(path.ends_with(&format!("data-{node}")));
        if tells_disk_sizes {
            assert!(directory.usable_bytes < directory.total_bytes);
        } else {
            assert_eq!([directory.usable_bytes, directory.total_bytes], [None; 2]);
        }
        directory.replicas.get(&TopicPartition::new(&*name, 0)).map(|replica| replica.bytes / 1000)
    };
    assert_eq!((size_on(0), size_on(1), found[&NodeId(7)].is_err()), (None, Some(5), true));
}

pub(super) fn other_settings(scene: &mut Scene) {
    let (name, logger) = (unique("metrics"), ConfigResource::BrokerLogger(NodeId(1)));
    let change = (ConfigResource::ClientMetrics(name.clone()), ConfigChange::set("interval.ms", "5000"));
    let altered = scene.admin.alter_configs([change]).wait(PATIENCE).all();
    if scene.is_before(3, 7) {
        let error = altered.unwrap_err().error;
        assert!(error.is_unsupported(), "{error}");
    } else {
        altered.unwrap();
        scene.java_sees(&format!("config CLIENT_METRICS {name} interval.ms"), "5000");
    }
    let refused = scene.admin.alter_configs([(logger, ConfigChange::set("no.such", "INFO"))]).wait(PATIENCE);
    // Kafka 2 runs here without log4j, so it fails on any question about its loggers.
    let reason = if scene.is_before(3, 0) { "UNKNOWN_SERVER_ERROR" } else { "no.such" };
    assert_says(&refused.all().unwrap_err(), &[reason]);
}

/// Throttles, which are settings of brokers, keep a move from ending.
pub(super) fn slow_moves(scene: &mut Scene) {
    const RATE: &str = "leader.replication.throttled.rate";
    let name =
        scene.create(|topic| on_one_broker(topic, 0).config("leader.replication.throttled.replicas", "*"));
    let (partition, brokers) =
        (TopicPartition::new(&*name, 0), [ConfigResource::Broker(NodeId(0)), ConfigResource::BrokerDefaults]);
    scene.write(&name, 10, 900_000);
    let throttles = brokers.clone().into_iter().zip(["1", "2"].map(|rate| ConfigChange::set(RATE, rate)));
    scene.admin.alter_configs(throttles).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("config BROKER - {RATE}"), "2");
    eventually(&mut scene.admin, |admin| {
        let mut found =
            admin.describe_configs([brokers[0].clone()]).wait(PATIENCE).all().unwrap().pop_first()?.1;
        assert!(found["node.id"].is_read_only && found["ssl.keystore.password"].is_sensitive);
        found
            .remove(RATE)
            .filter(|entry| entry.source == ConfigSource::Broker && entry.value.as_deref() == Some("1"))
    });

    scene.admin.alter_reassignments([(partition.clone(), nodes([2]))]).wait(PATIENCE).all().unwrap();
    let moving = scene.admin.list_reassignments().wait(PATIENCE).unwrap().remove(&partition).unwrap();
    assert_eq!((moving.adding, moving.removing), (vec![NodeId(2)], vec![NodeId(0)]));
    scene.java_sees(&format!("moving {name}"), "[[2]]");
    scene.admin.cancel_reassignments([partition]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("replicas {name}"), "[0 of [0]]");
    scene
        .admin
        .alter_configs(brokers.map(|broker| (broker, ConfigChange::delete(RATE))))
        .wait(PATIENCE)
        .all()
        .unwrap();
    scene.java_sees(&format!("config BROKER - {RATE}"), "null");
}

pub(super) fn transactions(scene: &mut Scene) {
    let name = scene.create(|topic| topic.partitions(1));
    let (partition, config) = (TopicPartition::new(&*name, 0), ProducerConfig::new(&scene.servers));
    let mut producer = Producer::new(config.transactional_id(&name)).unwrap();
    producer.init_transactions_and_wait(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    (0..3).for_each(|_| _ = producer.send_and_wait(Record::new(&name), PATIENCE).unwrap());

    let active =
        scene.admin.describe_producers([partition.clone()]).wait(PATIENCE).all().unwrap()[&partition][0];
    assert_eq!((active.last_sequence, active.transaction_start_offset), (Some(2), Some(0)));

    let described = scene.admin.describe_transactions([name.clone(), format!("{name}x")]).wait(PATIENCE);
    if scene.is_before(3, 0) {
        assert_says(&described.all().unwrap_err(), &["too old", "DescribeTransactions"]);
        let refused = scene.admin.list_transactions().wait(PATIENCE).unwrap_err();
        assert_says(&refused, &["too old", "ListTransactions"]);
        return producer.commit_transaction_and_wait(PATIENCE).unwrap();
    }
    let open = described[&name].clone().unwrap();
    assert_eq!(codes(described), [Code::NONE, Code::TRANSACTIONAL_ID_NOT_FOUND]);
    assert_eq!((open.status, open.partitions), (TransactionStatus::Ongoing, [partition.clone()].into()));
    scene.java_sees(&format!("producer {name}"), &open.producer_id.to_string());
    assert_eq!(active.producer_id, open.producer_id);
    producer.commit_transaction_and_wait(PATIENCE).unwrap();
    eventually(&mut scene.admin, |admin| {
        let listed = admin.list_transactions().wait(PATIENCE).unwrap().all().unwrap().remove(&name).unwrap();
        (listed.status == TransactionStatus::CompleteCommit)
            .then(|| assert_eq!(listed.producer_id, open.producer_id))
    });
}
