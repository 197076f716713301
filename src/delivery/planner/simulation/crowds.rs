//! A healthy endpoint beside crowds of every kind.

use super::receivers::{Endpoint, Manner};
use super::world::{TIMEOUT, World};
use crate::delivery::planner::Wait;
use std::time::Duration;

const CAPACITY: usize = 4096;
const HEALTHY: usize = 0;
const SMALL: i32 = 400;
const SECOND: Duration = Duration::from_secs(1);
const SLOW: Manner = Manner::Takes(Duration::from_millis(100));

/// The healthy endpoint, and `count` like `other`, which all get the same `events`.
fn crowd(count: usize, other: impl Fn(usize) -> Endpoint, events: usize, size: i32) -> World {
    let endpoints = std::iter::once(Endpoint::new(Manner::Prompt)).chain((1..=count).map(other));
    let mut world = World::new(1, CAPACITY, endpoints.collect());
    add_events(&mut world, 1..=count, events, size);
    world
}

fn add_events(world: &mut World, endpoints: impl Iterator<Item = usize> + Clone, events: usize, size: i32) {
    let rows = (0..events).flat_map(|_| world.emit(endpoints.clone(), size, 0)).collect();
    world.commit(rows);
}

/// Gives the healthy endpoint 200 events a second, and checks the longest that one waited.
#[track_caller]
fn assert_healthy_is_prompt(world: &mut World, size: i32, seconds: u32) {
    let (events, before) = (200 * seconds, world.endpoints[HEALTHY].answered);
    for number in 0..events {
        world.later(SECOND / 200 * number, move |world| add_events(world, HEALTHY..=HEALTHY, 1, size));
    }
    world.run(SECOND * seconds + SECOND / 10, |_| false);
    let healthy = &world.endpoints[HEALTHY];
    assert!(healthy.longest_delay < Duration::from_millis(50), "{:?}", healthy.longest_delay);
    assert_eq!(healthy.answered - before, events as usize);
}

/// How many of a backlog it is sent in a fifth of a second.
fn drained(world: &mut World, endpoint: usize) -> usize {
    let before = world.endpoints[endpoint].answered;
    add_events(world, endpoint..=endpoint, 20_000, SMALL);
    world.run(SECOND / 5, |_| false);
    world.endpoints[endpoint].answered - before
}

#[test]
fn silent_endpoints_delay_no_other_whatever_their_payloads_and_accounts() {
    for (size, accounts) in [(SMALL, 1), (SMALL, 10_000), (60_000, 1), (8 << 20, 1)] {
        let silent = |number| Endpoint { account: (number % accounts) as i64, ..Endpoint::new(Manner::Silent) };
        let mut world = crowd(10_000, silent, 2, size);
        world.run(TIMEOUT - SECOND, |_| false);
        // This takes in the moment when they all time out.
        assert_healthy_is_prompt(&mut world, size.min(100_000), 3);
        let waits = world.planner.waits(SECOND, world.now);
        assert!(waits.iter().all(|&(key, wait)| key != 0 && wait == Wait::Turn) && waits.len() > 5000);
    }
}

#[test]
fn huge_payloads_that_hang_do_not_delay_an_untried_endpoint_with_large_ones() {
    let mut world = crowd(20, |number| Endpoint { account: number as i64, ..Endpoint::new(Manner::Silent) }, 0, SMALL);
    for silent in 1..=20 {
        add_events(&mut world, silent..=silent, 1, 7 << 20);
        world.run(SECOND / 10, |_| false);
    }
    assert_healthy_is_prompt(&mut world, 100_000, 1);
}

#[test]
fn endpoints_that_were_healthy_and_all_fall_silent_delay_no_other() {
    for size in [SMALL, 60_000] {
        let mut world = crowd(10_000, |_| Endpoint::new(Manner::Prompt), 1, SMALL);
        world.run(SECOND / 2, |_| false);
        world.endpoints[1..].iter_mut().for_each(|endpoint| endpoint.manner = Manner::Silent);
        let rows = (0..30_000).flat_map(|number| world.emit([1 + number % 10_000], size, 0)).collect();
        world.commit(rows);
        world.run(SECOND * 2, |_| false);
        assert_healthy_is_prompt(&mut world, SMALL, 2);
    }
}

#[test]
fn throttled_endpoints_are_read_no_faster_than_they_may_send_and_delay_no_other() {
    let mut world = crowd(2000, |_| Endpoint { spacing: SECOND, ..Endpoint::new(Manner::Prompt) }, 30, 4000);
    world.run(SECOND / 2, |_| false);
    assert_healthy_is_prompt(&mut world, SMALL, 3);
    assert!(world.endpoints[1..].iter().all(|endpoint| endpoint.answered == 4));
    assert!(world.planner.taken.len() < 2000);
}

#[test]
fn a_backlog_drains_at_over_half_its_rate_beside_any_crowd() {
    let alone = drained(&mut crowd(0, |_| Endpoint::new(Manner::Prompt), 0, SMALL), HEALTHY);
    for (count, manner, events) in [(100, Manner::Closes, 200), (5000, Manner::Silent, 2)] {
        let mut world = crowd(count, |_| Endpoint::new(manner), events, SMALL);
        world.run(SECOND, |_| false);
        let beside = drained(&mut world, HEALTHY);
        assert!(beside > alone / 2, "{beside} against {alone}");
    }
}

#[test]
fn slow_receivers_are_limited_only_by_the_capacity() {
    let mut world = crowd(500, |_| Endpoint::new(SLOW), 150, SMALL);
    let answered = |world: &World| world.endpoints.iter().map(|endpoint| endpoint.answered).sum::<usize>();
    world.run(SECOND, |_| false);
    let before = answered(&world);
    world.run(SECOND, |_| false);
    assert!(answered(&world) - before > CAPACITY * 8, "{}", answered(&world) - before);
}

#[test]
fn an_account_with_many_slow_endpoints_leaves_another_all_that_it_can_use() {
    let account = |number| Endpoint { account: i64::from(number == 1), ..Endpoint::new(SLOW) };
    let mut world = crowd(101, account, 800, SMALL);
    world.run(SECOND, |_| false);
    assert!(world.planner.in_flight() > CAPACITY * 8 / 10);
    let before = world.endpoints[1].answered;
    world.run(SECOND / 2, |_| false);
    assert!(world.endpoints[1].answered - before >= 5 * 60, "{}", world.endpoints[1].answered - before);
}

#[test]
fn a_hundred_thousand_endpoints_all_get_their_turn_in_little_memory() {
    const COUNT: usize = 100_000;
    let mut world =
        crowd(COUNT, |number| Endpoint { account: number as i64 / 3, ..Endpoint::new(Manner::Prompt) }, 1, SMALL);
    world.run(SECOND / 5, |_| false);
    assert_healthy_is_prompt(&mut world, SMALL, 1);
    assert!(world.planner.taken.len() < 10_000);
    assert!(size_of::<crate::delivery::planner::Endpoint<()>>() * COUNT < 28 << 20);
    world.run(SECOND * 70, |_| false);
    world.planner.tidy(world.now);
    assert_eq!((world.queue.rows.len(), world.planner.endpoints.capacity()), (0, 0));
}
