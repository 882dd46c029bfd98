/// An ordered set of slab slots, each with a value. Every operation takes constant time.
pub(super) struct SlotList<T> {
    links: Vec<Option<Link<T>>>,
    front: u32,
    back: u32,
    len: usize,
}

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Link<T> {
    previous: u32,
    next: u32,
    value: T,
}

impl<T: Copy> SlotList<T> {
    pub(super) fn new() -> Self {
        Self { links: Vec::new(), front: NONE, back: NONE, len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn contains(&self, slot: usize) -> bool {
        matches!(self.links.get(slot), Some(Some(_)))
    }

    pub(super) fn front(&self) -> Option<(usize, T)> {
        let link = self.links.get(self.front as usize)?.as_ref()?;
        Some((self.front as usize, link.value))
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = usize> {
        let next = |&slot: &usize| {
            self.links[slot].map(|link| link.next).filter(|&next| next != NONE).map(|next| next as usize)
        };
        std::iter::successors(self.front().map(|(slot, _)| slot), next)
    }

    pub(super) fn pop_front(&mut self) -> Option<usize> {
        let (slot, _) = self.front()?;
        self.remove(slot);
        Some(slot)
    }

    /// Adds `slot` at the back. If it is in the list already, it keeps its place and its value.
    pub(super) fn insert(&mut self, slot: usize, value: T) {
        if slot >= self.links.len() {
            self.links.resize(slot + 1, None);
        }
        if self.links[slot].is_some() {
            return;
        }
        self.links[slot] = Some(Link { previous: self.back, next: NONE, value });
        *self.next_of(self.back) = slot as u32;
        self.back = slot as u32;
        self.len += 1;
    }

    /// Puts `slot` at the back with a new value, wherever it was.
    pub(super) fn move_to_back(&mut self, slot: usize, value: T) {
        if let Some(Some(link @ Link { next: NONE, .. })) = self.links.get_mut(slot) {
            link.value = value;
        } else {
            self.remove(slot);
            self.insert(slot, value);
        }
    }

    pub(super) fn remove(&mut self, slot: usize) {
        if let Some(Link { previous, next, .. }) = self.links.get_mut(slot).and_then(Option::take) {
            *self.next_of(previous) = next;
            *self.previous_of(next) = previous;
            self.len -= 1;
        }
    }

    fn next_of(&mut self, slot: u32) -> &mut u32 {
        self.links
            .get_mut(slot as usize)
            .and_then(Option::as_mut)
            .map_or(&mut self.front, |link| &mut link.next)
    }

    fn previous_of(&mut self, slot: u32) -> &mut u32 {
        self.links
            .get_mut(slot as usize)
            .and_then(Option::as_mut)
            .map_or(&mut self.back, |link| &mut link.previous)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_like_a_vector_without_repeats() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut list, mut model) = (SlotList::new(), Vec::new());
        for step in 0..5000 {
            let slot = rng.usize(..8);
            if rng.bool() {
                list.insert(slot, step);
                model.extend((!model.iter().any(|&(other, _)| other == slot)).then_some((slot, step)));
            } else {
                list.remove(slot);
                model.retain(|&(other, _)| other != slot);
            }
            assert_eq!((list.front(), list.len()), (model.first().copied(), model.len()));
        }
    }
}
