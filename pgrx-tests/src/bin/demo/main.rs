//! `make demo` and `make shell`: a throwaway Postgres, and a receiver that verifies signatures.

mod shell;
mod stage;
mod tour;

use stage::Stage;

fn main() {
    let stage = Stage::set_up();
    if std::env::args().any(|argument| argument == "--shell") {
        shell::open(&stage);
    } else {
        tour::run(&stage);
    }
    println!("\nStopping Postgres and removing its files.");
}
