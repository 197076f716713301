//! Runs the planner against a model of the queue and the receivers, in virtual time.
//!
//! A seed gives a schedule of commits and mishaps. `SIMULATION_SEED` runs one alone.

mod crowds;
mod receivers;
mod schedule;
mod tables;
mod worker;
mod world;

use receivers::{Endpoint, Manner};
use schedule::run_schedule;
use std::panic::catch_unwind;
use std::time::Duration;
use world::{Bug, World};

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
fn a_lane_moves_on_when_the_retry_at_its_head_is_cancelled() {
    let mut world = World::new(1, 16, vec![Endpoint { is_ordered: true, ..Endpoint::new(Manner::Silent) }]);
    let rows: Vec<_> = (0..3).flat_map(|_| world.emit([0], 100, 0)).collect();
    let head = tables::name(&rows[0]);
    world.commit(rows);
    // After three timeouts the head is two seconds into its wait of five, and the cursor is past the others.
    world.run(world::TIMEOUT * 3 + Duration::from_secs(2), |_| false);
    assert!(world.queue.rows[&head].due_at > world.queue_time());

    world.endpoints[0].manner = Manner::Prompt;
    world.change(0, |world| _ = world.queue.remove(head));
    world.run(Duration::from_secs(1), |_| false);
    assert!(world.queue.rows.is_empty());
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
