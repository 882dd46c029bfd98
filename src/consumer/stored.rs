//! What the group has stored for one partition, and what an auto-commit would store next.

use super::Offset;
use super::offsets::Position;
use crate::common::StartMark;

#[derive(Default)]
pub(super) struct Stored {
    /// What the coordinator has, unless that is nothing or is in doubt.
    offset: Option<Offset>,
    mark: Option<StartMark>,
    /// The application's last commit since the position last jumped. Auto-commit does not go behind it.
    explicit: Option<Offset>,
    /// A restart could not find this start again, so no record is given out until it is committed.
    lacks_start: bool,
}

impl Stored {
    pub(super) fn offset(&self) -> Option<&Offset> {
        self.offset.as_ref()
    }

    pub(super) fn mark(&self) -> Option<&StartMark> {
        self.mark.as_ref()
    }

    pub(super) fn lacks_start(&self) -> bool {
        self.lacks_start
    }

    /// What to commit when all before `done` is finished. An offset that has not moved keeps its metadata.
    pub(super) fn next_commit(&self, done: Position) -> Offset {
        let explicit = self.explicit.as_ref().filter(|explicit| explicit.offset >= done.offset);
        let unmoved = self.offset.as_ref().filter(|stored| stored.offset == done.offset);
        match (explicit, unmoved) {
            (Some(explicit), _) => explicit.clone(),
            (None, Some(stored)) => Offset::from(done).metadata(&*stored.metadata),
            (None, None) => done.into(),
        }
    }

    pub(super) fn on_explicit_commit(&mut self, offset: &Offset) {
        self.explicit = Some(offset.clone());
    }

    /// For a seek, a reset or a truncation, when it is decided on. A commit that is made during its lookup still holds.
    pub(super) fn forget_explicit(&mut self) {
        self.explicit = None;
    }

    /// The position has jumped, so an earlier start no longer matters.
    pub(super) fn on_move(&mut self) {
        self.lacks_start = false;
    }

    pub(super) fn require_start(&mut self) {
        self.lacks_start = true;
        // Whatever is stored, it is not this start.
        self.offset = None;
    }

    /// The coordinator has this. Says whether it is the start that records were waiting for.
    pub(super) fn on_stored(
        &mut self,
        offset: &Offset,
        mark: Option<StartMark>,
        done: Option<Position>,
    ) -> bool {
        let is_start =
            self.lacks_start && done.is_some_and(|done| self.next_commit(done).offset == offset.offset);
        self.lacks_start &= !is_start;
        self.offset = Some(offset.clone());
        self.mark = mark;
        is_start
    }

    /// A commit has failed, though it may have been stored.
    pub(super) fn on_failure(&mut self, offset: &Offset) {
        self.offset = None;
        // The metadata may be what the broker refused, and must not make every auto-commit fail too.
        if let Some(explicit) = self.explicit.as_mut().filter(|explicit| *explicit == offset) {
            explicit.metadata.clear();
        }
    }
}
