//! How many records a task takes at once. Slow logic gets smaller batches, so that it neither nears its
//! time limit nor delays commits, and so does logic that moves many bytes for each record.

use std::time::Duration;
use wasmill_engine::{BATCH_ROWS_MAX, Weight};

const FIRST_ROWS: usize = 4;
const TIME_TARGET: Duration = Duration::from_millis(20);
/// Of accumulators, and of output.
const BYTES_TARGET: usize = 4 << 20;
/// Of input.
pub(super) const BATCH_BYTES_MAX: usize = 1 << 20;

/// A call reads and writes an accumulator once, however few rows it has. So beside a large one,
/// a batch may have a row for so many of its bytes, and take this much longer for each of them.
const ACCUMULATOR_BYTES_PER_ROW: usize = 32;
const TIME_PER_ACCUMULATOR_BYTE: Duration = Duration::from_nanos(500);

/// A batch may have this many of them, since fewer rows of the same keys would move no fewer bytes.
const LARGE_ACCUMULATORS_MAX: usize = 16;

pub(super) struct BatchSize {
    pub rows: usize,
    /// Well within the lowest of the steps' time limits.
    time_max: Duration,
}

impl BatchSize {
    pub fn new(time_limit: Duration) -> BatchSize {
        BatchSize { rows: FIRST_ROWS, time_max: (time_limit / 4).max(TIME_TARGET) }
    }

    /// Follows a batch of this many rows. It rounds up, or a cost that no row adds to would keep it at one row.
    pub fn adapt(&mut self, rows: usize, time: Duration, weight: Weight) {
        let target = TIME_TARGET + TIME_PER_ACCUMULATOR_BYTE * weight.largest as u32;
        let by_time =
            (target.min(self.time_max).as_nanos() * rows as u128).div_ceil(time.as_nanos().max(1));
        // On a busy machine one row alone can miss the target, and a smaller batch would be no quicker.
        let is_fixed_cost = weight.largest > BATCH_BYTES_MAX && time * 2 <= self.time_max;
        let by_time =
            by_time.max(if is_fixed_cost { BATCH_ROWS_MAX.min(rows * 2) as u128 } else { 0 });
        let bytes_target = BYTES_TARGET.max(weight.largest * LARGE_ACCUMULATORS_MAX);
        let by_bytes = (bytes_target * rows).div_ceil(weight.bytes.max(1));
        let most = BATCH_ROWS_MAX.max(weight.largest / ACCUMULATOR_BYTES_PER_ROW);
        self.rows = (by_time as usize).min(by_bytes).clamp(1, most.min(self.rows * 2));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where it ends up from one row, with the default time limit.
    fn settled(cost: impl Fn(usize) -> (usize, Weight)) -> usize {
        let mut size = BatchSize { rows: 1, ..BatchSize::new(Duration::from_secs(1)) };
        for _ in 0..50 {
            let (millis, weight) = cost(size.rows);
            size.adapt(size.rows, Duration::from_millis(millis as u64), weight);
        }
        size.rows
    }

    #[test]
    fn a_batch_grows_where_its_rows_add_no_cost_and_stays_small_where_they_do() {
        let large = Weight { bytes: 5 << 20, largest: 5 << 20 };
        let windows = Weight { bytes: 3 << 20, largest: 100 << 10 };
        assert!(settled(|_| (200, large)) >= BATCH_ROWS_MAX);
        assert!(settled(|_| (5, windows)) >= BATCH_ROWS_MAX);
        assert_eq!(settled(|rows| (200 * rows, large)), 2);
        assert_eq!(settled(|rows| (600 * rows, large)), 1);
        assert_eq!(settled(|rows| (5, Weight { bytes: windows.bytes * rows, ..windows })), 2);
    }
}
