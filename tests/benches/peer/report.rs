//! The figures as a table, a chart and named numbers.

use crate::race::{Figures, Runs};
use crate::workloads::{State, Workload};
use serde_json::{Map, Value};
use std::fmt::Write;

pub struct Outcome<'a> {
    pub workload: &'a Workload,
    pub ours: Figures,
    pub theirs: Figures,
    pub floor: Runs,
}

pub const HEADING: &str = "\
| Wasmill, then Kafka Streams | Ratio | Thousands a CPU-second | Floor | Thousands a second | Peak MiB | Changelog bytes | p50 ms | p99 ms |
|---|---:|---:|---:|---:|---:|---:|---:|---:|";

impl Outcome<'_> {
    fn cpu_ratio(&self) -> f64 {
        self.ours.per_cpu_second.overall() / self.theirs.per_cpu_second.overall()
    }

    fn memory_ratio(&self) -> f64 {
        self.theirs.memory_mib / self.ours.memory_mib
    }

    pub fn row(&self) -> String {
        let thousands =
            |runs: &Runs| format!("{:.0} ±{:.0}%", runs.median() / 1000.0, runs.spread() * 100.0);
        let millis =
            |runs: &Runs| format!("{:.0} ±{:.0}", runs.median(), runs.spread() * runs.median());
        let both =
            |show: &dyn Fn(&Figures) -> String| show(&self.ours) + "<br>" + &show(&self.theirs);
        let cells = [
            self.workload.label.to_owned(),
            format!("**{:.1}**", self.cpu_ratio()),
            both(&|side| thousands(&side.per_cpu_second)),
            thousands(&self.floor),
            both(&|side| thousands(&side.per_second)),
            both(&|side| format!("{:.0}", side.memory_mib)),
            both(&|side| format!("{:.0}", side.changelog_bytes)),
            both(&|side| millis(&side.p50_millis)),
            both(&|side| millis(&side.p99_millis)),
        ];
        format!("| {} |", cells.join(" | "))
    }

    pub fn save(&self, saved: &mut Map<String, Value>) {
        let mut save = |what: &str, figure: f64| {
            saved.insert(format!("{}_{what}", self.workload.name), figure.into());
        };
        save("cpu_ratio", self.cpu_ratio());
        save("memory_ratio", self.memory_ratio());
        save("floor_records_per_cpu_second", self.floor.median());
        for (side, figures) in [("wasmill", &self.ours), ("peer", &self.theirs)] {
            save(&format!("{side}_records_per_cpu_second"), figures.per_cpu_second.median());
            save(&format!("{side}_records_per_second"), figures.per_second.median());
            save(&format!("{side}_memory_mib"), figures.memory_mib);
            save(&format!("{side}_changelog_bytes_per_record"), figures.changelog_bytes);
            save(&format!("{side}_p50_ms"), figures.p50_millis.median());
            save(&format!("{side}_p99_ms"), figures.p99_millis.median());
        }
    }
}

fn geometric_mean(figures: impl Iterator<Item = f64>) -> f64 {
    let logarithms: Vec<_> = figures.map(f64::ln).collect();
    (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
}

/// Over the stateful workloads.
pub fn cpu_ratio(outcomes: &[Outcome]) -> f64 {
    let stateful = outcomes.iter().filter(|it| it.workload.state != State::None);
    geometric_mean(stateful.map(Outcome::cpu_ratio))
}

/// The lowest among the workloads with little state or none.
pub fn memory_ratio(outcomes: &[Outcome]) -> f64 {
    let small = outcomes.iter().filter(|it| it.workload.state != State::Large);
    small.map(Outcome::memory_ratio).fold(f64::NAN, f64::min)
}

pub fn chart(outcomes: &[Outcome]) -> String {
    const LEFT: f64 = 180.0;
    let widest = outcomes.iter().map(Outcome::cpu_ratio).fold(1.0, f64::max);
    let (scale, height) = (420.0 / widest, 44 + outcomes.len() * 24);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="20" font-weight="bold">Records per CPU-second, where Kafka Streams is the line</text>
"##
    );
    for (outcome, top) in outcomes.iter().zip((34..).step_by(24)) {
        let (label, ratio, baseline) = (outcome.workload.label, outcome.cpu_ratio(), top + 13);
        let (width, end) = (ratio * scale, LEFT + ratio.max(1.0) * scale + 6.0);
        writeln!(
            svg,
            r##"<text x="170" y="{baseline}" text-anchor="end">{label}</text><rect x="{LEFT}" y="{top}" width="{width:.0}" height="17" fill="#3b7dd8"/><text x="{end:.0}" y="{baseline}">{ratio:.1}×</text>"##
        )
        .unwrap();
    }
    svg + &format!("<path d=\"M{:.0} 30V{}\" stroke=\"#222\"/>\n</svg>\n", LEFT + scale, height - 8)
}
