//! Signed, retried, recorded webhooks from Postgres. `docs/architecture.md` is the map.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
#[macro_use]
mod postgres;

mod api;
mod board;
mod capture;
mod copy;
mod delivery;
mod id;
mod invalid;
mod key;
mod outbox;
mod routing;
mod settings;
mod targets;
mod tokens;
mod worker;

pgrx::pg_module_magic!();

// cargo-pgrx reads the install script out of the library. `build.rs` has written this file for it.
#[cfg(cargo_pgrx)]
pgrx::extension_sql_file!("../sql/webhooks.sql");

on_load!(init);

fn init() -> postgres::error::Result<()> {
    postgres::memory::note_main_thread();
    tokens::start()?;
    postgres::planner::define_setting();
    settings::define();
    postgres::invalidation::listen();
    capture::listen();
    postgres::hooks::listen(postgres::hooks::Listener {
        before_commit: || {
            capture::commit::finish()?;
            outbox::wakeup::before_commit();
            Ok(())
        },
        ended: |committed| {
            tokens::transaction_ended();
            capture::transaction_ended();
            outbox::wakeup::transaction_ended(committed);
        },
        savepoint_rolled_back: capture::savepoint_rolled_back,
    });
    if postgres::process::is_preloading() {
        postgres::hooks::before_recovery(copy::detect);
        board::reserve();
        worker::launcher::register();
        postgres::hooks::around_commit_prepared(
            outbox::wakeup::before_commit_prepared,
            outbox::wakeup::prepared_transaction_committed,
        );
    }
    Ok(())
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
