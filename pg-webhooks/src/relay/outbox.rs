//! The source's side: the functions of `source.sql`.

use super::batch::{Batch, Progress, Receipt};
use super::call::{Argument, Failure, call};
use super::hub::Record;
use crate::connection::Target;
use crate::source;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio_postgres::config::Host;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, Row};

/// A batch ends with the event that reaches this.
const MAX_BYTES: i32 = 4 << 20;

pub struct Outbox {
    client: Client,
    host: String,
}

pub struct Description {
    pub identity: Value,
    pub server_run: String,
    pub set_aside: i64,
}

impl Outbox {
    pub async fn connect(target: &Target) -> Result<Self> {
        Ok(Self { client: target.connect().await?, host: hosts_and_ports(&target.config) })
    }

    pub async fn describe(&self) -> Result<Description> {
        let row = match self.call("SELECT * FROM webhooks_outbox.describe()", &[]).await {
            Err(failure) if matches!(failure.sqlstate(), "3F000" | "42883") => {
                bail!("the source has no outbox: run the output of \"pg-webhooks source-sql\" there")
            }
            row => row.context("could not reach the source's outbox")?,
        };
        let version: i32 = row.try_get("version")?;
        ensure!(
            version == source::VERSION,
            "the source's outbox has version {version}, and this relay needs {}: \
             use the newest program, and run the output of its \"source-sql\" there",
            source::VERSION
        );
        let mut identity: Value = row.get("identity");
        identity["host"] = self.host.clone().into();
        Ok(Description { identity, server_run: row.get("server_run"), set_aside: row.get("set_aside") })
    }

    /// `None` if the outbox has gone back in time, and so has a new identity now.
    pub async fn attach(&self, Record { hub, batches, last_batch, .. }: &Record) -> Result<Option<Progress>> {
        let has_last_batch = !last_batch.ids.is_empty();
        let arguments: [Argument; 3] = [(hub, Type::TEXT), (batches, Type::INT8), (&has_last_batch, Type::BOOL)];
        let row = self.call("SELECT webhooks_outbox.attach($1, $2, $3)", &arguments).await;
        let batches: Option<i64> = row.context("could not take events from the source")?.get(0);
        Ok(batches.map(|batches| Progress { hub: hub.clone(), batches }))
    }

    pub async fn read(&self, place: Option<&Value>, max_rows: i32) -> Result<Batch> {
        let sql = "SELECT * FROM webhooks_outbox.read($1, $2, $3)";
        let row = self.call(sql, &[(&place, Type::JSONB), (&max_rows, Type::INT4), (&MAX_BYTES, Type::INT4)]).await;
        row.map(Batch).context("could not read the source's outbox")
    }

    pub async fn clear(&self, progress: &Progress, Receipt { numbers, ids, reasons }: &Receipt) -> Result<()> {
        if !ids.is_empty() {
            let sql = "SELECT webhooks_outbox.clear($1, $2, $3, $4, $5)";
            let arguments: [Argument; 5] = [
                (&progress.hub, Type::TEXT),
                (&progress.batches, Type::INT8),
                (numbers, Type::INT8_ARRAY),
                (ids, Type::TEXT_ARRAY),
                (reasons, Type::TEXT_ARRAY),
            ];
            self.call(sql, &arguments).await.context("could not clear the source's outbox")?;
        }
        Ok(())
    }

    async fn call(&self, sql: &str, arguments: &[Argument<'_>]) -> Result<Row, Failure> {
        call("source", &self.client, sql, arguments).await
    }
}

/// A physical clone differs from its original in nothing else. Letter case and the order of several hosts do not count.
fn hosts_and_ports(config: &Config) -> String {
    let names = config.get_hosts().iter().map(|host| match host {
        Host::Tcp(name) => name.to_lowercase(),
        Host::Unix(directory) => directory.display().to_string(),
    });
    let addresses = config.get_hostaddrs().iter().map(ToString::to_string);
    let ports = || config.get_ports().iter().cycle().chain(std::iter::repeat(&5432));
    let pairs = names.zip(ports()).chain(addresses.zip(ports()));
    let mut hosts: Vec<_> = pairs.map(|(host, port)| format!("{host}:{port}")).collect();
    hosts.sort();
    hosts.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_known_by_its_hosts_however_they_are_written() {
        let hosts = |keywords: &str| hosts_and_ports(&keywords.parse().unwrap());
        assert_eq!(hosts("host=DB.example"), "db.example:5432");
        assert_eq!(hosts("host=b,a port=6432"), "a:6432,b:6432");
        assert_eq!(hosts("host=b,a port=1,2"), hosts("host=a,b port=2,1"));
        assert_ne!(hosts("host=a hostaddr=127.0.0.1"), hosts("host=a hostaddr=127.0.0.2"));
    }
}
