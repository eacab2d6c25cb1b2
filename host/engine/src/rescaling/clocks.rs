//! One node's clocks from those that it had in several partitions.

use crate::task::Clocks;
use crate::time::former::{FormerClocks, Layout};
use crate::time::stream_time::Timeline;
use crate::{SorterProgress, Watermark};
use wasmill_pipeline::Home;

/// What says how far time has got is the lowest, and what says how far entries reach is the highest.
/// `all` has one for each old partition. With no `home`, nothing says which of those a key was in.
pub(super) fn merge(all: &[Clocks], home: Option<Home>) -> Clocks {
    let times = || all.iter().map(|clocks| clocks.time);
    let mut time = times().reduce(merge_pair).unwrap_or_default();
    let mut layouts = Vec::new();
    for layout in all.iter().flat_map(|clocks| clocks.former.layouts()) {
        if !layouts.contains(layout) {
            layouts.push(layout.clone());
        }
    }
    let own = times().map(|time| time.now);
    layouts.push(match home.filter(|home| !home.fits.is_empty()) {
        Some(home) => Layout { home, times: own.collect() },
        None => Layout { home: Home::ANY, times: own.max().into_iter().collect() },
    });
    time.out = Watermark { time: time.out.time, ..Watermark::default() };
    Clocks { former: FormerClocks::new(layouts, time.now), time, ..Clocks::default() }
}

fn merge_pair(a: Timeline, b: Timeline) -> Timeline {
    let floors = a.floor.into_iter().chain(b.floor);
    Timeline {
        out: if a.out.time <= b.out.time { a.out } else { b.out },
        now: a.now.min(b.now),
        floor: floors.min_by_key(|floor| floor.time),
        all_closed_at: a.all_closed_at.max(b.all_closed_at),
        stored_until: a.stored_until.max(b.stored_until),
        fired_at: a.fired_at.max(b.fired_at),
        stamped: a.stamped.min(b.stamped),
        seen: a.seen.min(b.seen),
        newest: [0, 1].map(|side| a.newest[side].min(b.newest[side])),
        serial: a.serial.max(b.serial),
        sorter: SorterProgress {
            held: a.sorter.held.max(b.sorter.held),
            released: 0,
            until: a.sorter.until.max(b.sorter.until),
        },
        has_looked_up: a.has_looked_up || b.has_looked_up,
        deleted_at: a.deleted_at.max(b.deleted_at),
        gaps_until: a.gaps_until.max(b.gaps_until),
        gaps_of_all: merge_gaps(a.gaps_of_all, b.gaps_of_all),
        dumped_until: a.dumped_until.max(b.dumped_until),
        unused_since: None,
    }
}

type Gaps = Option<[[i64; 2]; 8]>;

/// The oldest become one, as they do when a lookup has too many.
fn merge_gaps(a: Gaps, b: Gaps) -> Gaps {
    let mut merged = a.or(b)?;
    let mut spans: Vec<_> = a.into_iter().chain(b).flatten().collect();
    spans.sort_unstable_by_key(|&[start, end]| (end, start));
    spans.dedup();
    for slot in merged.iter_mut().rev() {
        *slot = spans.pop().unwrap_or_default();
    }
    for [start, _] in spans.into_iter().filter(|&[_, end]| end > 0) {
        merged[0][0] = merged[0][0].min(start);
    }
    Some(merged)
}
