//! What a swap costs a running job, and what failing records cost it.
#![allow(clippy::unwrap_used)]

mod pause;
#[path = "../../support/mod.rs"]
mod support;
mod traps;

type Figures = serde_json::Map<String, serde_json::Value>;

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn main() {
    let (mut figures, only) =
        (Figures::new(), std::env::var("WASMILL_BENCH_CASE").unwrap_or_default());
    for (name, keys) in [("small", 10_000), ("large", 10_000_000)] {
        if name.contains(&only) {
            pause::measure(name, keys, &mut figures);
        }
    }
    if "traps".contains(&only) {
        traps::measure(&mut figures);
    }
    support::save_figures(&figures);
}
