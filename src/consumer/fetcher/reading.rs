//! Makes record events on demand, so that a seek or a revocation leaves none stale.

use super::Fetcher;
use crate::consumer::assignment::{Assignment, PartitionState};
use crate::consumer::pacer::Pacer;
use crate::consumer::{Event, Records};
use crate::fetch::Step;
use crate::group::ConsumerError;

/// The next records of a ready partition, the end of its log, or the error that stops it.
///
/// Partitions take turns, a batch at a time, so that only one batch is decompressed and not yet returned.
/// A slow handler may need minutes for a batch, so its turns go by event.
pub(crate) fn next_records(
    fetcher: &mut Fetcher,
    pacer: &Pacer,
    assignment: &mut Assignment,
) -> Option<Event> {
    for _ in 0..assignment.ready().len() {
        let partition = assignment.ready().front()?.clone();
        let read = |state: &mut PartitionState| {
            let offset = state.position().next().filter(|_| state.is_readable())?.offset;
            let (start, step) = state.read(fetcher.budget.opener(pacer.event_size(&partition, offset)))?;
            Some((start, step, state.buffer()?.has_open_batch(), state.progress().clone()))
        };
        let Some((start, step, has_open_batch, progress)) = assignment.update(&partition, read).flatten()
        else {
            assignment.end_turn();
            continue;
        };
        match step {
            Step::Records(span) => {
                if !has_open_batch || pacer.is_slow() {
                    assignment.pass_turn();
                }
                fetcher.counters.on_consumed(&span);
                fetcher.budget.on_progress();
                return Some(Event::Records(Records::new(partition, span, start, progress)));
            }
            Step::NoRoom => {
                fetcher.budget.on_reserve_full();
                assignment.pass_turn();
            }
            Step::Empty | Step::Beyond => {
                assignment.end_turn();
                if let Some(offset) = assignment.take_unreported_end(&partition) {
                    return Some(Event::PartitionEnd { partition, offset });
                }
            }
            Step::Unreadable { error, resume_at } => {
                assignment.end_turn();
                assignment.update(&partition, PartitionState::stop);
                let error = ConsumerError::Unreadable { partition, offset: start.offset, error, resume_at };
                log::warn!("{error}");
                return Some(Event::Error(error));
            }
        }
    }
    None
}
