use std::time::Duration;

pub trait Clock: Send + Sync {
    /// Epoch milliseconds. It may jump.
    fn wall(&self) -> i64;

    /// Time since some fixed moment. It never goes back.
    fn elapsed(&self) -> Duration;

    /// What reads the CPU time of the thread that calls it.
    fn cpu_clock(&self) -> Option<fn() -> Duration> {
        None
    }
}
