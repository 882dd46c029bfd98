//! What an operator does when something has gone wrong, or the cluster is upgraded.

use kloop::client::ClientConfig;
use kloop::security::{Credentials, Scram};

use super::*;

/// A producer with a transaction of one record open, under the topic's name as its id.
pub(crate) fn open_transaction(servers: &str, topic: &str) -> Producer {
    let mut producer = Producer::new(ProducerConfig::new(servers).transactional_id(topic)).unwrap();
    producer.init_transactions_and_wait(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    producer.send_and_wait(Record::new(topic).partition(0).value("open"), PATIENCE).unwrap();
    producer
}

pub(super) fn fencing(scene: &mut Scene) {
    let name = scene.create(|topic| topic.partitions(1));
    let mut producer = open_transaction(&scene.servers, &name);
    scene.java_sees(&format!("stable {name}"), "0");
    scene.admin.fence_producers([&name]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("stable {name}"), "2");
    assert!(producer.commit_transaction_and_wait(PATIENCE).is_err());
}

pub(super) fn hanging_transactions(scene: &mut Scene) {
    let name = scene.create(|topic| topic.partitions(1));
    let partition = TopicPartition::new(&*name, 0);
    let _producer = open_transaction(&scene.servers, &name);
    let describe = |admin: &mut Admin| {
        admin.describe_producers([partition.clone()]).wait(PATIENCE).all().unwrap()[&partition][0]
    };
    let hanging = describe(&mut scene.admin);
    scene.admin.abort_transactions([(partition.clone(), hanging)]).wait(PATIENCE).all().unwrap();
    scene.java_sees(&format!("stable {name}"), "2");

    let ended = eventually(&mut scene.admin, |admin| {
        Some(describe(admin)).filter(|it| it.transaction_start_offset.is_none())
    });
    let again = scene.admin.abort_transactions([(partition.clone(), ended)]).wait(PATIENCE);
    assert_says(&again.all().unwrap_err(), &["no open transaction"]);
}

pub(super) fn quorum_and_features(scene: &mut Scene) {
    let described = scene.admin.describe_quorum().wait(PATIENCE);
    if scene.has_zookeeper() {
        return assert!(described.unwrap_err().is_unsupported());
    }
    let quorum = described.unwrap();
    scene.java_sees("controller", &quorum.leader.to_string());
    assert_eq!(quorum.voters.len(), 3);
    assert!(quorum.voters.iter().any(|voter| voter.log_end_offset >= Some(quorum.high_watermark)));

    let level = scene.admin.describe_features().wait(PATIENCE).unwrap()["metadata.version"].level;
    scene
        .admin
        .validate_features([FeatureUpdate::upgrade("metadata.version", level)])
        .wait(PATIENCE)
        .unwrap();
    let refused =
        scene.admin.update_features([FeatureUpdate::upgrade("metadata.version", 9999)]).wait(PATIENCE);
    assert_says(&refused.unwrap_err(), &["INVALID_UPDATE_VERSION", "9999"]);
    // No other test depends on this feature.
    let name = "eligible.leader.replicas.version";
    if has_feature(&mut scene.admin, name) {
        scene.admin.update_features([FeatureUpdate::downgrade(name, 0)]).wait(PATIENCE).unwrap();
        eventually(&mut scene.admin, |admin| (!has_feature(admin, name)).then_some(()));
        scene.admin.update_features([FeatureUpdate::upgrade(name, 1)]).wait(PATIENCE).unwrap();
        scene.java_sees(&format!("feature {name}"), "1");
    }
}

pub(super) fn delegation_tokens(scene: &mut Scene) {
    let anonymous = scene.admin.create_delegation_token(NewDelegationToken::new()).wait(PATIENCE);
    assert_eq!(anonymous.unwrap_err().code(), Some(Code::DELEGATION_TOKEN_REQUEST_NOT_ALLOWED));
    let nameless =
        scene.admin.create_delegation_token(NewDelegationToken::new().renewer("bob")).wait(PATIENCE);
    assert_says(&nameless.unwrap_err(), &["User:alice"]);

    let servers = format!("127.0.0.1:{}", setting("KAFKA_PORT").parse::<u16>().unwrap() + 2);
    let login = Scram::sha_256(Credentials::new("alice", "alice-secret"));
    let mut admin = Admin::new(AdminConfig::from(ClientConfig::new(&servers).sasl(login))).unwrap();
    let hour = Duration::from_secs(3600);
    let wanted = NewDelegationToken::new().renewer("User:bob").max_lifetime(2 * hour);
    let token = admin.create_delegation_token(wanted).wait(PATIENCE).unwrap();
    assert_eq!((&*token.owner, token.max_expires_at - token.issued_at), ("User:alice", 7_200_000));
    assert!(format!("{token:?}").contains("hmac: <secret>"));
    let question = format!("token-login {servers} {} {}", token.id, token.password().expose());
    scene.java_sees(&question, "accepted");

    let expiry =
        eventually(&mut admin, |admin| admin.renew_delegation_token(&token, Some(hour)).wait(PATIENCE).ok());
    assert!(expiry < token.expires_at);
    let listed = eventually(&mut admin, |admin| {
        admin
            .list_delegation_tokens()
            .wait(PATIENCE)
            .unwrap()
            .into_iter()
            .find(|found| found.expires_at == expiry)
    });
    assert_eq!((&listed.id, &listed.renewers), (&token.id, &token.renewers));
    admin.expire_delegation_token(&listed).wait(PATIENCE).unwrap();
    scene.java_sees(&question, "SaslAuthenticationException");
}
