use super::*;

pub(super) fn life_of_a_topic(scene: &mut Scene) {
    let name = unique("admin");
    let [good, wide, dry] = ["a", "b", "c"].map(|suffix| format!("{name}{suffix}"));
    let topics = [
        NewTopic::new(&good).partitions(5).replicas([nodes([2, 0])]),
        NewTopic::new(&wide).replication_factor(4),
    ];
    let created = scene.admin.create_topics(topics).wait(PATIENCE);
    let id = *created[&good].as_ref().unwrap();
    assert_eq!(codes(created), [Code::NONE, Code::INVALID_REPLICATION_FACTOR]);
    scene.java_sees(&format!("topic-id {good}"), &id.to_string());
    let validated = scene.admin.validate_topics([&good, &dry].map(NewTopic::new)).wait(PATIENCE);
    assert_eq!(codes(validated), [Code::TOPIC_ALREADY_EXISTS, Code::NONE]);
    let too_many = [NewTopic::new(&wide).partitions(20_000), NewTopic::new(&dry)];
    // Only KRaft limits how many partitions one request may create.
    let verdict = if scene.has_zookeeper() { Code::NONE } else { Code::POLICY_VIOLATION };
    assert_eq!(codes(scene.admin.validate_topics(too_many).wait(PATIENCE)), [verdict, Code::NONE]);
    let odd = scene.admin.validate_topics([NewTopic::new(&dry).config("no.such", "1")]).wait(PATIENCE);
    assert_says(&odd.all().unwrap_err(), &["INVALID_CONFIG", "no.such"]);

    let grown =
        [NewPartitions::increase_to(&good, 2).replicas([nodes([1, 2])]), NewPartitions::increase_to(&dry, 2)];
    assert_eq!(
        codes(scene.admin.add_partitions(grown).wait(PATIENCE)),
        [Code::NONE, Code::UNKNOWN_TOPIC_OR_PARTITION]
    );
    scene.java_sees(&format!("replicas {good}"), "[2 of [2, 0], 1 of [1, 2]]");
    for (wanted, code) in [
        (NewPartitions::increase_to(&good, 2), Code::INVALID_PARTITIONS),
        (NewPartitions::increase_to(&good, 3).replicas([nodes([1])]), Code::INVALID_REPLICA_ASSIGNMENT),
        (NewPartitions::increase_to(&good, 3), Code::NONE),
    ] {
        assert_eq!(codes(scene.admin.add_partitions([wanted]).wait(PATIENCE)), [code]);
    }
    let described = eventually(&mut scene.admin, |admin| {
        let found = admin.describe_topics([&good, &dry]).wait(PATIENCE);
        found[&good].as_ref().is_ok_and(|topic| topic.partitions().len() == 3).then_some(found)
    });
    assert_eq!(described[&good].as_ref().unwrap().partitions()[1].replicas(), nodes([1, 2]));
    assert_eq!(codes(described), [Code::NONE, Code::UNKNOWN_TOPIC_OR_PARTITION]);
    let listed =
        eventually(&mut scene.admin, |admin| admin.list_topics().wait(PATIENCE).unwrap().remove(&good));
    assert_eq!(listed.id(), id);

    assert_eq!(
        codes(scene.admin.delete_topics([&good, &dry]).wait(PATIENCE)),
        [Code::NONE, Code::UNKNOWN_TOPIC_OR_PARTITION]
    );
    scene.java_sees(&format!("topic-id {good}"), "UnknownTopicOrPartitionException");
}

pub(super) fn logs(scene: &mut Scene) {
    let name = scene.create(|topic| topic.partitions(2));
    let (time, [first, second]) =
        (scene.write(&name, 10, 1), [0, 1].map(|index| TopicPartition::new(&*name, index)));
    let trimmed = scene.admin.delete_records([(first.clone(), 4), (second, 1)]).wait(PATIENCE);
    assert_eq!(trimmed[&first].as_ref().unwrap(), &4);
    assert_eq!(codes(trimmed), [Code::NONE, Code::OFFSET_OUT_OF_RANGE]);
    scene.java_sees(&format!("start {name}"), "4");
    for (query, offset) in [
        (OffsetQuery::Beginning, Some(4)),
        (OffsetQuery::End, Some(10)),
        (OffsetQuery::Time(time), Some(4)),
        (OffsetQuery::Time(time + 7), Some(7)),
        (OffsetQuery::Time(time + 10), None),
    ] {
        let found =
            scene.admin.list_offsets([(first.clone(), query)], IsolationLevel::ReadCommitted).wait(PATIENCE);
        assert_eq!(found.all().unwrap()[&first].map(|found| found.offset), offset, "{query:?}");
    }
}

