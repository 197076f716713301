//! The functions that SQL calls. They check their input and hand over.

mod catalog;
mod checks;
mod emit;
mod events;
mod outbox;
mod relayed;
mod routing;
mod sealing;
mod server;
mod test_delivery;
mod update;
mod watch;
