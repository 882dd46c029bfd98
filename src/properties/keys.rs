//! Every key that Java or librdkafka has for a client, and what becomes of it. A test holds `docs/settings.md` to this.

/// Some keys, apart by spaces. A name that ends in a dot stands for all that begin with it.
pub(super) struct Group {
    pub(super) java: &'static str,
    /// Those that only librdkafka has.
    pub(super) librdkafka: &'static str,
    pub(super) fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    /// Some client reads it.
    Read,
    /// It says how other values are filled in.
    Provider,
    /// For this reason.
    Ignored(&'static str),
    /// With this remedy.
    Refused(&'static str),
}

/// librdkafka's other names for keys, most of which Java has.
pub(super) const ALIASES: [(&str, &str); 15] = [
    ("compression.codec", "compression.type"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("fetch.wait.max.ms", "fetch.max.wait.ms"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("message.max.bytes", "max.request.size"),
    ("message.send.max.retries", "retries"),
    ("message.timeout.ms", "delivery.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("socket.receive.buffer.bytes", "receive.buffer.bytes"),
    ("socket.send.buffer.bytes", "send.buffer.bytes"),
    ("ssl.key.pem", "ssl.keystore.key"),
    ("topic.compression.type", "topic.compression.codec"),
];

pub(super) const GROUPS: [Group; 14] = [
    Group {
        java: "bootstrap.servers client.id request.timeout.ms max.in.flight.requests.per.connection buffer.memory
            reconnect.backoff.ms reconnect.backoff.max.ms retry.backoff.ms retry.backoff.max.ms
            socket.connection.setup.timeout.ms socket.connection.setup.timeout.max.ms connections.max.idle.ms
            metadata.max.age.ms metadata.recovery.strategy metadata.recovery.rebootstrap.trigger.ms
            metadata.cluster.check.enable send.buffer.bytes receive.buffer.bytes default.api.timeout.ms
            security.protocol sasl.mechanism sasl.jaas.config sasl.login.callback.handler.class
            sasl.client.callback.handler.class ssl.truststore.location ssl.truststore.certificates ssl.truststore.type
            ssl.keystore.location ssl.keystore.certificate.chain ssl.keystore.key ssl.keystore.type ssl.key.password
            ssl.truststore.password ssl.keystore.password ssl.endpoint.identification.algorithm ssl.enabled.protocols
            acks enable.idempotence retries batch.size linger.ms max.request.size max.block.ms delivery.timeout.ms
            metadata.max.idle.ms compression.type compression.gzip.level compression.lz4.level compression.zstd.level
            partitioner.class partitioner.ignore.keys partitioner.adaptive.partitioning.enable
            partitioner.availability.timeout.ms transactional.id transaction.timeout.ms
            transaction.two.phase.commit.enable allow.auto.create.topics
            group.id group.instance.id client.rack group.protocol group.remote.assignor partition.assignment.strategy
            session.timeout.ms heartbeat.interval.ms max.poll.interval.ms max.poll.records enable.auto.commit
            auto.commit.interval.ms auto.offset.reset isolation.level fetch.min.bytes fetch.max.bytes fetch.max.wait.ms
            max.partition.fetch.bytes check.crcs exclude.internal.topics share.acquire.mode",
        librdkafka: "client.software.name client.software.version socket.timeout.ms topic.metadata.refresh.interval.ms
            receive.message.max.bytes sasl.username sasl.password sasl.oauthbearer.method sasl.oauthbearer.config
            enable.sasl.oauthbearer.unsecure.jwt ssl.ca.location ssl.ca.pem ssl.certificate.location ssl.certificate.pem
            ssl.key.location queue.buffering.max.kbytes compression.level partitioner enable.gapless.guarantee
            queued.max.messages.kbytes enable.partition.eof topic.blacklist topic.compression.codec",
        fate: Fate::Read,
    },
    Group {
        java: "",
        librdkafka: "auto.commit.enable topic.enable.auto.commit topic.auto.commit.interval.ms",
        fate: Fate::Ignored(
            "only librdkafka's legacy consumer reads it; a group follows enable.auto.commit and auto.commit.interval.ms",
        ),
    },
    Group {
        java: "key.serializer value.serializer key.deserializer value.deserializer key.serializer. value.serializer.
            key.deserializer. value.deserializer. schema.registry. basic.auth. bearer.auth. auto.register.schemas
            use.latest.version specific.avro.reader key.subject.name.strategy value.subject.name.strategy",
        librdkafka: "",
        fate: Fate::Ignored("serializers are chosen in code"),
    },
    Group {
        java: "metric.reporters metrics.num.samples metrics.recording.level metrics.sample.window.ms
            auto.include.jmx.reporter enable.metrics.push",
        librdkafka: "statistics.interval.ms debug log_level log. enabled_events",
        fate: Fate::Ignored("metrics are snapshots, and logs go to the log crate"),
    },
    Group {
        java: "client.dns.lookup share.acknowledgement.mode partitioner.rack.aware bootstrap.resolve.timeout.ms
            buffer.memory.allocation.strategy internal.throw.on.fetch.stable.offset.unsupported",
        librdkafka: "api.version.request api.version.request.timeout.ms api.version.fallback.ms broker.version.fallback
            broker.address.ttl broker.address.family builtin.features batch.num.messages queue.buffering.max.messages
            queue.buffering.backpressure.threshold queued.min.messages queuing.strategy fetch.queue.backoff.ms
            fetch.error.backoff.ms message.copy.max.bytes sticky.partitioning.linger.ms socket.keepalive.enable
            socket.nagle.disable socket.max.fails socket.blocking.max.ms reconnect.backoff.jitter.ms
            topic.metadata.refresh.fast.interval.ms topic.metadata.refresh.fast.cnt topic.metadata.refresh.sparse
            topic.metadata.propagation.max.ms coordinator.query.interval.ms group.protocol.type enable.auto.offset.store
            offset.store. delivery.report.only.error produce.offset.report consume.callback.max.messages
            internal.termination.signal enable.random.seed metadata.request.timeout.ms enable.sparse.connections",
        fate: Fate::Ignored("it tunes a part that kloop does not have, or does another way"),
    },
    Group {
        java: "ssl.protocol ssl.provider ssl.keymanager.algorithm ssl.trustmanager.algorithm
            ssl.secure.random.implementation security.providers",
        librdkafka: "ssl.providers ssl.ca.certificate.stores enable.ssl.certificate.verification",
        fate: Fate::Ignored("kloop picks its own TLS library, and always verifies the broker's certificate"),
    },
    Group {
        java: "sasl.kerberos.service.name sasl.login.connect.timeout.ms sasl.login.read.timeout.ms
            sasl.oauthbearer.token.endpoint.url sasl.oauthbearer.scope sasl.oauthbearer.header.urlencode
            sasl.oauthbearer.client.credentials.client.id sasl.oauthbearer.client.credentials.client.secret
            sasl.oauthbearer.jwt.retriever.class sasl.oauthbearer.assertion.file sasl.oauthbearer.assertion.algorithm
            sasl.oauthbearer.assertion.private.key.file sasl.oauthbearer.assertion.private.key.passphrase
            sasl.oauthbearer.assertion.template.file sasl.oauthbearer.assertion.claim.iss
            sasl.oauthbearer.assertion.claim.sub sasl.oauthbearer.assertion.claim.aud
            sasl.oauthbearer.assertion.claim.exp.seconds sasl.oauthbearer.assertion.claim.nbf.seconds
            sasl.oauthbearer.assertion.claim.jti.include",
        librdkafka: "sasl.kerberos.principal sasl.kerberos.keytab sasl.oauthbearer.client.id sasl.oauthbearer.client.secret
            sasl.oauthbearer.extensions sasl.oauthbearer.grant.type sasl.oauthbearer.assertion.private.key.pem
            sasl.oauthbearer.assertion.jwt.template.file https.ca.location https.ca.pem",
        fate: Fate::Read,
    },
    Group {
        java: "sasl.kerberos.kinit.cmd sasl.kerberos.min.time.before.relogin sasl.kerberos.ticket.renew.
            sasl.kerberos.principal.to.local.rules sasl.login.refresh. sasl.login.retry. sasl.oauthbearer.scope.claim.name
            sasl.oauthbearer.sub.claim.name sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.expected.
            sasl.oauthbearer.jwks. sasl.oauthbearer.jwt.validator.class sasl.oauthbearer.allow.unverified.",
        librdkafka: "",
        fate: Fate::Ignored("kloop renews tickets and tokens by a schedule of its own, and leaves it to the broker to check a token"),
    },
    Group {
        java: "",
        librdkafka: "sasl.oauthbearer.metadata.",
        fate: Fate::Refused("kloop asks no cloud's metadata service for a token; remove this key, and give ClientConfig::sasl an OAuthBearer with your own Provider"),
    },
    Group {
        java: "ssl.cipher.suites ssl.engine.factory.class",
        librdkafka: "ssl.crl.location ssl.curves.list ssl.sigalgs.list ssl.engine.location ssl.engine.id",
        fate: Fate::Refused("remove this key, and build such a policy with TlsClient::from_rustls"),
    },
    Group {
        java: "bootstrap.controllers",
        librdkafka: "",
        fate: Fate::Refused("kloop talks only to brokers; remove this key, and set bootstrap.servers"),
    },
    Group {
        java: "sasl.login.class",
        librdkafka: "",
        fate: Fate::Refused("kloop loads no class; remove this key, and give ClientConfig::sasl a Mechanism"),
    },
    Group {
        java: "interceptor.classes",
        librdkafka: "plugin.library.paths",
        fate: Fate::Refused("kloop loads no plug-in, and one may change records; remove this key, and call add_interceptor"),
    },
    Group {
        java: "config.providers config.providers.",
        librdkafka: "",
        fate: Fate::Provider,
    },
];

impl Group {
    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.java.split_whitespace().chain(self.librdkafka.split_whitespace())
    }
}

fn covers(name: &str, key: &str) -> bool {
    if name.ends_with('.') { key.starts_with(name) } else { name == key }
}

/// For a canonical key.
pub(super) fn fate(key: &str) -> Option<Fate> {
    GROUPS.iter().find(|group| group.names().any(|name| covers(name, key))).map(|group| group.fate)
}

/// The one name under which a known key is kept. kcat lets a topic's key begin with `topic.`.
pub(super) fn canonical(key: &str) -> Option<&str> {
    [Some(key), key.strip_prefix("topic.")].into_iter().flatten().find_map(|key| {
        let name = ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name);
        fate(name).map(|_| name)
    })
}

/// Whether only librdkafka would take a known key as it is written.
pub(super) fn is_librdkafkas(key: &str) -> bool {
    canonical(key) != Some(key)
        || GROUPS.iter().flat_map(|group| group.librdkafka.split_whitespace()).any(|name| covers(name, key))
}

/// Whether it is words in lower case with dots between them, as nearly every key is.
pub(super) fn looks_like_key(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"._-".contains(&byte);
    text.contains('.') && text.bytes().all(is_allowed)
}

/// A known key that differs from this one in at most a third of its characters.
pub(super) fn nearest(key: &str) -> Option<&'static str> {
    let key = String::from_iter(key.chars().take(100)).to_lowercase().replace(['_', '-'], ".");
    let names = GROUPS.iter().flat_map(Group::names).chain(ALIASES.map(|(alias, _)| alias));
    let (distance, name) = names
        .filter(|name| !name.ends_with('.'))
        .map(|name| (strsim::osa_distance(&key, name), name))
        .min()?;
    (distance <= name.len() / 3).then_some(name)
}

/// A known key that an application's own key is so near to that it may be a slip.
pub(super) fn misspelled(key: &str) -> Option<&'static str> {
    nearest(key).filter(|name| strsim::osa_distance(key, name) <= 1)
}
