//! What a savepoint is seeded for.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    FirstStart,
    Rewind,
    /// For the inputs' new partitions, and those that the file gives its steps.
    Rescale,
    /// The steps keep their partitions, since some of their state cannot move.
    GrowthAlone,
}

impl Purpose {
    pub fn is_same_job(self) -> bool {
        self != Purpose::FirstStart
    }

    /// Whether a replay of dead letters that is under way keeps state from moving. Another job has other letters.
    pub fn awaits_replays(self) -> bool {
        matches!(self, Purpose::Rewind | Purpose::Rescale)
    }
}
