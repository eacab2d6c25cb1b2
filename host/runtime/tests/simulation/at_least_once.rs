//! Without transactions, a crash may repeat a record but never lose one.

use crate::placement::read;
use crate::world::World;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use wasmill_engine::{Record, Records};
use wasmill_runtime::Result;
use wasmill_runtime::log::{Fence, Generation, Notes, Positions, Receipt, Writer};

/// When it ends, the log keeps all that was flushed, and some start of each partition's other records.
pub struct Untransacted {
    pub writer: Box<dyn Writer>,
    pub in_flight: Records,
    pub random: fastrand::Rng,
}

impl Writer for Untransacted {
    fn send(&mut self, records: &Records) -> Result<()> {
        records.iter().for_each(|record| self.in_flight.push(record));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.send(&std::mem::take(&mut self.in_flight))
    }

    fn send_offsets(
        &mut self,
        offsets: &Positions,
        notes: &Notes,
        generation: &Generation,
    ) -> Result<Fence> {
        self.flush()?;
        self.writer.send_offsets(offsets, notes, generation)
    }

    fn commit(&mut self) -> Result<Receipt> {
        self.flush()?;
        self.writer.commit()
    }

    fn follow(&mut self, topology: &std::sync::Arc<wasmill_engine::Topology>) -> Result<()> {
        self.writer.follow(topology)
    }
}

impl Drop for Untransacted {
    fn drop(&mut self) {
        let (sent, mut room) = (std::mem::take(&mut self.in_flight), BTreeMap::new());
        for record in sent.iter() {
            let room = room.entry((record.topic, record.partition));
            let room = room.or_insert_with(|| self.random.usize(..=sent.len()));
            if let Some(rest) = room.checked_sub(1) {
                *room = rest;
                self.in_flight.push(record);
            }
        }
        let _ = self.commit();
    }
}

const SEEDS: u64 = 100;

/// Feeds `records`, each a key and a time, to a job that keeps crashing. Returns the output's keys and values.
fn run_with_crashes(
    seed: u64,
    source: &str,
    steps: &str,
    records: impl Iterator<Item = (i64, i64)>,
) -> Vec<(i64, Value)> {
    let pipeline = format!(
        "name = 'sim'\nguarantee = 'at-least-once'\n[source.in]\n{source}\n{steps}\n[sink.out]\ninput = 's'"
    );
    let world = World::new(seed, 1, 1, &[pipeline]);
    let run = |steps| {
        for _ in 0..steps {
            if world.is_off(0) {
                world.graveyard.lock().clear();
                world.start(0, 0, 1);
            }
            world.step_every_thread();
        }
    };
    world.calls_per_misfortune.store(150, Relaxed);
    for (key, time) in records {
        let key = key.to_string();
        let key = Some(key.as_bytes());
        world.log.feed("in", &Record { key, value: key, time, ..Record::default() }).unwrap();
        run(3);
    }
    world.calls_per_misfortune.store(0, Relaxed);
    run(1000);
    let mut output = Vec::new();
    read(&world, "out", 0, |record| {
        let key = serde_json::from_slice(record.key.unwrap()).unwrap();
        output.push((key, serde_json::from_slice(record.value.unwrap()).unwrap()));
    });
    output
}

#[test]
fn every_record_is_in_a_window_that_is_emitted() {
    const RECORDS: i64 = 60;
    let tumbling = "type = 'tumbling', size = '100ms'";
    for window in
        [tumbling, &format!("{tumbling}, retain = '0s'"), "type = 'session', gap = '10ms'"]
    {
        let step = format!(
            "[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nemit = 'close'\nwindow = {{ {window}, grace = '0s' }}"
        );
        for seed in crate::some_of(SEEDS) {
            // Records come in fours, and each four have a window to themselves.
            let records = (0..=RECORDS).map(|number| (1, number / 4 * 100 + number % 4 * 5));
            // A replay may merge a session that has been emitted, and take that one back.
            let (mut table, mut counts) = (BTreeMap::new(), [0; RECORDS as usize / 4]);
            for (_, result) in run_with_crashes(seed, "", &step, records) {
                let window = ["start", "end"].map(|edge| result[edge].as_u64().unwrap() as usize);
                table.insert(window, result["value"].as_u64().unwrap_or(0));
            }
            for ([start, _], count) in table {
                counts[start / 100] = count.max(counts[start / 100]);
            }
            assert!(counts.iter().all(|&count| count >= 4), "{window}, seed {seed}: {counts:?}");
        }
    }
}

#[test]
fn no_record_is_taken_for_a_repeat_before_what_came_of_it_is_kept() {
    const KEYS: i64 = 30;
    let once = |name| format!("[step.{name}]\nop = 'process'\ninput = 'in'\nplugin = 'once'\n");
    let count = "[step.s]\nop = 'aggregate'\nbuiltin = 'count'\n";
    let closed = "input = 'once'\nemit = 'close'\nwindow = { type = 'tumbling', size = '100ms', grace = '0s' }";
    for (source, steps) in [
        ("", once("s")),
        ("", format!("{}{count}{closed}", once("once"))),
        ("kind = 'table'", format!("{count}input = 'in'")),
    ] {
        for seed in crate::some_of(SEEDS) {
            let records = (1..=KEYS).map(|key| (key, key)).chain([(KEYS + 1, 1000)]);
            let last = BTreeMap::from_iter(run_with_crashes(seed, source, &steps, records));
            let is_lost = |key: &i64| {
                let result = last.get(key).map(|result| result.get("value").unwrap_or(result));
                result.and_then(Value::as_i64) < Some(1)
            };
            assert_eq!((1..=KEYS).find(is_lost), None, "{steps}\nseed {seed}");
        }
    }
}
