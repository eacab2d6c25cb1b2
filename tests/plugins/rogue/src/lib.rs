//! Counts in `state`, then misbehaves as a record's value says. It does without the SDK, so it
//! can make any reply, and never tells the host which row it failed on.

wit_bindgen::generate!({
    path: "../../../wit/0.1",
    inline: "package wasmill:rogue;
    world rogue {
        import wasmill:plugin/log@0.1.0;
        import wasmill:plugin/state@0.1.0;
        export wasmill:plugin/lifecycle@0.1.0;
        export wasmill:plugin/aggregate@0.1.0;
        export wasmill:plugin/process@0.1.0;
    }",
    generate_all,
});

use exports::wasmill::plugin::{aggregate, lifecycle, process};
use std::hint::black_box;
use wasmill::plugin::types::{Batch, Column, Emitted, Failure, Manifest, Setup};
use wasmill::plugin::{log, state, timers};

const JSON: u8 = 1;
const SAME: u8 = 4;
const KEEP: u8 = 6;

struct Rogue;

impl Column {
    fn of(kind: u8, rows: &[impl AsRef<[u8]>]) -> Column {
        let mut column =
            Column { data: Vec::new(), ends: Vec::new(), kinds: vec![kind; rows.len()] };
        for row in rows {
            column.data.extend(row.as_ref());
            column.ends.extend((column.data.len() as u32).to_le_bytes());
        }
        column
    }

    fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.ends.as_chunks().0.iter().scan(0, |start, end| {
            let end = u32::from_le_bytes(*end) as usize;
            Some(&self.data[std::mem::replace(start, end)..end])
        })
    }
}

fn orders(rows: &Batch) -> impl Iterator<Item = &str> {
    rows.values
        .rows()
        .map(|value| str::from_utf8(value).unwrap_or_default().trim_matches([' ', '"']))
}

/// Gives the count at each row.
fn apply_command(rows: &Batch) -> Column {
    let count = |(key, order): (&[u8], &str)| {
        let count = state::get("counts", key).map_or(0, |tallies| tallies.len()) + 1;
        state::put("counts", key, &vec![0; count]);
        match order {
            "boom" => panic!("boom"),
            "loop" => while black_box(true) {},
            "hog" => drop(black_box(vec![1u8; 1 << 30])),
            "recurse" => drop(black_box(recurse(0))),
            "hoard" => {
                (0..u32::MAX).for_each(|n| state::put("hoard", &n.to_le_bytes(), &[0; 100_000]))
            }
            "chatter" => (0..10_000).for_each(|_| log::write(log::Level::Info, "chatter")),
            _ => {}
        }
        count.to_string()
    };
    let mut counts =
        Column::of(JSON, &rows.keys.rows().zip(orders(rows)).map(count).collect::<Vec<_>>());
    for order in orders(rows) {
        match order {
            "offsets" => counts.ends.fill(0x7f),
            "kinds" => counts.kinds.fill(9),
            "more" => counts = Column::of(JSON, &vec!["0"; counts.kinds.len() + 1]),
            "fewer" => counts = Column::of(JSON, &[""; 0]),
            // SAFETY: it is not. Only the host follows this address, and must refuse to.
            "pointer" => {
                counts.data = unsafe { Vec::from_raw_parts(0xf000_0000_usize as *mut u8, 99, 99) }
            }
            _ => {}
        }
    }
    counts
}

fn recurse(depth: u64) -> Vec<u64> {
    if black_box(true) { [recurse(depth + 1), vec![depth]].concat() } else { Vec::new() }
}

impl lifecycle::Guest for Rogue {
    fn init(_: Setup) -> Result<Manifest, String> {
        Ok(Manifest {
            state_version: 1,
            abilities: vec![],
            migrates_from: vec![],
            migrates_to: vec![],
        })
    }
}

impl aggregate::Guest for Rogue {
    fn run(rows: Batch, _: aggregate::Slots, plan: Vec<u8>) -> Result<aggregate::Reply, Failure> {
        let kept = plan.chunks(12).filter(|triple| triple[0] == KEEP).count();
        Ok(aggregate::Reply {
            results: apply_command(&rows),
            kept: Column::of(JSON, &vec!["0"; kept]),
        })
    }
}

impl process::Guest for Rogue {
    fn run(rows: Batch, _: Vec<u8>, _: i64) -> Result<process::Progress, Failure> {
        let (mut values, taken) = (apply_command(&rows), rows.inputs.len() as u32);
        let mut origins: Vec<_> = (0..taken).collect();
        let same = |count| Column::of(SAME, &vec![""; count]);
        // A small reply, which the host would blow up to many copies of the record.
        if let Some(row) = orders(&rows).position(|order| order == "flood") {
            (values, origins) = (same(200_000), vec![row as u32; 200_000]);
        }
        let emitted = Emitted {
            keys: same(origins.len()),
            values,
            headers: same(origins.len()),
            times: rows.times[..8].repeat(origins.len()),
            branches: vec![0; origins.len()],
            origins: origins.into_iter().flat_map(u32::to_le_bytes).collect(),
        };
        Ok(process::Progress { emitted, taken })
    }

    fn fire(_: Batch, _: timers::Domain, _: i64, _: Vec<u8>, _: i64) -> Result<Emitted, Failure> {
        unreachable!("it sets no timers")
    }
}

export!(Rogue);
