use std::fmt;
use std::sync::Arc;

/// A cheap handle on a topic, from [`Producer::topic`](super::Producer::topic), which spares each record a
/// lookup by name. Another producer can use it too, and then looks the name up.
#[derive(Clone)]
pub struct Topic {
    name: Arc<str>,
    slot: usize,
}

impl Topic {
    pub(super) fn new(name: &str, slot: usize) -> Self {
        Self { name: name.into(), slot }
    }

    /// Whether the application, or an unread event, has a clone.
    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.name) > 1
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub(super) fn slot(&self) -> usize {
        self.slot
    }

    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.name, &other.name)
    }
}

impl AsRef<str> for Topic {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

/// By name, so that the handles of two producers can be equal.
impl PartialEq for Topic {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Topic {}

impl std::hash::Hash for Topic {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name()).finish()
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
