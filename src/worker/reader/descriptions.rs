//! What the tables say of endpoints. It is read after their rows, so that it is no older than they are.

use crate::delivery::planner::{Batching, Description};
use crate::id::EndpointKey;
use crate::postgres::datum::Time;
use crate::settings;
use rustc_hash::FxHashMap;
use std::time::{Duration, SystemTime};

#[derive(Default)]
pub struct Descriptions {
    pub for_planner: FxHashMap<EndpointKey, Description>,
    /// The error for a row that was queued before the endpoint last stopped, and when its secret last changed.
    details: FxHashMap<EndpointKey, (String, Option<Time>)>,
}

impl Descriptions {
    pub fn read(endpoints: &Vec<EndpointKey>) -> Self {
        let (mut descriptions, now) = (Self::default(), Time::from(SystemTime::now()));
        query!("descriptions", until_updated: "0.1.0/descriptions").rows(&[endpoints], |row| {
            let endpoint = row.next();
            let description = Description {
                account: row.next(),
                is_held: row.next::<bool>() || !settings::ENABLED.get(),
                is_stopped: row.next(),
                epoch: row.next(),
                max_concurrency: row.next::<i32>() as u32,
                spacing: Duration::from_secs_f64(row.next()),
                batching: Batching { size: row.next::<i32>() as u16, wait: Duration::from_secs_f64(row.next()) },
                since_last_attempt: row.next::<Option<Time>>().map(|at| at.until(now)),
                last_attempt_succeeded: row.next(),
            };
            descriptions.for_planner.insert(endpoint, description);
            descriptions.details.insert(endpoint, (row.next(), row.next()));
        });
        descriptions
    }

    pub fn stop_reason(&self, endpoint: EndpointKey) -> &str {
        &self.details[&endpoint].0
    }

    pub fn secret_updated_at(&self, endpoint: EndpointKey) -> Option<Time> {
        self.details[&endpoint].1
    }

    pub fn held(&self) -> Vec<EndpointKey> {
        let held = self.for_planner.iter().filter(|(_, description)| description.is_held && !description.is_stopped);
        held.map(|(endpoint, _)| *endpoint).collect()
    }
}
