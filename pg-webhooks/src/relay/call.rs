//! One function call as one transaction, in one round trip, and with nothing left in a pooled session.

use std::fmt;
use std::pin::pin;
use std::time::Duration;
use tokio::time::timeout;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};
use tracing::{info, warn};

/// Whatever the defaults are, a commit must outlast a failover, and reading must not fail the application's
/// serializable transactions. A relay that hangs just before its `COMMIT` keeps its locks, and with them the
/// standby relay waiting, until the timeout.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on; \
    SET LOCAL idle_in_transaction_session_timeout = '5 s'";

const SILENT_WAIT: Duration = Duration::from_secs(5);

pub type Argument<'a> = (&'a (dyn ToSql + Sync), Type);

/// It has no timeout. A commit that waits for a standby outlives its client, so each retry would use up a connection.
pub async fn call(side: &str, client: &Client, sql: &str, arguments: &[Argument<'_>]) -> Result<Row, Failure> {
    let mut answer = pin!(transact(client, sql, arguments));
    if let Ok(answer) = timeout(SILENT_WAIT, &mut answer).await {
        return answer;
    }
    warn!(
        "the {side} has not answered for {SILENT_WAIT:?}; still waiting: \
         its pg_stat_activity shows whether for a lock or a synchronous standby"
    );
    answer.await.inspect(|_| info!("the {side} has answered"))
}

async fn transact(client: &Client, sql: &str, arguments: &[Argument<'_>]) -> Result<Row, Failure> {
    let (begun, row, committed) = tokio::join!(
        biased;
        client.batch_execute(BEGIN),
        client.query_typed_one(sql, arguments),
        client.batch_execute("COMMIT"),
    );
    begun.and(row).and_then(|row| committed.map(|()| row)).map_err(Failure)
}

/// Displays without the error's detail, which can quote a payload.
#[derive(Debug)]
pub struct Failure(tokio_postgres::Error);

impl Failure {
    pub fn sqlstate(&self) -> &str {
        self.0.code().map_or("", |state| state.code())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(error) = self.0.as_db_error() else { return self.0.fmt(out) };
        out.write_str(error.message())?;
        error.hint().map_or(Ok(()), |hint| write!(out, " ({hint})"))
    }
}

impl std::error::Error for Failure {}
