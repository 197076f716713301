//! What every case shares: one cluster, one nginx, and the sizes that were asked for.

use std::cell::{Cell, OnceCell};
use std::ops::Deref;
use std::time::Instant;
use std::{array, fs, thread};

use webhooks_e2e::{Cluster, Db};

use crate::figure::{Figure, SKIPPED};
use crate::nginx::Nginx;
use crate::options::Options;

/// Checkpoints stay out of short measurements, and WAL files are reused as on a server that has run for a while.
const SETTINGS: [(&str, &str); 3] =
    [("max_wal_size", "4GB"), ("min_wal_size", "4GB"), ("max_prepared_transactions", "1")];

pub struct Lab {
    pub options: Options,
    pub cluster: Cluster,
    pub nginx: Nginx,
    /// The rate of the plain drain, which several cases are held against.
    pub usual_rate: OnceCell<Figure>,
    databases: Cell<usize>,
}

impl Lab {
    pub fn open(options: Options) -> Self {
        let builder = Cluster::builder().durable().trusting_receivers();
        let cluster = SETTINGS.iter().fold(builder, |builder, (name, value)| builder.setting(name, value)).start();
        Self { options, cluster, nginx: Nginx::start(), usual_rate: OnceCell::new(), databases: Cell::new(0) }
    }

    pub fn scaled(&self, size: usize) -> usize {
        (size as f64 * self.options.scale).ceil() as usize
    }

    /// Repeats a round that measures several quantities in turn, and gives each one's figure.
    pub fn rounds<const N: usize>(&self, usual: usize, mut round: impl FnMut() -> [f64; N]) -> [Figure; N] {
        let count = self.options.rounds.unwrap_or(usual);
        let announced = |number| {
            if count > 1 {
                eprintln!("round {number} of {count}");
            }
            round()
        };
        let results: Vec<_> = (1..=count).map(announced).collect();
        array::from_fn(|index| results.iter().map(|result| result[index]).collect())
    }

    pub fn unless_no_peer<const N: usize>(&self, measure: impl FnOnce() -> [f64; N]) -> [f64; N] {
        if self.options.no_peer { [SKIPPED; N] } else { measure() }
    }

    pub fn database(&self) -> Database<'_> {
        let name = format!("bench_{}", self.databases.replace(self.databases.get() + 1));
        Database { session: self.cluster.create_database(&name), name, lab: self }
    }

    pub fn describe(&self) -> String {
        let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        format!(
            "{} cores ({}), Postgres {}, scale {}.",
            thread::available_parallelism().map_or(1, usize::from),
            model.map_or(std::env::consts::ARCH, |(_, model)| model),
            self.cluster.connect().value("SELECT split_part(current_setting('server_version'), ' ', 1)"),
            self.options.scale,
        )
    }
}

/// A fresh database for one measurement. Dropping it makes a checkpoint, so the next starts clean.
pub struct Database<'a> {
    pub lab: &'a Lab,
    pub name: String,
    session: Db,
}

impl Database<'_> {
    pub fn another_session(&self) -> Db {
        self.lab.cluster.connect_to(&self.name)
    }

    pub fn seconds_for(&self, label: &str, sql: &str) -> f64 {
        let started = Instant::now();
        self.execute(sql);
        let seconds = started.elapsed().as_secs_f64();
        eprintln!("  {label}: {seconds:.2} s");
        seconds
    }

    /// The median time of one statement among several of a kind.
    pub fn milliseconds_each(&self, statements: impl IntoIterator<Item = String>) -> f64 {
        let time = |sql: String| {
            let started = Instant::now();
            assert!(!self.rows(&sql).is_empty(), "{sql} found nothing");
            started.elapsed().as_secs_f64() * 1e3
        };
        Figure::from_iter(statements.into_iter().map(time)).median()
    }
}

impl Deref for Database<'_> {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.session
    }
}

impl Drop for Database<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.lab.cluster.connect().try_rows(&format!("DROP DATABASE {} (FORCE)", self.name)) {
            eprintln!("warning: {} stays, and may disturb later cases: {error:?}", self.name);
        }
    }
}
