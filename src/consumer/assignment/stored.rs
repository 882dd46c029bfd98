//! What the group has stored for one partition, and what an auto-commit would store next.

use crate::common::{Offset, StartMark};
use crate::fetch::FetchPosition;

#[derive(Default)]
pub(crate) struct Stored {
    /// What the coordinator has, unless that is nothing or is in doubt.
    offset: Option<Offset>,
    /// What it had when that was last sure.
    last_confirmed: Option<i64>,
    mark: Option<StartMark>,
    /// The application's last commit since the position last jumped. Auto-commit does not go behind it.
    explicit: Option<Offset>,
    /// A restart could not find this start again, so no record is given out until it is committed.
    lacks_start: bool,
    /// The position was sought since the last commit. The application may mean to undo a change made from outside.
    was_sought: bool,
    /// How often something has happened that may make the next commit differ from what is stored.
    changes: u64,
}

impl Stored {
    pub(crate) fn offset(&self) -> Option<&Offset> {
        self.offset.as_ref()
    }

    pub(super) fn last_confirmed(&self) -> Option<i64> {
        self.last_confirmed
    }

    pub(crate) fn mark(&self) -> Option<&StartMark> {
        self.mark.as_ref()
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes
    }

    pub(crate) fn lacks_start(&self) -> bool {
        self.lacks_start
    }

    /// What to commit when all before `done` is finished. An offset that has not moved keeps its metadata.
    pub(crate) fn next_commit(&self, done: FetchPosition) -> Offset {
        let explicit = self.explicit.as_ref().filter(|explicit| explicit.offset >= done.offset);
        let unmoved = self.offset.as_ref().filter(|stored| stored.offset == done.offset);
        match (explicit, unmoved) {
            (Some(explicit), _) => explicit.clone(),
            (None, Some(stored)) => Offset::from(done).metadata(&*stored.metadata),
            (None, None) => done.into(),
        }
    }

    pub(crate) fn on_explicit_commit(&mut self, offset: &Offset) {
        self.explicit = Some(offset.clone());
        self.changes += 1;
    }

    /// Whether committing `offset` would be sure to change nothing.
    pub(super) fn has(&self, offset: &Offset) -> bool {
        !self.was_sought && self.offset.as_ref() == Some(offset)
    }

    pub(super) fn on_seek(&mut self) {
        self.was_sought = true;
        self.forget_explicit();
    }

    /// For a seek, a reset or a truncation, when it is decided on. A commit that is made during its lookup still holds.
    pub(crate) fn forget_explicit(&mut self) {
        self.explicit = None;
        self.changes += 1;
    }

    /// The position has jumped, so an earlier start no longer matters.
    pub(crate) fn on_move(&mut self) {
        self.lacks_start = false;
    }

    pub(crate) fn require_start(&mut self) {
        self.lacks_start = true;
        // Whatever is stored, it is not this start.
        self.offset = None;
    }

    /// The coordinator has this, which may be the start that records were waiting for.
    pub(super) fn on_stored(
        &mut self,
        offset: &Offset,
        mark: Option<StartMark>,
        done: Option<FetchPosition>,
    ) {
        if done.is_some_and(|done| self.next_commit(done).offset == offset.offset) {
            self.lacks_start = false;
        }
        self.offset = Some(offset.clone());
        self.last_confirmed = Some(offset.offset);
        self.mark = mark;
        self.was_sought = false;
        self.changes += 1;
    }

    /// A commit has failed, though it may have been stored.
    pub(crate) fn on_failure(&mut self, offset: &Offset) {
        self.offset = None;
        self.changes += 1;
        // The metadata may be what the broker refused, and must not make every auto-commit fail too.
        if let Some(explicit) = self.explicit.as_mut().filter(|explicit| *explicit == offset) {
            explicit.metadata.clear();
        }
    }
}
