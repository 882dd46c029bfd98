//! Fetch sessions (KIP-227): a broker remembers what a client reads, so that each side sends only changes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::common::{NodeId, Uuid, after};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FetchPartition, FetchRequest, FetchResponse, FetchTopic};
use crate::testkit::cluster::request::Context;

/// On each broker. Kafka's `max.incremental.fetch.session.cache.slots`.
const MAX_SESSIONS: usize = 1000;
/// For the sessions of one broker together.
const MAX_BYTES: usize = 64 << 20;
/// As in Kafka, a session that has been unused for this long gives way to a new one.
const EVICTABLE_AFTER: Duration = Duration::from_secs(120);

const OPENING: i32 = 0;
const CLOSING: i32 = -1;
const FIRST_VERSION_BY_ID: i16 = 13;

pub(super) struct FetchSessions {
    by_id: BTreeMap<(NodeId, i32), Session>,
    rng: Rng,
}

/// A topic is named by its name or by its id, and the other is empty.
type TopicKey = (String, Uuid);

struct Session {
    next_epoch: i32,
    is_by_id: bool,
    used_at: Instant,
    topics: BTreeMap<TopicKey, BTreeMap<i32, Entry>>,
    /// The partitions that may have news. The client has heard all there is to say of the others, so they are not read.
    unsettled: BTreeSet<(TopicKey, i32)>,
    last_turn: u64,
    size: usize,
}

struct Entry {
    /// Its place in the order of reading.
    turn: u64,
    wanted: FetchPartition,
    /// The log's start and high watermark, as the client last heard them.
    bounds: Option<(i64, i64)>,
}

impl FetchSessions {
    pub(super) fn new(rng: Rng) -> Self {
        Self { by_id: BTreeMap::new(), rng }
    }

    pub(super) fn drop_all_of(&mut self, node: NodeId) {
        self.by_id.retain(|&(owner, _), _| owner != node);
    }

