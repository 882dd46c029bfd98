use kloop::security::{Credentials, Scram, ScramHash};

use super::*;

pub(super) fn acls(scene: &mut Scene) {
    let (name, user) = (unique("guarded"), unique("User:u"));
    let read = Acl::allow(&user, AclOperation::Read, ResourceType::Topic, &name).prefixed();
    let deny = Acl::deny(&user, AclOperation::All, ResourceType::Group, &name).host("127.0.0.9");
    let bad = Acl::allow("no colon", AclOperation::Read, ResourceType::Topic, &name);
    let created = scene.admin.create_acls([read.clone(), deny.clone(), bad.clone()]).wait(PATIENCE);
    assert!(created.failures().map(|(acl, _)| acl).eq([&bad]));
    // ZooKeeper's authorizer does not say what is wrong.
    let reason = if scene.has_zookeeper() { "UNKNOWN_SERVER_ERROR" } else { "no colon" };
    assert_says(created[&bad].as_ref().unwrap_err(), &[reason]);
    let question = format!("acls {user}");
    scene.java_sees(&question, "[ALLOW READ PREFIXED TOPIC *, DENY ALL LITERAL GROUP 127.0.0.9]");
    let covering = AclFilter::all().resource_type(ResourceType::Topic).covering(format!("{name}-more"));
    eventually(&mut scene.admin, |admin| {
        (admin.describe_acls(covering.clone()).wait(PATIENCE).unwrap() == [read.clone()]).then_some(())
    });

    let deleted = scene.admin.delete_acls([deny.clone()]).wait(PATIENCE).all().unwrap();
    assert!(deleted.into_values().eq([[deny]]));
    scene.java_sees(&question, "[ALLOW READ PREFIXED TOPIC *]");
    scene.admin.delete_acls([AclFilter::all().principal(&user)]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&question, "[]");
}

pub(super) fn users(scene: &mut Scene) {
    let user = unique("user");
    let credentials = Credentials::new(&user, "pass word");
    let both = [
        NewScramCredential::new(ScramHash::Sha256, &credentials).unwrap(),
        NewScramCredential::with_iterations(ScramHash::Sha512, &credentials, 5000).unwrap(),
    ];
    scene.admin.set_scram_credentials(both).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("scram {user}"), "[SCRAM_SHA_256 4096, SCRAM_SHA_512 5000]");
    let listed = eventually(&mut scene.admin, |admin| {
        admin.list_scram_users().wait(PATIENCE).unwrap().remove(&user).filter(|infos| infos.len() == 2)
    });
    assert!(
        listed
            .iter()
            .map(|info| (info.hash, info.iterations))
            .eq([(ScramHash::Sha256, 4096), (ScramHash::Sha512, 5000)])
    );
    let described = scene.admin.describe_scram_users(["alice", "nobody"]).wait(PATIENCE);
    assert_eq!(codes(described), [Code::NONE, Code::RESOURCE_NOT_FOUND]);

    // The broker's SASL listener is two ports up.
    let (host, port) = scene.servers.rsplit_once(':').unwrap();
    let as_user = |credentials: Credentials| {
        let config = AdminConfig::new(format!("{host}:{}", port.parse::<u16>().unwrap() + 2));
        Admin::new(config.client(|client| client.sasl(Scram::sha_512(credentials))))
            .unwrap()
            .describe_cluster()
            .wait(PATIENCE)
    };
    eventually(&mut scene.admin, |_| as_user(credentials.clone()).ok());
    let refused = as_user(Credentials::new(&user, "wrong")).unwrap_err();
    assert!(
        matches!(refused.kind(), AdminErrorKind::Connection(error) if error.is_authentication()),
        "{refused}"
    );

    let gone = [(&*user, ScramHash::Sha256), ("zed", ScramHash::Sha256)];
    assert_eq!(
        codes(scene.admin.delete_scram_credentials(gone).wait(PATIENCE)),
        [Code::NONE, Code::RESOURCE_NOT_FOUND]
    );
    scene.java_sees(&format!("scram {user}"), "[SCRAM_SHA_512 5000]");

    // A KRaft broker that restarts replays its metadata log as one change. If that change ends with a removal, Kafka
    // 3.9 and 4.4 can drop every other user of the mechanism too, and later tests could not log in as alice.
    let restored = NewScramCredential::new(ScramHash::Sha256, &credentials).unwrap();
    scene.admin.set_scram_credentials([restored]).wait(PATIENCE).all().unwrap();
}

pub(super) fn quotas(scene: &mut Scene) {
    let name = unique("user");
    let user = QuotaEntity::named(QuotaScope::User, &name);
    let clients = user.clone().and(QuotaEntity::default_of(QuotaScope::ClientId));
    let bad = QuotaEntity::named(QuotaScope::ClientId, &name);
    let changes = [
        (user.clone(), QuotaChange::set("producer_byte_rate", 1000.0)),
        (clients.clone(), QuotaChange::set("request_percentage", 12.5)),
        (bad.clone(), QuotaChange::set("no_such_rate", 1.0)),
    ];
    let altered = scene.admin.alter_quotas(changes).wait(PATIENCE);
    assert_says(altered[&bad].as_ref().unwrap_err(), &["no_such_rate"]);
    scene.java_sees(&format!("quotas {name}"), "[1 producer_byte_rate=1000.0, 2 request_percentage=12.5]");
    let expected = Quotas::from([("request_percentage".to_owned(), 12.5)]);
    eventually(&mut scene.admin, |admin| {
        let described = admin.describe_quotas([clients.clone(), bad.clone()]).wait(PATIENCE).all().unwrap();
        let listed = admin.list_quotas().wait(PATIENCE).unwrap();
        (described[&clients] == expected
            && described[&bad].is_empty()
            && listed.get(&clients) == Some(&expected))
        .then_some(())
    });
    scene
        .admin
        .alter_quotas([(user, QuotaChange::delete("producer_byte_rate"))])
        .wait(PATIENCE)
        .all()
        .unwrap();
    scene.java_sees(&format!("quotas {name}"), "[2 request_percentage=12.5]");
}
