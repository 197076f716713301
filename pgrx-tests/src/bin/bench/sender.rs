//! The two things that are compared. Each has a database of its own, and starts with sending held.

mod ours;
mod peer;

pub use ours::Ours;
pub use peer::{PEER, Peer, Tuning};

use crate::lab::Database;

pub trait Sender {
    fn name(&self) -> &'static str;
    fn db(&self) -> &Database<'_>;
    /// The statement with which an application queues one event.
    fn emit_statement(&self, payload: &str) -> String;
    fn release(&self);
    /// Of the process that sends, if it runs.
    fn pid(&self) -> Option<u32>;
    /// Whether a delivery still awaits the record of its first attempt. It is cheap while one does.
    fn has_unrecorded(&self) -> bool;
    /// Panics unless the history shows exactly this many deliveries that went as they should.
    fn verify(&self, count: usize);
}