pub(super) fn leaders(scene: &mut Scene) {
    let name = scene.create(|topic| topic.replicas([nodes([0, 1]); 2]));
    let [first, second, absent] = [0, 1, 2].map(|index| TopicPartition::new(&*name, index));
    let moves = [(first.clone(), nodes([1, 0])), (second.clone(), nodes([1, 9]))];
    assert_eq!(
        codes(scene.admin.alter_reassignments(moves).wait(PATIENCE)),
        [Code::NONE, Code::INVALID_REPLICA_ASSIGNMENT]
    );
    scene.java_sees(&format!("replicas {name}"), "[0 of [1, 0], 0 of [0, 1]]");
    let elected = scene
        .admin
        .elect_leaders(ElectionType::Preferred, [first.clone(), second.clone(), absent])
        .wait(PATIENCE);
    assert!(elected.values().map(|it| it.clone().ok()).eq([
        Some(Election::Held),
        Some(Election::NotNeeded),
        None
    ]));
    scene.java_sees(&format!("replicas {name}"), "[1 of [1, 0], 0 of [0, 1]]");
    let unclean = scene.admin.elect_leaders(ElectionType::Unclean, [first.clone()]).wait(PATIENCE);
    assert_eq!(unclean.all().unwrap()[&first], Election::NotNeeded);

    scene.admin.alter_reassignments([(second, nodes([2]))]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("replicas {name}"), "[1 of [1, 0], 2 of [2]]");
    assert!(scene.admin.list_reassignments().wait(PATIENCE).unwrap().keys().all(|it| it.topic() != name));
    assert_eq!(
        codes(scene.admin.cancel_reassignments([first]).wait(PATIENCE)),
        [Code::NO_REASSIGNMENT_IN_PROGRESS]
    );
}

pub(super) fn settings(scene: &mut Scene) {
    let names = [(); 2].map(|()| scene.create(|topic| topic.config("retention.ms", "3600000")));
    let [one, other] = names.clone().map(ConfigResource::Topic);
    let changes = [
        (one.clone(), ConfigChange::set("max.message.bytes", "500")),
        (one.clone(), ConfigChange::append("cleanup.policy", "compact")),
        (one.clone(), ConfigChange::delete("retention.ms")),
        (other.clone(), ConfigChange::set("retention.ms", "1")),
        (other.clone(), ConfigChange::set("segment.ms", "soon")),
    ];
    let altered = scene.admin.alter_configs(changes).wait(PATIENCE);
    let code = if scene.has_zookeeper() { "INVALID_REQUEST" } else { "INVALID_CONFIG" };
    assert_says(altered[&other].as_ref().unwrap_err(), &[code, "segment.ms"]);
    scene
        .admin
        .validate_configs([(other.clone(), ConfigChange::delete("retention.ms"))])
        .wait(PATIENCE)
        .all()
        .unwrap();
    scene.java_sees(&format!("config TOPIC {} cleanup.policy", names[0]), "delete,compact");
    scene
        .admin
        .alter_configs([(one.clone(), ConfigChange::subtract("cleanup.policy", "delete"))])
        .wait(PATIENCE)
        .all()
        .unwrap();
    scene.java_sees(&format!("config TOPIC {} cleanup.policy", names[0]), "compact");
    scene.java_sees(&format!("config TOPIC {} retention.ms", names[1]), "3600000");

    let absent = ConfigResource::Topic(unique("none"));
    let found = eventually(&mut scene.admin, |admin| {
        let found = admin.describe_configs([one.clone(), absent.clone()]).wait(PATIENCE);
        assert_eq!(found[&absent].as_ref().unwrap_err().code(), Some(Code::UNKNOWN_TOPIC_OR_PARTITION));
        found[&one].clone().ok().filter(|found| found["cleanup.policy"].value.as_deref() == Some("compact"))
    });
    let entry = |name: &str| (found[name].value.as_deref().unwrap(), found[name].source);
    assert_eq!(entry("max.message.bytes"), ("500", ConfigSource::Topic));
    assert_eq!(entry("retention.ms"), ("604800000", ConfigSource::Default));

    let mut producer = scene.producer();
    for (record, phrase) in [
        (Record::new(&names[0]).key("k").value(&[0; 600]), "TOO_LARGE"),
        (Record::new(&names[0]), "INVALID_RECORD"),
    ] {
        let error = eventually(&mut scene.admin, |_| producer.send_and_wait(record.clone(), PATIENCE).err());
        assert_says(&error, &[phrase]);
    }
    // The leader may not be the broker that has shown the last change. Until it hears of that, it deletes nothing.
    let refusal = eventually(&mut scene.admin, |admin| {
        admin.delete_records([(TopicPartition::new(&*names[0], 0), 0)]).wait(PATIENCE).all().err()
    });
    assert_eq!(refusal.error.code(), Some(Code::POLICY_VIOLATION));
}
