//! Uses each part of the SDK as a record tells it. `tests/guests` has it in the other languages.

use serde::Deserialize;
use wasmill_sdk::state::{Cell, KeyedCell, KeyedMap, Map};
use wasmill_sdk::{
    Domain, Event, Migrations, Output, Pointer, Process, Result, Table, Timer, Timers, Verbatim,
    json, log,
};

const BLOCKED: Map<[i64; 1]> = Map::new("blocked-until");
const CALLS: Cell<u64> = Cell::new("calls");
const VISITS: KeyedCell<u64> = KeyedCell::new("visits");
const PAGES: KeyedMap<i64> = KeyedMap::new("pages");
const RULES: Table<Verbatim> = Table::new("rules");

#[derive(Deserialize)]
struct Probe {
    greeting: String,
}

impl Process for Probe {
    const STATE_VERSION: u32 = 2;

    fn declared_fields(&self) -> Vec<Pointer> {
        ["/0", "/1", "/2/a", "/3", "/5"].iter().flat_map(|it| it.parse()).collect()
    }

    fn migrations(&self) -> Migrations {
        Migrations::new().up_in(1, &BLOCKED, |at: i64| Ok([at])).down_in(1, &BLOCKED, |[at]| Ok(at))
    }

    fn process(&self, event: Event, timers: &mut Timers, out: &mut Output) -> Result<()> {
        if let Some(key) = event.key_bytes().filter(|key| key.starts_with(b"user")) {
            VISITS.set(key, &(VISITS.get(key)?.unwrap_or(0) + 1))?;
            PAGES.put(key, event.value::<String>()?, &event.timestamp())?;
            PAGES.delete(key, "exit");
            let pages = PAGES.scan(key).map(|entry| Ok(String::from_utf8(entry?.0)?));
            out.emit(&(VISITS.get(key)?, pages.collect::<Result<Vec<_>>>()?))?;
            return Ok(());
        }
        CALLS.set(&(CALLS.get()?.unwrap_or(0) + 1))?;
        match event.key()? {
            "echo" => drop(
                out.emit(&event.verbatim()?)?
                    .header("from", event.input())
                    .header("seed", event.seed().to_string()),
            ),
            "shapes" => {
                out.emit_text(&self.greeting).key("né").timestamp(event.timestamp() + 5);
                out.emit_bytes(event.header("trace").unwrap_or_default()).branch("side")?;
                out.emit_tombstone();
                out.keep();
            }
            "parts" => {
                let whole: i64 = event.field(&"/0".parse()?)?;
                let plain: &str = event.field(&"/1".parse()?)?;
                let escaped: String = event.field(&"/2/a".parse()?)?;
                assert!(event.field::<i128>(&"/5".parse()?).is_err(), "a fraction is cut off");
                let large: u64 = event.field(&"/3".parse()?)?;
                let undeclared: Option<[f64; 1]> = event.field(&"/4".parse()?)?;
                out.emit(&(whole, plain, escaped, large, undeclared))?;
            }
            "list" => {
                let all =
                    BLOCKED.scan("k").map(|entry| Ok(entry?.1)).collect::<Result<Vec<_>>>()?;
                out.emit(&json!([all.len(), all.last(), CALLS.get()?]))?;
            }
            "rules" => {
                let rows = RULES.scan(event.value::<&str>()?).collect::<Result<Vec<_>>>()?;
                out.emit(&(rows.len(), rows.last().map(|row| &row.key), RULES.get("r299")?))?;
            }
            "wake" => timers.set(Domain::Event, timers.now(Domain::Event) + 10, "woken"),
            "log" => log::warn(&self.greeting),
            "fail" => panic!("told to fail"),
            "hog" => drop(std::hint::black_box(vec![1u8; 1 << 28])),
            _ => loop {
                std::hint::black_box(());
            },
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, _: &mut Timers, out: &mut Output) -> Result<()> {
        out.emit(&timer.at)?;
        Ok(())
    }
}

wasmill_sdk::export_process!(Probe);
