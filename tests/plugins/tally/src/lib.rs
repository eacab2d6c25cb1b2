//! Counts records, keeps the count in `state` too, and does as a record's value tells it.

use serde::{Deserialize, Serialize};
use std::hint::black_box;
use wasmill_sdk::{Aggregate, Event, Result, log, state::Map};

const COUNTS: Map<u64> = Map::new("counts");
const NOTES: Map<String> = Map::new("notes");

#[derive(Deserialize)]
struct Tally {
    /// Counts every record and obeys none.
    #[serde(default)]
    fixed: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    count: u64,
    shown: Option<Vec<String>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Shown<'a> {
    Count(u64),
    Texts(&'a [String]),
}

impl Aggregate for Tally {
    type Acc = Seen;

    fn fold(&self, seen: &mut Seen, event: Event) -> Result<()> {
        let key = event.key()?;
        let count = COUNTS.get(key)?.unwrap_or(0) + 1;
        COUNTS.put(key, &count)?;
        seen.count += 1;
        seen.shown = None;
        if count != seen.count {
            return Err(format!("state has {count}, the accumulator {}", seen.count).into());
        }
        let order: String = event.value()?;
        match order.split_once(' ').unwrap_or((&order, "")) {
            _ if self.fixed => {}
            ("panic", _) => panic!("told to panic"),
            ("fail", _) => return Err("told to fail".into()),
            ("loop", _) => loop {
                black_box(());
            },
            ("hog", _) => drop(black_box(vec![1u8; 1 << 30])),
            ("leak", _) => std::mem::forget(black_box(vec![1u8; 40 << 20])),
            ("recurse", _) => drop(recurse(0)),
            ("log", text) => log::warn(text),
            ("grow", bytes) => seen.shown = Some(vec!["x".repeat(bytes.parse()?)]),
            ("stuff", bytes) => NOTES.put(key, &"x".repeat(bytes.parse()?))?,
            ("put", note) => NOTES.put(format!("{key}/{note}"), &note.to_owned())?,
            ("delete", note) => NOTES.delete(format!("{key}/{note}")),
            ("list", _) => {
                let notes = NOTES.scan(format!("{key}/"));
                seen.shown = Some(notes.map(|note| Ok(note?.1)).collect::<Result<_>>()?);
            }
            _ => {}
        }
        Ok(())
    }

    fn result(&self, seen: &Seen) -> impl Serialize {
        (seen.shown.as_deref()).map_or(Shown::Count(seen.count), Shown::Texts)
    }
}

fn recurse(depth: u64) -> Vec<u64> {
    if black_box(true) {
        return [recurse(depth + 1), vec![depth]].concat();
    }
    Vec::new()
}

wasmill_sdk::export_aggregate!(Tally);
