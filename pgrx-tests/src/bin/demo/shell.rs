//! An interactive psql on the stage.

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use nix::sys::signal::{SigHandler, Signal, signal};

use crate::stage::{Stage, heading};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);

pub fn open(stage: &Stage) {
    stage.answer("/down", 503);
    heading("Over to you. Leave with \\q, and everything is removed. Try:");
    println!(
        r#"SELECT webhooks.emit('order.paid', '{{"order": 42}}');
SELECT * FROM webhooks.history('crm') \gx
SELECT webhooks.create_endpoint('{}', internal => true);  -- answers 503
\i examples/subscribers.sql
\df webhooks.*
"#,
        stage.receiver.url("/down")
    );

    // SAFETY: ignoring a signal installs no handler. Ctrl-C is for psql, to cancel a query.
    unsafe { signal(Signal::SIGINT, SigHandler::SigIgn) }.expect("SIGINT can be ignored");
    let mut psql = psql(stage).spawn().expect("a staged psql");
    while psql.try_wait().expect("our own child").is_none() {
        thread::sleep(REPORT_INTERVAL);
        stage.print_reports();
    }
}

/// It runs as the caller, to keep their pager, history and files, but not their other servers.
fn psql(stage: &Stage) -> Command {
    let mut command = Command::new(stage.cluster.installation().bin_dir().join("psql"));
    let kept = env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("PG"));
    command.env_clear().envs(kept).arg(stage.cluster.conninfo("postgres"));
    command
}
