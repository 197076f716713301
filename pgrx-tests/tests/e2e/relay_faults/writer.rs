//! The application: transactions that overlap, wait for each other's rows, and commit out of order.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;
use postgres::{Client, NoTls};
use webhooks_e2e::{Db, SqlError, wait_within};

use super::LONG;

const WRITERS: u64 = 4;
const DONE: u64 = u64::MAX;

pub struct Writers {
    pub committed: AtomicU64,
    /// They wait while they have committed this many.
    pub allowed: AtomicU64,
    port: u16,
    largest_transaction: u64,
}

/// Ends the writers, also when the test fails.
struct Finish<'a>(&'a Writers);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.allowed.store(DONE, SeqCst);
    }
}

impl Writers {
    pub fn new(source: &Db, port: u16, largest_transaction: u64) -> Self {
        source.execute(&format!(
            "CREATE TABLE counter (subject bigint PRIMARY KEY, n bigint); CREATE TABLE ledger (id text);
             INSERT INTO counter SELECT generate_series(1, 2 * {largest_transaction}), 0; GRANT ALL ON counter, ledger TO app"
        ));
        Self { committed: 0.into(), allowed: 0.into(), port, largest_transaction }
    }

    pub fn while_writing(&self, seed: u64, work: impl FnOnce()) {
        thread::scope(|scope| {
            let _finish = Finish(self);
            for writer in 1..=WRITERS {
                scope.spawn(move || self.write(Rng::with_seed(seed + (writer << 32))));
            }
            work();
        });
    }

    fn write(&self, mut random: Rng) {
        let connect =
            || Client::connect(&format!("host=127.0.0.1 port={} user=app dbname=postgres", self.port), NoTls).ok();
        let mut client = wait_within(LONG, "the source", connect);
        while self.allowed.load(SeqCst) != DONE {
            wait_within(LONG, "a turn", || (self.committed.load(SeqCst) < self.allowed.load(SeqCst)).then_some(()));
            let (sql, commits) = self.transaction(&mut random);
            match client.batch_execute(&sql).map_err(SqlError::from) {
                Ok(()) => drop(self.committed.fetch_add(commits, SeqCst)),
                Err(error) => {
                    // Only a lost server may fail a writer.
                    assert!(error.sqlstate.is_empty() || error.sqlstate.starts_with("57"), "{error:?}");
                    client = wait_within(LONG, "the source", connect);
                }
            }
        }
    }

    /// The statements, and how many events they commit.
    fn transaction(&self, random: &mut Rng) -> (String, u64) {
        let (count, subject) = (random.u64(1..=self.largest_transaction), random.u64(1..=2 * self.largest_transaction));
        let emit = format!(
            "WITH raised AS (UPDATE counter SET n = n + {count} WHERE subject = {subject} RETURNING n)
             INSERT INTO ledger SELECT webhooks.emit('order.paid', json_build_array({subject}, i), subject => '{subject}')
             FROM raised, generate_series(n - {count} + 1, n) i"
        );
        let pause = "SELECT pg_sleep(random() / 50)";
        match random.u8(..6) {
            0 => (format!("BEGIN; {emit}; {pause}; ROLLBACK"), 0),
            1 => (format!("BEGIN; SAVEPOINT s; {emit}; ROLLBACK TO s; {emit}; COMMIT"), count),
            2 => (format!("BEGIN; SELECT pg_current_xact_id(); {pause}; {emit}; COMMIT"), count),
            3 => (format!("BEGIN; SET LOCAL synchronous_commit = off; {emit}; COMMIT"), count),
            _ => (format!("BEGIN; {emit}; {pause}; COMMIT"), count),
        }
    }
}
