use kloop::consumer::*;

use super::*;

fn lags(admin: &mut Admin, group: &str) -> Vec<(Option<i64>, i64, Option<i64>)> {
    let lags = admin.group_lag(group).wait(PATIENCE).unwrap().all().unwrap();
    lags.values().map(|lag| (lag.committed, lag.end, lag.lag)).collect()
}

pub(super) fn offsets(scene: &mut Scene) {
    let (name, group) = (scene.create(|topic| topic.partitions(2)), unique("offsets"));
    let [first, second, absent] = [0, 1, 2].map(|index| TopicPartition::new(&*name, index));
    scene.write(&name, 10, 1);
    let offsets =
        [(first.clone(), Offset::new(3).metadata("note")), (second.clone(), 0.into()), (absent, 0.into())];
    let altered = scene.admin.alter_group_offsets(&group, offsets).wait(PATIENCE);
    assert_eq!(codes(altered), [Code::NONE, Code::NONE, Code::UNKNOWN_TOPIC_OR_PARTITION]);
    scene.java_sees(&format!("offsets {group}"), "[0=3note, 1=0]");
    let listed = scene.admin.list_group_offsets(&group).wait(PATIENCE).unwrap().all().unwrap();
    assert_eq!((listed.len(), &listed[&first]), (2, &Offset::new(3).metadata("note")));
    assert_eq!(lags(&mut scene.admin, &group), [(Some(3), 10, Some(7)), (Some(0), 0, Some(0))]);
    let printed = crate::cluster::run(crate::example::example("lag").arg(&scene.servers), "");
    assert_says(&printed, &[&format!("{group:?} is 7 behind")]);

    scene.admin.delete_group_offsets(&group, [second]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("offsets {group}"), "[0=3note]");
    let listing = if scene.is_before(3, 8) { "[untyped Empty]" } else { "[Classic Empty]" };
    scene.java_sees(&format!("group {group}"), listing);
    let deleted = scene.admin.delete_groups([group.clone(), format!("{group}x")]).wait(PATIENCE);
    assert_eq!(codes(deleted), [Code::NONE, Code::GROUP_ID_NOT_FOUND]);
    scene.java_sees(&format!("group {group}"), "[]");
    assert_eq!(codes(scene.admin.describe_groups([&group]).wait(PATIENCE)), [Code::GROUP_ID_NOT_FOUND]);
    assert!(scene.admin.list_group_offsets(&group).wait(PATIENCE).unwrap().is_empty());
}

pub(super) fn classic_members(scene: &mut Scene) {
    members(scene, GroupProtocol::Classic, GroupType::Classic);
}

/// A cluster that lacks KIP-848 makes it a classic group.
pub(super) fn kip_848_members(scene: &mut Scene) {
    let is_embedded = scene.ask_java("cluster") == "kloop-embedded";
    let has_it = is_embedded || has_feature(&mut scene.admin, "group.version");
    members(scene, GroupProtocol::Auto, if has_it { GroupType::Consumer } else { GroupType::Classic });
}

fn members(scene: &mut Scene, protocol: GroupProtocol, group_type: GroupType) {
    let (name, group) = (scene.create(|topic| topic.partitions(2)), unique("members"));
    let config = ConsumerConfig::new(&scene.servers).client(|client| client.client_id("reader"));
    let mut consumer =
        Consumer::new(config.group_id(&group).group_instance_id("one").group_protocol(protocol)).unwrap();
    consumer.subscribe([&name]).unwrap();
    let found = eventually(&mut scene.admin, |admin| {
        consumer.poll(Some(Duration::ZERO)).unwrap();
        while consumer.next_event().is_some() {}
        let found = admin.describe_groups([&group]).wait(PATIENCE).all().ok()?.remove(&group)?;
        (found.state == GroupState::Stable && found.members[0].assignment.len() == 2).then_some(found)
    });
    let member = &found.members[0];
    assert_eq!((&found.group_type, member.instance_id.as_deref()), (&group_type, Some("one")));
    assert_eq!((&*member.client_id, &*member.client_host), ("reader", "/127.0.0.1"));
    let listed = scene.admin.list_groups().wait(PATIENCE).unwrap().all().unwrap().remove(&group).unwrap();
    assert_eq!((listed.group_type, &*listed.protocol_type), (group_type, "consumer"));
    assert_eq!(lags(&mut scene.admin, &group), [(None, 0, None); 2]);

    let first = TopicPartition::new(&*name, 0);
    assert_eq!(codes(scene.admin.delete_groups([&group]).wait(PATIENCE)), [Code::NON_EMPTY_GROUP]);
    assert_eq!(
        codes(scene.admin.alter_group_offsets(&group, [(first.clone(), 0)]).wait(PATIENCE)),
        [Code::UNKNOWN_MEMBER_ID]
    );
    assert_eq!(
        codes(scene.admin.delete_group_offsets(&group, [first]).wait(PATIENCE)),
        [Code::GROUP_SUBSCRIBED_TO_TOPIC]
    );
    scene.java_sees(&format!("members {group}"), "[reader:2]");
    let going = [MemberRef::Id("nobody".into()), MemberRef::InstanceId("one".into())];
    assert_eq!(
        codes(scene.admin.remove_members(&group, going).wait(PATIENCE)),
        [Code::UNKNOWN_MEMBER_ID, Code::NONE]
    );
    assert_eq!(scene.ask_java(&format!("members {group}")), "[]");
    scene.admin.delete_groups([&group]).wait(PATIENCE).all().unwrap();
}

