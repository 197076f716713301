//! The retry schedule holds whichever way the server's wall clock is set.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;
use webhooks_e2e::{Cluster, Fixture, Reply, Run, assert_took, sandbox};

/// Shifts the wall clock of a cluster's processes.
struct WallClock {
    shift_file: PathBuf,
    _dir: TempDir,
}

impl WallClock {
    fn with_cluster() -> (Self, Fixture) {
        let dir = sandbox::scratch_dir();
        let (library, shift_file) = (dir.path().join("shift.so"), dir.path().join("shift"));
        let source = sandbox::project_file("pgrx-tests/tests/e2e/clock_steps/shift.c");
        Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source).run();
        sandbox::write_private(&shift_file, 0_i64.to_ne_bytes());
        let builder = Cluster::builder().trusting_receivers().env("LD_PRELOAD", &library.display().to_string());
        let cluster = builder.env("CLOCK_SHIFT_FILE", &shift_file.display().to_string()).start();
        (Self { shift_file, _dir: dir }, Fixture::on(cluster))
    }

    fn shift(&self, hours: i64) {
        let mut file = OpenOptions::new().write(true).open(&self.shift_file).unwrap();
        file.write_all(&(hours * 3600).to_ne_bytes()).unwrap();
    }
}

fn add_endpoints(fx: &Fixture, retry_delays: &str) {
    fx.db.call(&format!("define_profile('ladder', retry_delays => '{retry_delays}')"));
    fx.endpoint_with("crm", "profile => 'ladder', events => '{order.*}'");
    fx.endpoint_with("sentinel", "events => '{sentinel}'");
    fx.receiver.reply("/crm", Reply::status(503));
}

fn send_sentinel(fx: &Fixture) {
    fx.db.wait_for_delivery(&fx.db.emit("sentinel", "{}"), "state = 'success'");
}

#[test]
fn a_clock_that_is_set_back_neither_hurries_nor_holds_up_retries() {
    let (clock, fx) = WallClock::with_cluster();
    add_endpoints(&fx, "{1 s, 1 s, 1 min}");
    fx.emit_and_wait("attempts = 1");
    clock.shift(-1);
    fx.receiver.wait_for_path("/crm", 2);
    fx.db.terminate_worker();
    let requests = fx.receiver.wait_for_path("/crm", 3);
    requests.windows(2).for_each(|pair| assert_took(pair[1].arrived - pair[0].arrived, Duration::from_secs(1)));

    send_sentinel(&fx);
    assert_eq!(fx.receiver.requests_to("/crm").len(), 3);
}

#[test]
fn a_clock_that_is_set_ahead_takes_the_waiting_retries_with_it() {
    let (clock, fx) = WallClock::with_cluster();
    add_endpoints(&fx, "{30 min, 30 min}");
    let (_, delivery) = fx.emit_and_wait("attempts = 1");
    clock.shift(2);
    send_sentinel(&fx);
    fx.db.wait_for_delivery(&delivery, "next_retry_at - now() BETWEEN '29 min' AND '30 min'");
    assert_eq!(fx.receiver.requests_to("/crm").len(), 1);
}

#[test]
fn deliveries_are_listed_after_the_clock_is_set_back() {
    let (clock, fx) = WallClock::with_cluster();
    fx.endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    clock.shift(-1);
    fx.db.call("hold('crm'), webhooks.emit('order.paid', '{}')");
    for list in ["history('crm')", "search()"] {
        assert_eq!(fx.db.lines(&format!("SELECT state FROM webhooks.{list}")), ["pending", "success"], "{list}");
    }
}

#[test]
fn state_version_rises_when_the_clock_is_set_back() {
    let (clock, fx) = WallClock::with_cluster();
    fx.db.call("define_event_type('order.saved', versioned => true)");
    let draw = || {
        let event = fx.db.call("emit('order.saved', '{}', subject => 'order:1')");
        fx.db.int(&format!("SELECT state_version FROM webhooks.events WHERE id = '{event}'"))
    };
    let before = draw();
    clock.shift(-1);
    fx.cluster.crash_and_recover();
    assert_eq!(draw(), before + 1);
}
