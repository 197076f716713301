//! Connecting to Postgres with a URL that means what it does to libpq.

mod tls;
mod url;
mod verifier;

use anyhow::{Context, Result};
use std::fmt;
use std::path::Path;
use std::time::Duration;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::DbError;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

/// The last four are demands that the driver cannot meet. It refuses them by name, and so they are not ignored.
const ENVIRONMENT: [(&str, &str); 22] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcrl", "PGSSLCRL"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("gssencmode", "PGGSSENCMODE"),
    ("requirepeer", "PGREQUIREPEER"),
    ("require_auth", "PGREQUIREAUTH"),
];

/// A database to connect to. It displays without its password.
#[derive(Clone)]
pub struct Target {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Target {
    /// Call this yourself and not through clap, whose errors repeat the value with its password.
    pub fn parse(url: &str) -> Result<Self> {
        let mut parameters = url::parse(url).context("invalid database URL")?;
        for (name, variable) in ENVIRONMENT {
            if let Ok(value) = std::env::var(variable) {
                parameters.entry(name.into()).or_insert(value);
            }
        }
        parameters.retain(|_, value| !value.is_empty());
        let (ssl_mode, tls) = tls::take_from(&mut parameters)?;
        use_driver_names(&mut parameters);
        // The driver counts this in seconds, and libpq in milliseconds.
        let user_timeout = parameters.remove("tcp_user_timeout").map_or(Ok(30_000), |value| value.parse());
        // A peer that has vanished is noticed within about half a minute.
        let defaults = [
            ("application_name", "pg-webhooks"),
            ("connect_timeout", "5"),
            ("keepalives_idle", "15"),
            ("keepalives_interval", "5"),
        ];
        for (name, value) in defaults {
            parameters.entry(name.into()).or_insert(value.into());
        }
        let quoted = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
        let keywords: String = parameters.iter().map(|(name, value)| format!("{name}='{}' ", quoted(value))).collect();
        let mut config: Config = keywords.parse().context("invalid database URL")?;
        config.tcp_user_timeout(Duration::from_millis(user_timeout.context("invalid value for tcp_user_timeout")?));
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            config.host(if Path::new("/var/run/postgresql").exists() { "/var/run/postgresql" } else { "/tmp" });
        }
        let is_local =
            config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
        config.ssl_mode(if is_local { SslMode::Disable } else { ssl_mode });
        Ok(Self { config, tls })
    }

    /// The connection lasts as long as the client. Once it is lost, every call fails and `is_closed` is true.
    pub async fn connect(&self) -> Result<Client> {
        self.connect_with(drop).await
    }

    /// `on_notice` hears of each notice before the statement that caused it returns.
    pub async fn connect_with(&self, on_notice: impl Fn(DbError) + Send + 'static) -> Result<Client> {
        // The driver's own timeout leaves out the handshake.
        let hosts = self.config.get_hosts().len().max(1) as u32;
        let patience = self.config.get_connect_timeout().map_or(Duration::MAX, |each| *each * (hosts + 1));
        let connected = tokio::time::timeout(patience, self.config.connect(self.tls.clone())).await;
        let failure = || format!("could not connect to {self}");
        let (client, mut connection) = connected.with_context(failure)?.with_context(failure)?;
        tokio::spawn(async move {
            while let Some(Ok(message)) = std::future::poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notice(notice) = message {
                    on_notice(notice);
                }
            }
        });
        Ok(client)
    }
}

fn use_driver_names(parameters: &mut url::Parameters) {
    if let Some(count) = parameters.remove("keepalives_count") {
        parameters.insert("keepalives_retries".into(), count);
    }
    if let Some(wanted) = parameters.get_mut("target_session_attrs").filter(|wanted| *wanted == "primary") {
        *wanted = "read-write".into();
    }
    // It has no GSSAPI, so only a demand for that is an error.
    parameters.retain(|name, value| name != "gssencmode" || value == "require");
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let config = &self.config;
        let names = config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(directory) => directory.display().to_string(),
        });
        let hosts: Vec<_> = names.chain(config.get_hostaddrs().iter().map(ToString::to_string)).collect();
        let database = config.get_dbname().or(config.get_user()).unwrap_or_default();
        write!(out, "database {database:?} at {}", hosts.join(","))
    }
}
