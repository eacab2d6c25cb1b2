//! Several hosts on the embedded log, running the real runtime in an order that a seed picks.
//!
//! `WASMILL_SIMULATION_SEEDS` is a count, or a range such as `71..72` to replay one.

#![allow(clippy::unwrap_used)]

mod at_least_once;
mod changeovers;
mod edits;
mod faults;
mod first_starts;
mod globals;
mod joins;
mod logic;
mod model;
mod partitioners;
mod pauses;
mod placement;
mod quiet;
mod rebalances;
mod savepoints;
mod storm;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

fn seeds() -> Range<u64> {
    let seeds = std::env::var("WASMILL_SIMULATION_SEEDS").unwrap_or("40".into());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    first.parse().unwrap()..end.parse().unwrap()
}

/// A quarter of them, except under `./x test --long`.
fn some_of(count: u64) -> Range<u64> {
    0..if std::env::var_os("WASMILL_TEST_LONG").is_some() { count } else { count.div_ceil(4) }
}

fn replayable<T>(seed: u64, run: fn(u64) -> T) -> T {
    catch_unwind(|| run(seed)).unwrap_or_else(|_| {
        panic!("seed {seed} fails; replay it with `./x simulate {seed}..{}`", seed + 1)
    })
}

#[test]
fn committed_output_equals_the_model_whatever_happens() {
    let answered: usize = seeds().map(|seed| replayable(seed, storm::run).answered).sum();
    assert!(answered >= (seeds().count() / 10 * 10), "the storms leave too little running");
}

#[test]
fn committed_output_ends_right_after_rewinds_and_moves() {
    let seeds: Vec<_> = seeds().filter(|seed| seed % 4 == 0).collect();
    let courses: Vec<_> =
        seeds.iter().map(|&it| replayable(it, storm::run_with_savepoints)).collect();
    let [rewinds, moves] = [0, 1].map(|sort| courses.iter().map(|it| it[sort]).sum::<usize>());
    assert!(rewinds.min(moves) >= seeds.len() / 4, "only {rewinds} rewinds and {moves} moves");
}

#[test]
fn committed_output_equals_the_model_while_the_input_and_steps_change_their_partitions() {
    let seeds: Vec<_> = seeds().filter(|seed| seed % 8 == 1).collect();
    let moved = seeds.iter().filter(|&&it| replayable(it, storm::run_with_rescaling)).count();
    assert!(moved >= seeds.len() / 2, "the state has moved in only {moved}");
}

#[test]
fn committed_output_equals_the_model_while_sources_steps_and_sinks_come_and_go() {
    let seeds: Vec<_> = seeds().filter(|seed| seed % 4 == 2).collect();
    let switches: usize = seeds.iter().map(|&it| replayable(it, storm::run_with_edits)).sum();
    assert!(switches >= seeds.len() * 2, "the storms have seen only {switches} edits take effect");
}

#[test]
fn committed_joins_equal_the_model_whatever_happens() {
    seeds().filter(|seed| seed % 10 < 2).for_each(|seed| replayable(seed, joins::run));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(storm::run(5), storm::run(5));
    assert_ne!(storm::run(5), storm::run(6));
}
