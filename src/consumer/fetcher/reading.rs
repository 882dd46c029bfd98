//! Makes record events on demand, so that a seek or a revocation leaves none stale.

use std::time::Instant;

use super::Fetcher;
use crate::consumer::assignment::{Assignment, PartitionState};
use crate::consumer::done_guard::DoneGuard;
use crate::consumer::pacer::Pacer;
use crate::consumer::{Event, FetchedBatch, Records};
use crate::fetch::Step;
use crate::group::ConsumerError;

/// How much of a partition one event may carry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Portion {
    /// At most this many records, and fewer if the `Pacer` says so.
    Records(usize),
    WholeBatch,
}

/// The next records of a ready partition, the end of its log, or the error that stops it.
///
/// Partitions take turns, a batch at a time, so that only one batch is decompressed and not yet returned.
/// A slow handler may need minutes for a batch, so its turns go by event.
pub(crate) fn next_records(
    fetcher: &mut Fetcher,
    pacer: &Pacer,
    portion: Portion,
    assignment: &mut Assignment,
    now: Instant,
) -> Option<Event> {
    for _ in 0..assignment.ready().len() {
        let partition = assignment.ready().front()?.clone();
        let read = |state: &mut PartitionState| {
            let offset = state.position().next().filter(|_| state.is_readable())?.offset;
            let opener = match portion {
                Portion::Records(most) => {
                    fetcher.budget.opener(most.min(pacer.event_size(&partition, offset)))
                }
                Portion::WholeBatch => fetcher.budget.opener_of_whole_batches(),
            };
            let (start, step) = state.read(opener)?;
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
                fetcher.shortage.on_read(now);
                fetcher.budget.on_progress();
                let id = progress.begin(start, span.last_offset + 1, now);
                let records = Records { partition, span, guard: DoneGuard::new(progress, id) };
                return Some(match portion {
                    Portion::Records(_) => Event::Records(records),
                    Portion::WholeBatch => Event::Batch(FetchedBatch(records)),
                });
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
