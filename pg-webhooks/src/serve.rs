//! `pg-webhooks serve`.

use crate::connection::Target;
use crate::stop::Stop;

#[derive(clap::Args)]
pub struct Options {
    /// The database that has the extension, as a postgres:// URL
    #[arg(long, env = "WEBHOOKS_DATABASE_URL", hide_env_values = true)]
    database_url: String,
}

pub async fn run(options: Options, stop: Stop) -> anyhow::Result<()> {
    let target = Target::parse(&options.database_url)?;
    let _client = target.connect().await?;
    tracing::info!("connected to {target}");
    stop.cancelled().await;
    Ok(())
}
