//! What the tables say of an endpoint. It is read after the endpoint's rows, so that it is no older than they are.

use crate::delivery::scheduler::Limits;
use crate::id::EndpointKey;
use crate::postgres::datum::Time;
use crate::settings;
use rustc_hash::FxHashMap;
use std::time::Duration;

pub struct Standing {
    pub held: bool,
    pub stopped: bool,
    /// The error for a row that was queued before the endpoint last stopped.
    pub stop_reason: String,
    pub epoch: i32,
    pub limits: Limits,
    pub secret_updated_at: Option<Time>,
}

pub fn read(endpoints: &Vec<EndpointKey>) -> FxHashMap<EndpointKey, Standing> {
    let rows = query!("standings").rows(&[endpoints], |row| {
        let endpoint = row.next();
        let standing = Standing {
            held: row.next::<bool>() || !settings::ENABLED.get(),
            stopped: row.next(),
            stop_reason: row.next(),
            epoch: row.next(),
            limits: Limits { max_concurrency: row.next::<i32>() as u32, spacing: Duration::from_secs_f64(row.next()) },
            secret_updated_at: row.next(),
        };
        (endpoint, standing)
    });
    rows.into_iter().collect()
}
