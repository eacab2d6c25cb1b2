//! Producers with other partitioners arrive while hosts fail, freeze and start again.

use crate::placement::read;
use crate::world::World;
use std::sync::atomic::Ordering::Relaxed;
use wasmill_engine::Record;
use wasmill_formats::Partitioner::{Crc32, Fnv1a, Murmur2};

const PIPELINE: &str = "name = 'sim'\n[source.a]\n[source.b]\n\
    [step.first]\nop = 'aggregate'\ninput = 'a'\nbuiltin = 'count'\n\
    [step.s]\nop = 'aggregate'\ninput = ['a', 'b']\nbuiltin = 'count'\n\
    [sink.firsts]\ninput = 'first'\n[sink.out]\ninput = 's'";
const MACHINES: usize = 3;
const PARTITIONS: u32 = 3;
const KEYS: usize = 12;

#[test]
fn every_key_has_one_count_whichever_partitioners_come() {
    for seed in 0..60 {
        let world = World::new(seed, MACHINES, PARTITIONS, &[PIPELINE.into()]);
        let start_all = || {
            for machine in (0..MACHINES).filter(|&machine| world.is_off(machine)) {
                world.graveyard.lock().clear();
                world.start(machine, 0, 2);
            }
        };
        let any_partitioner = || [Murmur2, Crc32, Fnv1a][world.below(3)];
        let (mut partitioners, mut fed) = ([any_partitioner(); 2], [[0; KEYS]; 2]);
        world.calls_per_misfortune.store(400, Relaxed);
        for _ in 0..150 {
            let (topic, key) = (world.below(2), world.below(KEYS));
            if world.below(50) == 0 {
                partitioners[topic] = any_partitioner();
            }
            let text = key.to_string();
            let partition = Some(partitioners[topic].partition_of(text.as_bytes(), PARTITIONS));
            let (key_bytes, value) = (Some(text.as_bytes()), Some(&b"1"[..]));
            let record = Record { partition, key: key_bytes, value, ..Record::default() };
            world.log.feed(["a", "b"][topic], &record).unwrap();
            fed[topic][key] += 1;
            start_all();
            (0..40).for_each(|_| world.step_one_thread(None));
        }
        world.calls_per_misfortune.store(0, Relaxed);
        for _ in 0..400 {
            start_all();
            world.step_every_thread();
        }
        let both = std::array::from_fn(|key| fed[0][key] + fed[1][key]);
        for (topic, expected) in [("firsts", fed[0]), ("out", both)] {
            let mut counts = [0; KEYS];
            for partition in 0..PARTITIONS {
                read(&world, topic, partition, |record| {
                    let number = |bytes: Option<&[u8]>| -> usize {
                        serde_json::from_slice(bytes.unwrap()).unwrap()
                    };
                    let count = &mut counts[number(record.key)];
                    *count += 1;
                    assert_eq!(number(record.value), *count, "`{topic}`, seed {seed}");
                });
            }
            assert_eq!(counts, expected, "`{topic}`, seed {seed}");
        }
    }
}
