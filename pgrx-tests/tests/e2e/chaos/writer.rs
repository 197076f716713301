//! Transactions that emit, and end in every way that a transaction can.

use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use webhooks_e2e::{Db, wait_within};

use super::{LONG, Run};

impl Run {
    pub fn write(&self, db: &Db, mut random: Rng) {
        while !self.done.load(SeqCst) {
            wait_within(LONG, "a turn", || {
                (self.done.load(SeqCst) || self.committed.load(SeqCst) < self.allowed.load(SeqCst)).then_some(())
            });
            let (steps, commits) = self.transaction(&mut random);
            match steps.iter().try_for_each(|step| db.try_rows(step).map(drop)) {
                Ok(()) => drop(self.committed.fetch_add(commits, SeqCst)),
                Err(error) => {
                    // Only a lost server may fail a writer.
                    assert!(error.sqlstate.is_empty() || error.sqlstate.starts_with("57"), "{error:?}");
                    wait_within(LONG, "the server", || db.try_rows("SELECT").ok());
                }
            }
        }
    }

    pub fn commit_what_crashes_left_prepared(&self) {
        for name in self.fx.db.lines("SELECT gid FROM pg_prepared_xacts") {
            self.fx.db.execute(&format!("COMMIT PREPARED '{name}'"));
        }
    }

    /// The queries to send in turn, and how many events they commit.
    fn transaction(&self, random: &mut Rng) -> (Vec<String>, u64) {
        let count = random.u64(1..=self.plan.largest_transaction);
        let emit = || {
            let first = self.last_number.fetch_add(count, SeqCst) + 1;
            format!(
                "INSERT INTO ledger SELECT n FROM generate_series({first}, {}) n
                 WHERE webhooks.emit('order.paid', to_json(n), subject => (n % 500)::text) IS NOT NULL",
                first + count - 1
            )
        };
        let name = format!("'{}'", random.u64(..));
        let prepare = || format!("BEGIN; {}; PREPARE TRANSACTION {name}", emit());
        match random.u8(..8) {
            0 => (vec![format!("BEGIN; {}; ROLLBACK", emit())], 0),
            1 => (vec![format!("BEGIN; SAVEPOINT s; {}; ROLLBACK TO s; {}; COMMIT", emit(), emit())], count),
            2 => (vec![prepare(), format!("COMMIT PREPARED {name}")], count),
            3 => (vec![prepare(), format!("ROLLBACK PREPARED {name}")], 0),
            4 | 5 => (vec![format!("BEGIN; SET LOCAL synchronous_commit = off; {}; COMMIT", emit())], count),
            _ => (vec![format!("BEGIN; {}; SELECT pg_sleep(random() / 200); COMMIT", emit())], count),
        }
    }
}
