//! The one process that starts a worker for each database with work.

use crate::board::{self, Departure, Roster};
use crate::postgres::background::{self, Handle};
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::shared::Latch;
use crate::postgres::{Oid, catalog, transaction};
use std::collections::HashMap;
use std::time::{Duration, Instant};

const AFTER_FAILURE: Duration = Duration::from_secs(1);
/// Nothing wakes us when a process or a database comes free, so we look this often.
const POLL: Duration = Duration::from_millis(100);
const CLOSED_DATABASE_POLL: Duration = Duration::from_secs(30);
/// Parallel queries take worker processes for moments, which is no cause for alarm.
const STARVATION: Duration = Duration::from_secs(1);

pub fn register() {
    background::register_permanent("webhooks launcher", "run_launcher");
}

worker_main!(run_launcher);

fn run_launcher(_: u64) -> Result<()> {
    background::connect(None);
    board::roster(|roster| roster.launcher = Latch::own());
    let mut launcher = Launcher { visit_all: true, ..Launcher::default() };
    while !background::is_asked_to_stop() {
        if background::is_asked_to_reload() {
            background::reload_settings();
            board::roster(Roster::announce_reload);
            launcher.hasten_planned_visits();
        }
        launcher.reap();
        launcher.take_requests();
        let wait = launcher.start_due_workers();
        background::wait(wait);
    }
    background::exit_to_restart();
    Ok(())
}

#[derive(Default)]
struct Launcher {
    running: HashMap<Oid, Handle>,
    visits: HashMap<Oid, Visit>,
    visit_all: bool,
    starved_since: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Visit {
    at: Instant,
    /// A request may bring the visit forward only when the last worker did not fail.
    may_hasten: bool,
}

impl Launcher {
    /// A changed setting can unblock any database that uses the extension, and each of those is
    /// running or has a visit planned.
    fn hasten_planned_visits(&mut self) {
        for database in self.visits.keys().copied().collect::<Vec<_>>() {
            self.hasten(database);
        }
    }

    fn reap(&mut self) {
        self.running.retain(|_, handle| !handle.has_stopped());
        let departures =
            board::roster(|roster| roster.clear_empty_seats(|database| self.running.contains_key(&database)));
        for (database, departure) in departures {
            match departure {
                Departure::Finished { next_visit: None } => {}
                Departure::Finished { next_visit: Some(wait) } => self.plan(database, wait, true),
                Departure::Failed => {
                    board::roster(|roster| roster.set_trouble(database, Some("the worker exited unexpectedly")));
                    self.plan(database, AFTER_FAILURE, false);
                }
            }
        }
    }

    fn take_requests(&mut self) {
        match board::roster(|roster| roster.take_wanted()) {
            Some(databases) => databases.into_iter().for_each(|database| self.hasten(database)),
            None => self.visit_all = true,
        }
    }

    /// Returns how long there is nothing to do.
    fn start_due_workers(&mut self) -> Duration {
        let mut contended = false;
        if self.visit_all || self.time_to_next_visit() == Some(Duration::ZERO) {
            let Ok(databases) = transaction::run(|| Ok(catalog::databases())) else { return AFTER_FAILURE };
            let open: HashMap<_, _> =
                databases.iter().map(|database| (database.oid, database.accepts_connections)).collect();
            if std::mem::take(&mut self.visit_all) {
                open.keys().for_each(|database| self.hasten(*database));
            }
            self.visits.retain(|database, _| open.contains_key(database));
            contended = !self.due().into_iter().all(|database| self.visit(database, open[&database]));
        }
        board::set_contended(contended);
        self.watch_for_starvation(contended && self.running.is_empty());
        if contended { POLL } else { self.time_to_next_visit().unwrap_or(Duration::MAX) }
    }

    /// The database that has waited longest comes first.
    fn due(&self) -> Vec<Oid> {
        let now = Instant::now();
        let mut due: Vec<_> = self.visits.keys().copied().filter(|database| self.visits[database].at <= now).collect();
        due.sort_by_key(|database| self.visits[database].at);
        due
    }

    /// False when no process is free.
    fn visit(&mut self, database: Oid, accepts_connections: bool) -> bool {
        if board::roster(|roster| roster.seat_of(database)).is_some() {
            // The seat was assigned after the request, so its worker's first sweep answers it.
            self.visits.remove(&database);
        } else if !accepts_connections {
            self.plan(database, CLOSED_DATABASE_POLL, true);
        } else if catalog::is_claimed(database) {
            self.plan(database, POLL, false);
        } else {
            let ticket = board::roster(|roster| roster.assign(database));
            let Some(handle) = ticket.and_then(|ticket| Handle::start("webhooks worker", "run_worker", ticket)) else {
                board::roster(|roster| roster.unassign(database));
                return false;
            };
            self.running.insert(database, handle);
            self.visits.remove(&database);
        }
        true
    }

    fn watch_for_starvation(&mut self, is_starved: bool) {
        self.starved_since = is_starved.then(|| self.starved_since.unwrap_or_else(Instant::now));
        let starved = self.starved_since.is_some_and(|since| since.elapsed() >= STARVATION);
        if !board::roster(|roster| std::mem::replace(&mut roster.starved, starved)) && starved {
            Error::new(
                code::INSUFFICIENT_RESOURCES,
                "webhooks are not sent, because no background worker slot is free",
            )
            .hint("Raise max_worker_processes and restart the server.")
            .report(Level::Warning);
        }
    }

    fn plan(&mut self, database: Oid, wait: Duration, may_hasten: bool) {
        self.visits.insert(database, Visit { at: Instant::now() + wait, may_hasten });
    }

    fn hasten(&mut self, database: Oid) {
        let now = Instant::now();
        let visit = self.visits.entry(database).or_insert(Visit { at: now, may_hasten: true });
        if visit.may_hasten {
            visit.at = visit.at.min(now);
        }
    }

    fn time_to_next_visit(&self) -> Option<Duration> {
        self.visits.values().map(|visit| visit.at - Instant::now()).min()
    }
}
