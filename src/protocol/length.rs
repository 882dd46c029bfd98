/// The size of a length in a version that is not flexible. It sets the limit in every version.
#[derive(Clone, Copy)]
pub(super) enum LengthWidth {
    Short,
    Long,
}

impl LengthWidth {
    pub(super) const fn limit(self) -> usize {
        match self {
            Self::Short => i16::MAX as usize,
            Self::Long => i32::MAX as usize,
        }
    }
}
