//! Makes record events on demand, so that a seek or a revocation leaves none stale.

use super::Fetcher;
use super::buffer::Step;
use crate::consumer::assignment::PartitionState;
use crate::consumer::context::Context;
use crate::consumer::pacer::Pacer;
use crate::consumer::{ConsumerError, Event, Records, positions};

impl Fetcher {
    /// Partitions take turns, a batch at a time, so that only one is decompressed and not yet handed over.
    /// A slow handler may need minutes for a batch, so its turns go by event.
    pub(in crate::consumer) fn next_event(&mut self, pacer: &Pacer, cx: &mut Context) -> Option<Event> {
        for _ in 0..cx.assignment.ready.len() {
            let partition = cx.assignment.ready.pop_front()?;
            let Some(state) = cx.assignment.partitions.get_mut(&partition) else { continue };
            let (Some(before), true) = (state.position, state.is_readable()) else {
                state.is_queued = false;
                continue;
            };
            let (mut position, chunks) = (before, state.buffer.len());
            self.budget.limit_events(pacer.event_size(&partition, position.offset));
            let step = state.buffer.next(&mut position, i64::MAX, &mut self.budget.opener);
            state.position = Some(position);
            cx.assignment.needs_fetch |= state.buffer.len() < chunks;
            let event = match step {
                Step::Records(span) => {
                    (state.position, state.is_ahead_of_snapshot) = (Some(span.next), true);
                    state.first_read.get_or_insert(position);
                    cx.counters.records_consumed += span.count as u64;
                    cx.counters.bytes_consumed += span.bytes.len() as u64;
                    let records = Records::new(partition.clone(), span, position, &state.progress);
                    match state.buffer.has_open_batch() && !pacer.is_slow() {
                        true => cx.assignment.ready.push_front(partition),
                        false => cx.assignment.ready.push_back(partition),
                    }
                    self.budget.end_starvation();
                    cx.on_progress();
                    return Some(Event::Records(records));
                }
                Step::NoRoom => {
                    cx.has_work |= !std::mem::replace(&mut self.awaits_reserve, true);
                    cx.assignment.ready.push_back(partition);
                    None
                }
                Step::Empty | Step::Beyond => {
                    state.is_queued = false;
                    // The next turn can tell whether held records are all that is left in the budget.
                    cx.has_work |= self.awaited_room.is_some();
                    (cx.config.partition_end_events && is_newly_at_end(state)).then(|| {
                        state.reported_end = Some(position.offset);
                        Event::PartitionEnd { partition, offset: position.offset }
                    })
                }
                Step::Unreadable { error, resume_at } => {
                    state.is_queued = false;
                    positions::stop(&partition, cx);
                    cx.report(ConsumerError::Unreadable {
                        partition,
                        offset: position.offset,
                        error,
                        resume_at,
                    });
                    cx.events.pop_front()
                }
            };
            if position != before {
                cx.on_progress();
            }
            if event.is_some() {
                return event;
            }
        }
        None
    }
}

pub(super) fn is_newly_at_end(state: &PartitionState) -> bool {
    state.is_end_fresh
        && state.lag() == Some(0)
        && state.reported_end != state.position.map(|position| position.offset)
}
