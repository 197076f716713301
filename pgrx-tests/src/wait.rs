//! Waiting for a condition, with a deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Generous, because it only passes in full when a test fails. The variable `PATIENCE` gives other seconds.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// How late a timer may seem on a busy machine.
const SLACK: Duration = Duration::from_secs(8);

/// Something that waits for a timer must take no less than that, and not much more.
#[track_caller]
pub fn assert_took(elapsed: Duration, timer: Duration) {
    assert!((timer..timer + SLACK).contains(&elapsed), "a wait of {timer:?} took {elapsed:?}");
}

/// Polls until `probe` gives `Ok`, or returns its last `Err` when the limit passes.
pub(crate) fn poll<T, E>(limit: Duration, mut probe: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let shorter = std::env::var("PATIENCE").ok().filter(|_| limit == PATIENCE).and_then(|seconds| seconds.parse().ok());
    let (started, limit) = (Instant::now(), shorter.map_or(limit, Duration::from_secs));
    loop {
        let outcome = probe();
        if outcome.is_ok() || started.elapsed() > limit {
            return outcome;
        }
        sleep((started.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    match poll(limit, || probe().ok_or(())) {
        Ok(found) => found,
        Err(()) => panic!("gave up after {limit:?} waiting for: {what}"),
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, probe)
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