    /// Applies a request to its session.
    pub(super) fn apply(
        &mut self,
        request: &mut FetchRequest,
        context: Context,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        let key = (context.node, request.session_id);
        if matches!(request.session_epoch, OPENING | CLOSING) {
            self.by_id.remove(&key);
            return Ok(());
        }
        let session = self.by_id.get_mut(&key).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        if request.session_epoch != session.next_epoch {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        } else if session.is_by_id != (context.version >= FIRST_VERSION_BY_ID) {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        session.update(request, now);
        if session.topics.is_empty() {
            self.by_id.remove(&key);
            request.session_epoch = CLOSING;
            request.topics = Vec::new();
        } else if self.usage(context.node).1 > MAX_BYTES {
            self.by_id.remove(&key);
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        Ok(())
    }

    /// Has an incremental request list the partitions that may have news. Returns whether it is one that may wait for some.
    pub(super) fn expand(&mut self, request: &mut FetchRequest, context: Context) -> bool {
        let session = self.by_id.get_mut(&(context.node, request.session_id));
        let is_incremental = !matches!(request.session_epoch, OPENING | CLOSING);
        let Some(session) = session.filter(|_| is_incremental) else { return false };
        if context.injected().is_err() {
            session.unsettle_all();
        }
        request.topics = session.unsettled_in_order();
        true
    }

    /// The log or the leader of one partition is about to change.
    pub(super) fn on_change(&mut self, name: &str, id: Uuid, index: i32) {
        for session in self.by_id.values_mut() {
            let topic = if session.is_by_id { (String::new(), id) } else { (name.to_owned(), Uuid::ZERO) };
            if session.topics.get(&topic).is_some_and(|entries| entries.contains_key(&index)) {
                session.unsettled.insert((topic, index));
            }
        }
    }

    /// Any partition may have changed.
    pub(super) fn on_any_change(&mut self) {
        for session in self.by_id.values_mut() {
            session.unsettle_all();
        }
    }

    /// Opens the session that a full request asked for, or leaves only the news in an incremental response.
    pub(super) fn finish(
        &mut self,
        request: &FetchRequest,
        mut response: FetchResponse,
        context: Context,
        now: Instant,
    ) -> FetchResponse {
        match request.session_epoch {
            CLOSING => response,
            OPENING => {
                let id = self.open(request, &response, context, now);
                response.session_id(id.unwrap_or(0))
            }
            epoch => match self.by_id.get_mut(&(context.node, request.session_id)) {
                Some(session) if session.next_epoch == following(epoch) => {
                    session.keep_news(&mut response);
                    response.session_id(request.session_id)
                }
                // Another request closed the session or moved it on while this one waited.
                Some(_) => refusal(ErrorCode::INVALID_FETCH_SESSION_EPOCH, context),
                None => refusal(ErrorCode::FETCH_SESSION_ID_NOT_FOUND, context),
            },
        }
    }

    fn open(
        &mut self,
        request: &FetchRequest,
        response: &FetchResponse,
        context: Context,
        now: Instant,
    ) -> Option<i32> {
        let mut session = Session {
            next_epoch: OPENING,
            is_by_id: context.version >= FIRST_VERSION_BY_ID,
            used_at: now,
            topics: BTreeMap::new(),
            unsettled: BTreeSet::new(),
            last_turn: 0,
            size: 0,
        };
        session.update(request, now);
        session.note_bounds(response);
        let fits = |(count, size)| count < MAX_SESSIONS && size + session.size <= MAX_BYTES;
        if !fits(self.usage(context.node)) {
            self.by_id
                .retain(|&(node, _), old| node != context.node || after(old.used_at, EVICTABLE_AFTER) > now);
        }
        let key = (context.node, self.rng.i32(1..));
        (fits(self.usage(context.node)) && !self.by_id.contains_key(&key)).then(|| {
            self.by_id.insert(key, session);
            key.1
        })
    }

    /// How many sessions a broker has, and their size.
    fn usage(&self, node: NodeId) -> (usize, usize) {
        let sessions = self.by_id.range((node, 0)..=(node, i32::MAX));
        sessions.fold((0, 0), |(count, size), (_, session)| (count + 1, size + session.size))
    }
}

impl Session {
    fn update(&mut self, request: &FetchRequest, now: Instant) {
        self.next_epoch = following(self.next_epoch);
        self.used_at = now;
        for topic in &request.topics {
            let entries = self.topics.entry((topic.topic.clone(), topic.topic_id)).or_default();
            for given in &topic.partitions {
                self.unsettled.insert(((topic.topic.clone(), topic.topic_id), given.partition));
                self.last_turn += 1;
                let fresh = Entry { turn: self.last_turn, wanted: FetchPartition::default(), bounds: None };
                // Without its unknown tags, which would keep the request's buffer from the pool.
                entries.entry(given.partition).or_insert(fresh).wanted =
                    FetchPartition { unknown_tagged_fields: Default::default(), ..*given };
            }
        }
        for topic in &request.forgotten_topics_data {
            if let Some(entries) = self.topics.get_mut(&(topic.topic.clone(), topic.topic_id)) {
                for index in topic.partitions.iter() {
                    entries.remove(index);
                    self.unsettled.remove(&((topic.topic.clone(), topic.topic_id), *index));
                }
            }
        }
        self.topics.retain(|_, entries| !entries.is_empty());
        // The name counts for each partition, since `unsettled` and a response may each repeat it.
        let sizes = self
            .topics
            .iter()
            .map(|((name, _), entries)| entries.len() * (size_of::<(Entry, TopicKey)>() + 2 * name.len()));
        self.size = sizes.sum();
    }

    fn unsettle_all(&mut self) {
        for (topic, entries) in &self.topics {
            self.unsettled.extend(entries.keys().map(|&index| (topic.clone(), index)));
        }
    }

    fn unsettled_in_order(&self) -> Vec<FetchTopic> {
        let mut all =
            Vec::from_iter(self.unsettled.iter().map(|(topic, index)| (topic, &self.topics[topic][index])));
        all.sort_unstable_by_key(|(_, entry)| entry.turn);
        let runs = all.chunk_by(|one, next| one.0 == next.0).map(|run| {
            let (name, id) = run[0].0;
            let partitions = run.iter().map(|(_, entry)| entry.wanted.clone());
            FetchTopic::default().topic(name.as_str()).topic_id(*id).partitions(Vec::from_iter(partitions))
        });
        runs.collect()
    }

    fn note_bounds(&mut self, response: &FetchResponse) {
        for topic in &response.responses {
            let Some(entries) = self.topics.get_mut(&(topic.topic.clone(), topic.topic_id)) else { continue };
            for result in &topic.partitions {
                if let Some(entry) = entries.get_mut(&result.partition_index) {
                    entry.bounds = Some((result.log_start_offset, result.high_watermark));
                }
            }
        }
    }

    fn keep_news(&mut self, response: &mut FetchResponse) {
        for topic in &mut response.responses {
            let key = (topic.topic.clone(), topic.topic_id);
            let Some(entries) = self.topics.get_mut(&key) else { continue };
            topic.partitions.retain(|result| {
                let Some(entry) = entries.get_mut(&result.partition_index) else { return false };
                let has_data = result.records.as_ref().is_some_and(|records| !records.is_empty());
                if has_data {
                    // To the back, so that a busy partition cannot starve the others.
                    self.last_turn += 1;
                    entry.turn = self.last_turn;
                }
                if !result.error_code.is_error() && entry.wanted.fetch_offset == result.high_watermark {
                    self.unsettled.remove(&(key.clone(), result.partition_index));
                }
                let bounds = (result.log_start_offset, result.high_watermark);
                entry.bounds.replace(bounds) != Some(bounds) || has_data || result.error_code.is_error()
            });
        }
        response.responses.retain(|topic| !topic.partitions.is_empty());
    }
}

/// Whether a code concerns the session, and so stands for the whole response.
pub(super) fn is_session_error(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::FETCH_SESSION_ID_NOT_FOUND
            | ErrorCode::INVALID_FETCH_SESSION_EPOCH
            | ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR
    )
}

pub(super) fn refusal(code: ErrorCode, context: Context) -> FetchResponse {
    FetchResponse::default().throttle_time_ms(context.throttle_ms()).error_code(code)
}

fn following(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}
