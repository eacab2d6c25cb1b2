//! Several hosts on the embedded log, running the real runtime in an order that a seed picks.
//!
//! `WASMILL_SIMULATION_SEEDS` is a count, or a range such as `71..72` to replay one.

#![allow(clippy::unwrap_used)]

mod at_least_once;
mod faults;
mod globals;
mod logic;
mod model;
mod pauses;
mod placement;
mod quiet;
mod storm;
mod world;

use std::panic::catch_unwind;

#[test]
fn committed_output_equals_the_model_whatever_happens() {
    let seeds = std::env::var("WASMILL_SIMULATION_SEEDS").unwrap_or("200".into());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    let (seeds, mut answered) = (first.parse::<u64>().unwrap()..end.parse().unwrap(), 0);
    for seed in seeds.clone() {
        answered += catch_unwind(|| storm::run(seed).answered).unwrap_or_else(|_| {
            panic!("seed {seed} fails; replay it with `./x simulate {seed}..{}`", seed + 1)
        });
    }
    assert!(answered >= (seeds.count() / 10 * 10), "the storms leave too little running");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(storm::run(5), storm::run(5));
    assert_ne!(storm::run(5), storm::run(6));
}
