//! Everything about a delivery that needs no database. The sender thread runs only this code.

pub mod address;
pub mod attempt;
pub mod budget;
pub mod destination;
pub mod envelope;
pub mod event_type;
pub mod excerpt;
pub mod headers;
pub mod id;
pub mod invalid;
pub mod labels;
pub mod origins;
pub mod profile;
pub mod reachability;
pub mod scheduler;
pub mod sealing;
pub mod sender;
pub mod signature;
pub mod transport;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
