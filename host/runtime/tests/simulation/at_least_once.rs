//! Without transactions, a crash may repeat a record but never lose one.

use crate::placement::read;
use crate::world::World;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use wasmill_engine::{Record, Records};
use wasmill_runtime::Result;
use wasmill_runtime::log::{Generation, Offsets, Receipt, Writer};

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

    fn send_offsets(&mut self, offsets: &Offsets, generation: &Generation) -> Result<()> {
        self.flush()?;
        self.writer.send_offsets(offsets, generation)
    }

    fn commit(&mut self) -> Result<Receipt> {
        self.flush()?;
        self.writer.commit()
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

#[test]
fn every_record_is_in_a_window_that_is_emitted() {
    const RECORDS: i64 = 60;
    // Records come in fours, and each four have a window to themselves.
    for window in ["type = 'tumbling', size = '100ms'", "type = 'session', gap = '10ms'"] {
        let pipeline = [format!(
            "name = 'sim'\nguarantee = 'at-least-once'\n[source.in]\n[step.s]\nop = 'aggregate'\n\
            input = 'in'\nbuiltin = 'count'\nemit = 'close'\nwindow = {{ {window} }}\n[sink.out]\ninput = 's'"
        )];
        for seed in 0..100 {
            let world = World::new(seed, 1, 1, &pipeline);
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
            for number in 0..=RECORDS {
                let (key, time) = (Some(&b"1"[..]), number / 4 * 100 + number % 4 * 5);
                world
                    .log
                    .feed("in", &Record { key, value: key, time, ..Record::default() })
                    .unwrap();
                run(3);
            }
            world.calls_per_misfortune.store(0, Relaxed);
            run(100);
            // A replay may merge a session that has been emitted, and take that one back.
            let (mut table, mut counts) = (BTreeMap::new(), [0; RECORDS as usize / 4]);
            read(&world, "out", 0, |record| {
                let result: Value = serde_json::from_slice(record.value.unwrap()).unwrap();
                let window = ["start", "end"].map(|edge| result[edge].as_u64().unwrap() as usize);
                table.insert(window, result["value"].as_u64().unwrap_or(0));
            });
            for ([start, _], count) in table {
                counts[start / 100] = count.max(counts[start / 100]);
            }
            assert!(counts.iter().all(|&count| count >= 4), "{window}, seed {seed}: {counts:?}");
        }
    }
}
