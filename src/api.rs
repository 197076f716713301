//! The functions that SQL calls. They check their input and hand over.

mod checks;
mod emit;
mod helpers;
mod sealing;
mod test_delivery;
mod watch;
