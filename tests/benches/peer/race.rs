//! Runs one workload on several sides in turn, and checks that they agree.

use crate::floor;
use crate::input::Input;
use crate::side::{Engine, Side, Turn};
use crate::tail::Tail;
use crate::workloads::Workload;
use std::time::Duration;

pub const RUNS: usize = 3;
pub const PACED_PER_SECOND: u64 = 2000;
const PACED_SECONDS: u64 = 3;
const WARM_UPS_MAX: u64 = 10;
/// A turn must span less event time than a window's grace. The peer's tasks run apart within it,
/// and after a repartition it would drop the records of the slower ones as late.
const PRELOAD_TURNS: u64 = 5;
/// With a long interval: how many rounds a turn has as it warms up, and as it is measured.
const SLOW_ROUNDS: [u64; 2] = [5, 3];

/// One figure from each run.
#[derive(Default, Clone)]
pub struct Runs(Vec<f64>);

impl Runs {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted.get(sorted.len() / 2).copied().unwrap_or(f64::NAN)
    }

    /// Of rates at equal work, the rate of all of it. A median could leave out a compaction.
    pub fn overall(&self) -> f64 {
        self.0.len() as f64 / self.0.iter().map(|rate| rate.recip()).sum::<f64>()
    }

    /// How far the furthest run is from the median, as a share of that.
    pub fn spread(&self) -> f64 {
        self.0.iter().map(|run| (run / self.median() - 1.0).abs()).fold(0.0, f64::max)
    }
}

#[derive(Default, Clone)]
pub struct Figures {
    pub per_cpu_second: Runs,
    pub per_second: Runs,
    pub p50_millis: Runs,
    pub p99_millis: Runs,
    pub memory_mib: f64,
    pub changelog_bytes: f64,
}

pub struct Race<'a> {
    workload: &'a Workload,
    /// Whether a turn has to wait long for its commit. It then has fewer turns, and larger ones.
    is_slow: bool,
    sides: Vec<Side>,
    input: Input<'a>,
    pub figures: Vec<Figures>,
    pub floor_per_cpu_second: Runs,
}

impl<'a> Race<'a> {
    pub fn start(workload: &'a Workload, engines: &[Engine], interval: Duration) -> Race<'a> {
        let input = Input::create(workload);
        Race {
            workload,
            is_slow: interval > Duration::from_secs(1),
            sides: engines
                .iter()
                .map(|engine| Side::start(engine, workload, &input, interval))
                .collect(),
            input,
            figures: vec![Figures::default(); engines.len()],
            floor_per_cpu_second: Runs::default(),
        }
    }

    fn take_turns(&mut self) -> Vec<Turn> {
        self.sides.iter_mut().map(|side| side.take_turn(&self.input)).collect()
    }

    /// Returns the records and bytes that the first side has added.
    fn compare(&mut self) -> (usize, usize) {
        let added: Vec<_> = self.sides.iter_mut().map(Side::read_output).collect();
        let counts: Vec<_> = self.sides.iter().map(|side| side.results.count()).collect();
        let agrees = |side: &Side| match side.is_flink {
            true => side.results.are_closed_part_of(&self.sides[0].results),
            false => side.results == self.sides[0].results,
        };
        assert!(
            counts[0] > 0 && self.sides.iter().all(agrees),
            "the results of `{}` differ; the sides have {counts:?}",
            self.workload.name
        );
        added[0]
    }

    /// Until a JVM's compilers take under a tenth of its time.
    pub fn warm_up(&mut self) {
        let (turns, rounds) = if self.is_slow { (2, SLOW_ROUNDS[0]) } else { (PRELOAD_TURNS, 1) };
        while self.input.sent < self.workload.preload {
            self.input.add(self.workload.preload.div_ceil(turns));
            self.take_turns();
        }
        let is_warm = (0..WARM_UPS_MAX / rounds).any(|_| {
            self.input.add(self.workload.round * rounds);
            self.take_turns().iter().all(|it| it.compiler_seconds < it.cpu_seconds / 10.0)
        });
        if !is_warm {
            eprintln!("warning: the JVM is still compiling `{}`", self.workload.name);
        }
        self.compare();
    }

    pub fn measure_cost(&mut self, with_floor: bool) {
        let round = self.workload.round * if self.is_slow { SLOW_ROUNDS[1] } else { 1 };
        for run in 1..=RUNS {
            let start = Tail::from_end(&self.input.topics);
            let last_sides = self.sides.iter().filter(|_| run == RUNS);
            let changelogs: Vec<_> = last_sides.map(Side::changelogs).collect();
            self.input.add(round);
            for (turn, figures) in self.take_turns().iter().zip(&mut self.figures) {
                figures.per_cpu_second.0.push(round as f64 / turn.cpu_seconds);
                figures.per_second.0.push(round as f64 / turn.seconds);
            }
            let output = self.compare();
            for (mut changelogs, figures) in changelogs.into_iter().zip(&mut self.figures) {
                figures.changelog_bytes = changelogs.read(|_| {}).1 as f64 / round as f64;
            }
            if with_floor {
                let seconds = floor::measure(start, round, output);
                self.floor_per_cpu_second.0.push(round as f64 / seconds);
            }
        }
        for (side, figures) in self.sides.iter().zip(&mut self.figures) {
            figures.memory_mib = side.peak_memory_mib();
        }
    }

    pub fn measure_latency(&mut self) {
        for index in (0..self.sides.len()).cycle().take(RUNS * self.sides.len()) {
            let (side, input) = (&mut self.sides[index], &mut self.input);
            side.take_turn(input);
            side.read_output();
            let sorted = side.latencies(|| input.add_paced(PACED_PER_SECOND, PACED_SECONDS));
            side.take_turn(input);
            side.read_output();
            let percentile = |percent| sorted[sorted.len() * percent / 100];
            self.figures[index].p50_millis.0.push(percentile(50));
            self.figures[index].p99_millis.0.push(percentile(99));
        }
        self.take_turns();
        self.compare();
    }

    pub fn finish(self) -> (Vec<Figures>, Runs) {
        assert!(self.sides.iter().all(|side| side.results.count() > 0), "no window has closed");
        self.sides.into_iter().for_each(Side::remove);
        (self.figures, self.floor_per_cpu_second)
    }
}
