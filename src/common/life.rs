use std::time::Instant;

/// How far a client is on its way to being closed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Life {
    #[default]
    Open,
    Closing {
        deadline: Instant,
    },
    Closed,
}

impl Life {
    /// A second call can bring the deadline forward, and cannot put it off.
    pub(crate) fn close(&mut self, deadline: Instant) {
        match self {
            Self::Open => *self = Self::Closing { deadline },
            Self::Closing { deadline: earlier } => *earlier = deadline.min(*earlier),
            Self::Closed => {}
        }
    }
}
