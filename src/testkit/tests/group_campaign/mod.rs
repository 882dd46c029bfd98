//! The campaign's second workload: a group of programs that run the manual's loop, as varied as users' are.
//!
//! They read the topics `t`, which grows and is created again, `u`, and `v`, which appears late.

mod checker;
mod plan;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fastrand::Rng;

use self::checker::Facts;
use self::plan::{Faults, Plan};
use super::stage::{Entry, Finish, Logged, Stage};
use super::*;
use crate::common::NodeId;
use crate::consumer::{OffsetReset, TopicPartition};
use crate::protocol::ApiKey;
use crate::testkit::sim::Conditions;

const SLOTS: usize = 3;
const STEPS: usize = 24;
const SHORT_RETENTION: Duration = Duration::from_secs(60);

struct Campaign {
    stage: Stage,
    plan: Plan,
    rng: Rng,
    /// The program that was last started in each place.
    slots: [usize; SLOTS],
    /// The end of each partition that exists.
    ends: BTreeMap<TopicPartition, i64>,
    first_began_at: Option<Duration>,
    facts: Facts,
}

impl Campaign {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let plan = Plan::draw(&mut rng);
        let conditions =
            Conditions { max_delay: Duration::from_millis(rng.u64(..30)), ..Conditions::PERFECT };
        let retention = if plan.has_short_retention { SHORT_RETENTION } else { 86_400 * SECOND };
        let stage = Stage::on(Sim::new(seed, conditions), ClusterConfig::new().offsets_retention(retention));
        let facts = Facts { may_lose_partitions: plan.faults == Faults::Lasting, ..Facts::default() };
        let ends = (0..3).map(|index| (TopicPartition::new("t", index), 0)).collect();
        let mut campaign = Self { stage, plan, rng, slots: [0; SLOTS], ends, first_began_at: None, facts };
        campaign.create("u", 1);
        campaign
    }

    /// Shows in the output of a seed that runs alone.
    fn trace(&mut self, what: std::fmt::Arguments<'_>) {
        self.stage.log.push(Logged {
            at: self.stage.elapsed(),
            app: 0,
            entry: Entry::Told(what.to_string()),
        });
    }

    fn create(&mut self, topic: &str, partitions: i32) {
        // It is refused while every broker is stopped.
        if self.stage.cluster().create_topic(topic, partitions).is_ok() {
            self.trace(format_args!("{topic} is created"));
            self.ends.extend((0..partitions).map(|index| (TopicPartition::new(topic, index), 0)));
        }
    }

    fn write(&mut self, partition: &TopicPartition, count: usize) {
        let values = self.stage.write(partition.topic(), partition.partition(), count);
        let offset = self.ends[partition];
        self.trace(format_args!("values {values:?} go to {partition} at offset {offset}"));
        self.ends.entry(partition.clone()).and_modify(|end| *end += count as i64);
    }

    fn write_everywhere(&mut self) {
        for partition in Vec::from_iter(self.ends.keys().cloned()) {
            self.write(&partition, 1);
        }
    }

    fn any_partition(&mut self) -> TopicPartition {
        self.ends.keys().nth(self.rng.usize(..self.ends.len())).unwrap().clone()
    }

    fn is_running(&self, slot: usize) -> bool {
        self.stage.apps.contains_key(&self.slots[slot])
    }

    /// Kills the program in this place, if there is one, and starts another.
    fn restart(&mut self, slot: usize) {
        self.stage.apps.remove(&self.slots[slot]);
        self.slots[slot] = self.stage.start(self.plan.config(slot), &["t", "u", "v"], self.plan.per_record);
        let number = self.slots[slot];
        self.trace(format_args!("program {number} takes place {slot}"));
        let app = self.stage.app(number);
        app.finish = self.plan.finish;
        if self.plan.has_pattern {
            app.consumer.subscribe_pattern("[tuv]").unwrap();
        }
    }

    fn run(&mut self, duration: Duration) {
        self.stage.run(duration);
        let has_commit = |partition: &TopicPartition| self.committed(partition).is_some();
        // Only auto-commit can store a start before the first record is given out.
        let has_read = || self.stage.log.iter().any(|logged| matches!(logged.entry, Entry::Given(..)));
        let has_begun =
            self.ends.keys().any(has_commit) || self.plan.finish != Finish::CommitDone && has_read();
        // Partitions that start together ask for their ends within a second of each other.
        if has_begun
            && self.stage.elapsed() > *self.first_began_at.get_or_insert(self.stage.elapsed()) + SECOND
        {
            self.facts.began.get_or_insert(self.stage.written.len());
        }
        for app in self.stage.apps.values_mut().filter(|app| app.busy_until.is_none()) {
            if app.finish == Finish::CommitDone {
                let _ = app.consumer.commit_done();
            }
        }
    }

    fn committed(&self, partition: &TopicPartition) -> Option<i64> {
        self.stage.committed(partition.topic(), partition.partition())
    }

    fn short_of_end(&self) -> Vec<TopicPartition> {
        let is_short = |&(partition, &end): &(&TopicPartition, &i64)| self.committed(partition) != Some(end);
        self.ends.iter().filter(is_short).map(|(partition, _)| partition.clone()).collect()
    }

    fn remove_from_log(&mut self, is_removed: impl Fn(&TopicPartition, i64) -> bool) {
        let places = self.stage.written.iter().enumerate();
        let removed = places.filter(|(_, (partition, offset))| is_removed(partition, *offset));
        self.facts.removed.extend(removed.map(|(value, _)| value));
    }

    fn change_topics(&mut self) {
        let count = self.ends.keys().filter(|partition| partition.topic() == "t").count() as i32;
        match self.rng.u8(..4) {
            0 if count > 0 && self.stage.cluster().add_partitions("t", count + 1).is_ok() => {
                self.ends.insert(TopicPartition::new("t", count), 0);
            }
            // The group's offsets go with the topic, so only those of another topic can show that it had begun.
            1 if self.stage.committed("u", 0).is_some() || count == 0 => {
                let _ = self.stage.cluster().delete_topic("t");
                self.remove_from_log(|partition, _| partition.topic() == "t");
                self.ends.retain(|partition, _| partition.topic() != "t");
                let partitions = self.rng.i32(1..4);
                self.create("t", partitions);
            }
            2 => self.create("v", 1),
            _ => {
                let partition = self.any_partition();
                let start = self.rng.i64(0..=self.ends[&partition]);
                self.stage.cluster().delete_records(partition.topic(), partition.partition(), start).unwrap();
                self.remove_from_log(|other, offset| *other == partition && offset < start);
            }
        }
        self.write_everywhere();
    }

    fn change_members(&mut self) {
        let slot = self.rng.usize(..SLOTS);
        // If a group stays empty for the whole retention, its offsets are rightly gone.
        let may_stop = self.is_running(slot) && (slot > 0 || !self.plan.has_short_retention);
        match self.rng.u8(..4) {
            0 if may_stop => {
                self.facts.closing.insert(self.slots[slot]);
                self.stage.app(self.slots[slot]).consumer.close(60 * SECOND);
            }
            1 if may_stop => _ = self.stage.apps.remove(&self.slots[slot]),
            _ if may_stop || !self.is_running(slot) => self.restart(slot),
            _ => {}
        }
    }

    /// A program reads its last event again, or pauses or resumes a partition.
    fn steer(&mut self) {
        let number = self.slots[self.rng.usize(..SLOTS)];
        let partition = self.any_partition();
        let last_given =
            self.stage.log.iter().rev().filter(|logged| logged.app == number).find_map(|logged| {
                if let Entry::Given(given, offsets, _) = &logged.entry {
                    Some((given.clone(), offsets.clone()))
                } else {
                    None
                }
            });
        let Some(app) = self.stage.apps.get_mut(&number) else { return };
        match (self.rng.u8(..3), last_given) {
            (0, Some((partition, offsets)))
                if app.finish != Finish::Commit
                    && app
                        .consumer
                        .position(&partition)
                        .is_some_and(|position| position.offset == offsets.end) =>
            {
                self.stage.seek(number, &partition, offsets.start);
            }
            (1, _) => _ = app.consumer.pause(&partition),
            _ => _ = app.consumer.resume(&partition),
        }
    }

    fn harm(&mut self) {
        let coordinator = self.stage.cluster().coordinator("g").unwrap_or(NodeId(0));
        let address = SocketAddr::from(([127, 0, 0, 1], 9000 + coordinator.0 as u16));
        let (sim, rng) = (&self.stage.sim, &mut self.rng);
        match (self.plan.faults, rng.u8(..12)) {
            (Faults::None, _) => {}
            (Faults::Brief, 0..6) => sim.reset_connections_to(address),
            (Faults::Brief, _) => {
                self.stage.cluster().stop_node(coordinator).unwrap();
                self.stage.cluster().start_node(coordinator).unwrap();
            }
            (Faults::Lasting, 0) => sim.partition(address, SECOND * rng.u32(30..60)),
            (Faults::Lasting, 1) => {
                self.stage.cluster().freeze_metadata(NodeId(rng.i32(0..3)));
                self.trace(format_args!("a broker's metadata freezes"));
            }
            (Faults::Lasting, 2) => self.stage.cluster().clear_faults(),
            (Faults::Lasting, 3) => {
                let until = sim.now() + SECOND * rng.u32(30..70);
                if let Some(app) = self.stage.apps.get_mut(&self.slots[rng.usize(1..SLOTS)]) {
                    app.busy_until = app.busy_until.max(Some(until));
                }
            }
            (Faults::Lasting, _) => {
                let apis = [1, 2, 3, 8, 9, 10, 11, 12, 14, 15, 23, 68].map(ApiKey);
                chaos::do_harm(sim, &self.stage.cluster, &apis, rng);
            }
        }
    }

    fn suffer(&mut self) {
        self.write_everywhere();
        match self.plan.reset {
            OffsetReset::Latest => self.facts.history = self.stage.written.len(),
            _ => self.facts.began = Some(0),
        }
        self.stage.run(SECOND);
        for slot in 0..self.rng.usize(1..=SLOTS) {
            self.restart(slot);
        }
        let burst_at = self.rng.usize(..STEPS / 2);
        for step in 0..STEPS {
            let longest = [50, 1000, 10_000][self.rng.usize(..3)];
            let pause = Duration::from_millis(self.rng.u64(..longest));
            self.run(pause);
            let partition = self.any_partition();
            match self.rng.u8(..10) {
                _ if step == burst_at => self.write(&partition, self.plan.burst()),
                0 => self.change_topics(),
                1 | 2 => self.change_members(),
                3 => self.steer(),
                4..7 => self.harm(),
                _ => self.write(&partition, 2),
            }
        }
    }

    fn recover(&mut self) {
        chaos::heal(&self.stage.sim, &self.stage.cluster);
        self.run(SECOND);
        self.write_everywhere();
        let mut has_last_writes = false;
        for _ in 0..600 {
            if self.stage.apps.is_empty() {
                self.restart(0);
            }
            for app in self.stage.apps.values_mut() {
                for partition in Vec::from_iter(app.consumer.paused().cloned()) {
                    app.consumer.resume(&partition).unwrap();
                }
            }
            self.run(3 * SECOND);
            if self.facts.began.is_some() && !std::mem::replace(&mut has_last_writes, true) {
                self.write_everywhere();
            } else if has_last_writes && self.short_of_end().is_empty() {
                break;
            }
        }
        self.facts.short_of_end = self.short_of_end();
        if self.plan.has_short_retention && self.facts.short_of_end.is_empty() {
            self.check_that_offsets_last();
        }
    }

    /// The topics stay quiet for longer than the broker keeps offsets, and then the programs stop.
    fn check_that_offsets_last(&mut self) {
        self.stage.run(3 * SHORT_RETENTION);
        self.stage.close_all();
        self.stage.run(10 * SECOND);
        self.facts.not_lasting = self.short_of_end();
    }
}

/// How many records were written and handled, and how often partitions were lost.
fn run(seed: u64) -> [usize; 3] {
    let mut campaign = Campaign::new(seed);
    campaign.suffer();
    campaign.recover();
    let Campaign { stage, plan, facts, .. } = &campaign;
    let anomalies = checker::check(&stage.log, stage.written.len(), facts);
    if std::env::var_os("KLOOP_SEED").is_some() {
        stage.log.iter().for_each(|logged| println!("{logged:?}"));
    }
    assert!(anomalies.is_empty(), "{:?} under {plan:?}", &anomalies[..anomalies.len().min(5)]);
    [stage.written.len(), stage.handled().len(), stage.losses()]
}

#[test]
fn no_seed_shows_an_anomaly() {
    let Some(runs) = chaos::each_seed(40, run) else { return };
    let totals = [0, 1, 2].map(|kind| runs.iter().map(|counts| counts[kind]).sum::<usize>());
    println!("written, handled, and losses of partitions: {totals:?}");
    assert!(totals[0] > 0 && totals[1] > 0);
}

#[test]
fn a_seed_replays_exactly() {
    assert!((0..3).all(|seed| run(seed) == run(seed)) && run(1) != run(2));
}
