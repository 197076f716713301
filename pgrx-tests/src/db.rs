//! One session. Values come back as Postgres prints them, and a null as `NULL`.

mod calls;
mod error;
mod views;
mod watches;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use postgres::{Client, NoTls, SimpleQueryMessage};

pub use error::SqlError;

use crate::cluster::Address;
use crate::manual::read_file;
use crate::wait::{PATIENCE, poll};

pub const NULL: &str = "NULL";

/// Makes a SQL string literal.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// It reconnects by itself after the harness has restarted its cluster, and at no other time.
pub struct Db {
    address: Arc<Address>,
    config: postgres::Config,
    session: Mutex<Option<(u64, Client)>>,
    notices: Arc<Mutex<Vec<SqlError>>>,
}

impl Db {
    #[track_caller]
    pub(crate) fn connect(address: Arc<Address>, database: &str, user: &str) -> Self {
        let notices = Arc::<Mutex<Vec<SqlError>>>::default();
        let sink = notices.clone();
        let mut config = address.config(database, user);
        config.notice_callback(move |notice| sink.lock().push((&notice).into()));
        let db = Self { address, config, session: Mutex::default(), notices };
        drop(db.client());
        db
    }

    /// The driver's own client, for bound parameters and COPY.
    #[track_caller]
    pub fn client(&self) -> MappedMutexGuard<'_, Client> {
        self.try_client().expect("a connection")
    }

    fn try_client(&self) -> Result<MappedMutexGuard<'_, Client>, SqlError> {
        let incarnation = self.address.incarnation.load(Ordering::SeqCst);
        let mut session = self.session.lock();
        let client = match session.take() {
            Some((opened_in, client)) if opened_in == incarnation => client,
            _ => self.config.connect(NoTls)?,
        };
        Ok(MutexGuard::map(session, |session| &mut session.insert((incarnation, client)).1))
    }

    /// Runs one or more statements, and returns the rows of them all.
    pub fn try_rows(&self, sql: &str) -> Result<Vec<Vec<String>>, SqlError> {
        let messages = self.try_client()?.simple_query(sql)?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                let values = (0..row.len()).map(|index| row.get(index).unwrap_or(NULL).to_owned());
                Some(values.collect())
            }
            _ => None,
        });
        Ok(rows.collect())
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql:.2000}\nfailed with {error:#?}"),
        }
    }

    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.rows(sql);
    }

    /// Runs a script of the source tree that holds plain SQL, such as `examples/subscribers.sql`.
    #[track_caller]
    pub fn run_project_file(&self, relative: &str) {
        self.execute(&read_file(relative));
    }

    /// Each row as one string, its values joined by `|` as in `psql -At`.
    #[track_caller]
    pub fn lines(&self, sql: &str) -> Vec<String> {
        self.rows(sql).iter().map(|row| row.join("|")).collect()
    }

    /// The only row.
    #[track_caller]
    pub fn row(&self, sql: &str) -> Vec<String> {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql:.2000}\ngave {rows:?}");
        rows.remove(0)
    }

    /// The only row, its values joined by `|`.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.row(sql).join("|")
    }

    #[track_caller]
    pub fn int(&self, sql: &str) -> i64 {
        self.value(sql).parse().expect("an integer")
    }

    #[track_caller]
    pub fn float(&self, sql: &str) -> f64 {
        self.value(sql).parse().expect("a number")
    }

    #[track_caller]
    pub fn is_true(&self, sql: &str) -> bool {
        self.value(sql) == "t"
    }

    /// Counts the rows of a `FROM` clause, such as `webhooks.deliveries WHERE state = 'dead'`.
    #[track_caller]
    pub fn count(&self, from: &str) -> i64 {
        self.int(&format!("SELECT count(*) FROM {from}"))
    }

    /// The error that the statement must raise.
    #[track_caller]
    pub fn error(&self, sql: &str) -> SqlError {
        match self.try_rows(sql) {
            Ok(rows) => panic!("{sql:.2000}\nshould fail, and gave {rows:?}"),
            Err(error) => error,
        }
    }

    /// The notices and warnings that have arrived since the last call.
    pub fn take_notices(&self) -> Vec<SqlError> {
        std::mem::take(&mut self.notices.lock())
    }

    /// Waits until the query gives one true value.
    #[track_caller]
    pub fn wait_until(&self, sql: &str) {
        self.wait_for(sql, "t");
    }

    /// Waits until the query's rows, as `lines` joined by newlines, equal `expected`.
    #[track_caller]
    pub fn wait_for(&self, sql: &str, expected: &str) {
        self.wait_within(PATIENCE, sql, expected);
    }

    #[track_caller]
    pub fn wait_within(&self, limit: Duration, sql: &str, expected: &str) {
        let outcome = poll(limit, || {
            let found = self.lines(sql).join("\n");
            if found == expected { Ok(()) } else { Err(found) }
        });
        if let Err(last) = outcome {
            panic!("{sql}\nshould give {expected:?}, and after {limit:?} gives {last:?}");
        }
    }

    /// Waits until another process is waiting for a lock that this session holds.
    #[track_caller]
    pub fn wait_until_blocking(&self) {
        self.wait_until("SELECT EXISTS (SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid)))");
    }

    /// Runs `rival`, which must come to wait for this session's open transaction, and then ends that with `ending`.
    #[track_caller]
    pub fn race<T: Send>(&self, ending: &str, rival: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let rival = scope.spawn(rival);
            self.wait_until_blocking();
            self.execute(ending);
            rival.join().expect("a rival that passes")
        })
    }
}
