//! What a rebalance does to the tasks that stay where they are.

use crate::placement::{read, settle};
use crate::world::World;
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::Record;

const PARTITIONS: u32 = 6;

struct Counting {
    world: Arc<World>,
    /// One key for each partition, so that no key strays.
    keys: Vec<String>,
    fed: usize,
}

impl Counting {
    fn on_two_of_three_hosts(seed: u64) -> Counting {
        let pipeline = "name = 'sim'\n[source.in]\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n\
            [sink.out]\ninput = 's'";
        let world = World::new(seed, 3, PARTITIONS, &[pipeline.into()]);
        let key_in = |partition| {
            let mut keys = (0..).map(|key: u32| key.to_string());
            keys.find(|key| wasmill_formats::partition_of(key.as_bytes(), PARTITIONS) == partition)
        };
        (0..2).for_each(|machine| world.start(machine, 0, 1));
        settle(&world);
        Counting { world, keys: (0..PARTITIONS).filter_map(key_in).collect(), fed: 0 }
    }

    /// Feeds each partition a record every 25 ms, and returns the longest time for which each gave nothing.
    fn run(&mut self, steps: usize) -> Vec<usize> {
        let (mut seen, mut gaps) = (self.counts(), vec![(0, 0); PARTITIONS as usize]);
        for _ in 0..steps {
            for (key, partition) in self.keys.iter().zip((0..).map(Some)) {
                let (key, value) = (Some(key.as_bytes()), Some(&b"1"[..]));
                self.world
                    .log
                    .feed("in", &Record { partition, key, value, ..Record::default() })
                    .unwrap();
            }
            self.fed += 1;
            (0..5).for_each(|_| self.world.step_every_thread_after(5));
            let before = std::mem::replace(&mut seen, self.counts());
            for ((gap, longest), (old, new)) in gaps.iter_mut().zip(before.iter().zip(&seen)) {
                *gap = if old == new { *gap + 25 } else { 0 };
                *longest = *gap.max(longest);
            }
        }
        gaps.into_iter().map(|(_, longest)| longest).collect()
    }

    /// By partition. It checks that every count comes once.
    fn counts(&self) -> Vec<usize> {
        let count = |partition| {
            let mut last = 0;
            read(&self.world, "out", partition, |record| {
                last += 1;
                assert_eq!(record.value.unwrap(), last.to_string().as_bytes());
            });
            last
        };
        (0..PARTITIONS).map(count).collect()
    }

    fn owners(&self) -> BTreeMap<u32, String> {
        let tasks = self.world.processes().into_iter().flat_map(|process| process.job().tasks());
        tasks.map(|task| (task.partition, task.host)).collect()
    }
}

#[test]
fn tasks_that_stay_go_on_while_hosts_join_and_leave() {
    let mut job = Counting::on_two_of_three_hosts(0);
    let changes: [fn(&Arc<World>); 2] =
        [|world| world.start(2, 0, 1), |world| world.process(1).unwrap().job().hand_over()];
    for change in changes {
        let before = job.owners();
        change(&job.world);
        let (gaps, after) = (job.run(120), job.owners());
        let (stayed, moved): (Vec<_>, Vec<_>) =
            (0..PARTITIONS).partition(|it| before[it] == after[it]);
        assert!(stayed.len() == 4 && moved.len() == 2, "{before:?} {after:?}");
        assert!(stayed.iter().all(|&it| gaps[it as usize] < 200), "{gaps:?}");
    }
    (0..30).for_each(|_| job.world.step_every_thread());
    assert_eq!(job.counts(), [job.fed; PARTITIONS as usize]);
}

#[test]
fn tasks_go_on_while_the_group_waits_for_a_dead_host() {
    let mut job = Counting::on_two_of_three_hosts(0);
    let owners = job.owners();
    job.world.kill(1);
    job.world.start(2, 0, 1);
    let gaps = job.run(100);
    assert!(job.world.processes().iter().all(|process| !process.job().is_ready()));
    assert!(
        owners.iter().all(|(&it, host)| (gaps[it as usize] < 200) == (host == "host0")),
        "{gaps:?}"
    );
    job.world.log.expel("host1");
    (0..100).for_each(|_| job.world.step_every_thread());
    assert_eq!(job.counts(), [job.fed; PARTITIONS as usize]);
}

#[test]
fn a_task_that_has_been_away_in_a_generation_that_its_host_missed_is_restored() {
    let mut has_been_away = false;
    // The coordinator stalls at each step of the rebalances in turn.
    for steps_in_rebalances in 1..12 {
        let mut job = Counting::on_two_of_three_hosts(0);
        job.run(4);
        let (before, slow) = (job.owners(), job.world.process(1).unwrap());
        job.world.start(2, 0, 1);
        let steps = (0..600).map(|_| job.world.step_every_thread_after(5));
        steps.filter(|()| slow.job().generation().is_none()).take(steps_in_rebalances).count();
        slow.stall(slow.coordinator, 1000);
        job.run(20);
        let taken = job.world.process(2).unwrap().job().tasks();
        has_been_away |= taken.iter().any(|task| before[&task.partition] == "host1")
            && slow.job().generation().is_none();
        job.world.kill(2);
        job.world.log.expel("host2");
        job.run(40);
        (0..100).for_each(|_| job.world.step_every_thread());
        assert_eq!(job.counts(), [job.fed; PARTITIONS as usize]);
    }
    assert!(has_been_away);
}
