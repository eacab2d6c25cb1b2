//! What it costs to cross into a plugin, beside native code, and the rates that follow end to end.

#![allow(clippy::unwrap_used)]

mod calls;
mod end_to_end;
#[path = "../../support/mod.rs"]
mod support;

use criterion::Criterion;
use std::path::PathBuf;
use std::time::Duration;

const USERS: usize = 10_000;

/// A key, and a value of about 115 bytes.
fn payment(n: usize) -> (String, String) {
    let user = format!("user-{:05}", n * 7919 % USERS);
    let (id, card, amount, at) =
        (1_000_000 + n, 4_000_000_000_000_000 + n, 100 + n % 9000, 1_700_000_000_000 + n);
    let value = format!(
        r#"{{"id":{id},"user":"{user}","card":"{card}-12-30","amount":{amount},"currency":"EUR","at":{at}}}"#
    );
    (user, value)
}

/// Runs criterion's measurements, and keeps the figures that are made of them.
struct Figures {
    criterion: Criterion,
    folder: PathBuf,
    saved: serde_json::Map<String, serde_json::Value>,
}

impl Figures {
    /// The median time of one run, in nanoseconds.
    fn time<T>(&mut self, name: &str, mut routine: impl FnMut() -> T) -> f64 {
        self.criterion.bench_function(name, |bencher| bencher.iter(&mut routine));
        let estimates = std::fs::read(self.folder.join(name).join("new/estimates.json")).unwrap();
        let estimates: serde_json::Value = serde_json::from_slice(&estimates).unwrap();
        estimates["median"]["point_estimate"].as_f64().unwrap()
    }

    fn save(&mut self, name: &str, figure: f64) -> f64 {
        self.saved.insert(name.to_owned(), figure.into());
        figure
    }
}

fn main() {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("criterion");
    let criterion = Criterion::default()
        .output_directory(&folder)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .nresamples(2000);
    let mut figures = Figures { criterion, folder, saved: Default::default() };
    let tables = [calls::measure(&mut figures), end_to_end::measure(&mut figures)];
    println!("\n{}", tables.join("\n"));
    support::save_figures(&figures.saved);
}
