//! Running `pg-webhooks`. The sandbox of the tests has it on `PATH`.

use std::process::Command;
use std::sync::Once;
use std::{env, fs};

use crate::{Run, sandbox};

/// Puts a release build on the sandbox's `PATH`, for the benchmark.
pub fn stage_release() {
    static STAGED: Once = Once::new();
    STAGED.call_once(|| {
        let mut cargo = Command::new(env::var_os("CARGO").expect("to be run by cargo"));
        cargo.args(["build", "--release", "-p", "pg-webhooks"]).current_dir(sandbox::project_file("")).run();
        let bin = sandbox::root().join("bin");
        fs::create_dir_all(&bin).expect("a writable sandbox");
        fs::copy(sandbox::project_file("target/release/pg-webhooks"), bin.join("pg-webhooks")).expect("a build");
    });
}
