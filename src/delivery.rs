//! Everything about a delivery that needs no database. The sender threads run only this code.

pub mod address;
pub mod attempt;
pub mod destination;
pub mod envelope;
pub mod excerpt;
pub mod headers;
pub mod letter;
pub mod origins;
pub mod planner;
pub mod profile;
pub mod sealing;
pub mod sender;
pub mod signature;
pub mod template;
pub mod transport;
