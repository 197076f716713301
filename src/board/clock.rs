//! The cluster's clocks. Neither goes back when the wall clock does.
//!
//! Events are stamped with `unique_time`, which waits for the wall clock to catch up. Retries are scheduled in
//! the queue's time, `steady() + offset()`, which carries on at its pace.

use super::counters;
use crate::delivery::planner::Micros;
use crate::postgres::datum::Time;
pub use crate::postgres::process::micros_since_boot as steady;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

/// An offset that rises by more than this means that the wall clock was set ahead.
pub const JUMP: Micros = 2_000_000;

/// The wall clock, moved on as needed to be later than on every earlier call in the cluster. It orders
/// events without a sequence, which would change the application's `lastval()`.
pub fn unique_time() -> Time {
    let Time(clock) = SystemTime::now().into();
    let next = |last: i64| clock.max(last + 1);
    Time(next(counters().last_unique_time.update(Relaxed, Relaxed, next)))
}

/// It never falls, and it keeps the queue's time at or after every time that `unique_time` gave.
pub fn offset() -> Micros {
    // In this order, a pause between the two readings cannot pass for a jump.
    let (Time(wall), steady) = (unique_time(), steady());
    counters().clock_offset.fetch_max(wall - steady, Relaxed).max(wall - steady)
}
