//! Runs the planner against a model of the queue and the receivers, in virtual time.
//!
//! A seed gives a schedule of commits and mishaps. `SIMULATION_SEED` runs one alone.

mod crowds;
mod receivers;
mod schedule;
mod tables;
mod worker;
mod world;

use schedule::run_schedule;
use std::panic::catch_unwind;
use world::Bug;

fn run_seeds(seeds: std::ops::Range<u64>) {
    let chosen = std::env::var("SIMULATION_SEED").ok().map(|seed| seed.trim().parse().expect("SIMULATION_SEED"));
    for seed in chosen.map_or(seeds, |seed| seed..seed + 1) {
        assert!(catch_unwind(|| run_schedule(seed, None)).is_ok(), "run it again with SIMULATION_SEED={seed}");
    }
}

#[test]
fn nothing_is_stranded_or_out_of_order_and_the_limits_hold() {
    run_seeds(0..150);
}

#[test]
#[ignore = "part of make soak"]
fn soak_ten_thousand_schedules() {
    run_seeds(0..10_000);
}

#[test]
fn the_simulation_catches_deliberate_bugs() {
    for (bug, complaint) in [
        (Bug::FloorsAreCommitTimes, "stranded"),
        (Bug::OverflowIsIgnored, "stranded"),
        (Bug::ChangesAreOnlyRows, "while held"),
        (Bug::LaneLookupsSkipAhead, "out of order"),
        (Bug::LastAttemptIsForgotten, "rate limit"),
        (Bug::SizesAreUnderstated, "memory"),
    ] {
        let complaints = (0..150).filter_map(|seed| catch_unwind(|| run_schedule(seed, Some(bug))).err());
        let mut complaints = complaints.filter_map(|panic| panic.downcast::<String>().ok());
        assert!(complaints.any(|text| text.contains(complaint)), "{bug:?} went unnoticed");
    }
}