pub(super) fn share_groups(scene: &mut Scene) {
    let (name, group) = (scene.create(|topic| topic.partitions(1)), unique("queue"));
    if !has_feature(&mut scene.admin, "share.version") {
        let resources = [ConfigResource::Topic(name.clone()), ConfigResource::Group(group.clone())];
        assert_eq!(
            codes(scene.admin.describe_configs(resources).wait(PATIENCE)),
            [Code::NONE, Code::UNSUPPORTED_VERSION]
        );
        let refused =
            scene.admin.delete_share_group_offsets(&group, [&name]).wait(PATIENCE).all().unwrap_err();
        return assert_says(&refused, &["too old"]);
    }
    let mut consumer = crate::share::member(&crate::share::configure_at(&scene.servers, &group, &[]), &name);
    scene.java_sees(&format!("config GROUP {group} share.auto.offset.reset"), "earliest");
    scene.write(&name, 10, 1);
    // Offsets 0 to 3 are accepted, and the rest of the last event is held.
    let records = loop {
        let records = crate::share::next_records(&mut consumer);
        for offset in records.first_offset()..=records.last_offset().min(3) {
            records.acknowledge(offset, Acknowledgement::Accept).unwrap();
        }
        if records.last_offset() >= 3 {
            break records;
        }
    };
    consumer.commit_and_wait(PATIENCE).unwrap();
    let found = scene.admin.describe_groups([&group]).wait(PATIENCE).all().unwrap().remove(&group).unwrap();
    assert_eq!((found.group_type, &*found.members[0].member_id), (GroupType::Share, consumer.member_id()));
    assert!(found.members[0].assignment.iter().eq([records.partition()]));
    consumer.close_and_wait(PATIENCE).unwrap();
    assert_eq!(
        scene.admin.list_groups().wait(PATIENCE).unwrap().all().unwrap()[&group].group_type,
        GroupType::Share
    );
    eventually(&mut scene.admin, |admin| (lags(admin, &group) == [(Some(4), 10, Some(6))]).then_some(()));

    scene.admin.alter_group_offsets(&group, [(records.partition().clone(), 2)]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("share-offsets {group}"), "[0=2]");
    let listed = scene.admin.list_group_offsets(&group).wait(PATIENCE).unwrap().all().unwrap();
    assert_eq!(listed[records.partition()].offset, 2);
    scene.admin.delete_share_group_offsets(&group, [&name]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("share-offsets {group}"), "[]");
    scene.admin.delete_groups([&group]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("group {group}"), "[]");
}

/// The member is a heartbeat that Java's classes have encoded, sent raw.
pub(super) fn streams_groups(scene: &mut Scene) {
    use kloop::client::RawRequest;
    use kloop::protocol::ApiKey;
    let (name, group) = (scene.create(|topic| topic.partitions(2)), unique("streams"));
    let [join, leave] = [0, -1].map(|epoch| {
        let body = crate::lines::parse(&scene.ask_java(&format!("streams-heartbeat {group} {name} {epoch}")))
            .unwrap();
        RawRequest::new(ApiKey(88), 0, body.into())
    });
    // Only its coordinator heeds it.
    let tell_all = |admin: &mut Admin, heartbeat: &RawRequest| {
        nodes([0, 1, 2])
            .into_iter()
            .try_for_each(|node| admin.send(node, heartbeat.clone()).wait(PATIENCE).map(drop))
    };
    if !has_feature(&mut scene.admin, "streams.version") {
        return assert!(tell_all(&mut scene.admin, &join).unwrap_err().is_unsupported());
    }
    let partitions = [0, 1].map(|index| TopicPartition::new(&*name, index));
    let found = eventually(&mut scene.admin, |admin| {
        tell_all(admin, &join).unwrap();
        let found = admin.describe_groups([&group]).wait(PATIENCE).all().ok()?.remove(&group)?;
        found.members.first()?.assignment.iter().eq(&partitions).then_some(found.group_type)
    });
    let listed = scene.admin.list_groups().wait(PATIENCE).unwrap().all().unwrap().remove(&group).unwrap();
    assert_eq!((found, listed.group_type), (GroupType::Streams, GroupType::Streams));
    tell_all(&mut scene.admin, &leave).unwrap();
    scene.java_sees(&format!("group {group}"), "[Streams Empty]");
    scene.admin.alter_group_offsets(&group, [(partitions[0].clone(), 0)]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("offsets {group}"), "[0=0]");
    assert_eq!(lags(&mut scene.admin, &group), [(Some(0), 0, Some(0))]);
    scene.admin.delete_groups([&group]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("group {group}"), "[]");
}
