//! The stretch of time that a chart shows.

use super::rows::{Bucket, Time};
use super::visit::Visit;
use crate::serve::database::Query;
use jiff::Timestamp;

#[derive(Clone, Copy)]
pub struct Period {
    pub name: &'static str,
    pub label: &'static str,
    pub bucket_seconds: i64,
    pub buckets: i64,
}

pub const HOUR: Period = Period { name: "hour", label: "Hour", bucket_seconds: 60, buckets: 60 };
pub const DAY: Period = Period { name: "day", label: "Day", bucket_seconds: 3600, buckets: 24 };
pub const MONTH: Period = Period { name: "month", label: "Month", bucket_seconds: 12 * 3600, buckets: 60 };
pub const PERIODS: [Period; 3] = [HOUR, DAY, MONTH];

impl Period {
    pub fn chosen(visit: &Visit, usual: Self) -> Self {
        PERIODS.into_iter().find(|period| period.name == visit.fields.get("period")).unwrap_or(usual)
    }

    /// The activity of what the path names, which is all accounts on the operator's pages.
    pub fn query(self, visit: &Visit) -> Query {
        let mut query =
            Query::new("SELECT * FROM webhooks.activity(bucket => $1::interval, since => now() - $2::interval")
                .bind("period", format!("{} seconds", self.bucket_seconds))
                .bind("period", format!("{} seconds", self.bucket_seconds * (self.buckets - 1)));
        query = match visit.named("account") {
            Some(account) => query.push(", account => ").push_value("account", account),
            None => query.push(", all_accounts => true"),
        };
        if let Some(endpoint) = visit.named("endpoint") {
            query = query.push(", endpoint => ").push_value("endpoint", endpoint);
        }
        query.push(")")
    }

    /// Every bucket's start, oldest first, with its counts unless it was idle.
    pub fn slots(self, now: Time, activity: &[Bucket]) -> Vec<(Time, Option<&Bucket>)> {
        let last = now.0.as_second() / self.bucket_seconds;
        let starts =
            (last + 1 - self.buckets..=last).filter_map(|n| Timestamp::from_second(n * self.bucket_seconds).ok());
        starts.map(|start| (Time(start), activity.iter().find(|bucket| bucket.start.0 == start))).collect()
    }
}
