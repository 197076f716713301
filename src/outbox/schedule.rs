//! Events that wait for their time. Each is stored at once, and gets its deliveries and its version then.
//!
//! Accounts are spread over buckets, which take turns, so one account's million events do not go before all others.

use super::{Delivery, digest, next_state_version, routing_to, wakeup};
use crate::board;
use crate::id::{EndpointKey, Id};
use crate::postgres::datum::{Text, Time};
use crate::postgres::error::Result;
use crate::postgres::extension;
use crate::postgres::inserter::Inserter;
use crate::postgres::spi::Row;
use crate::routing::labels::Labels;
use std::collections::BTreeMap;
use std::time::SystemTime;

/// Stands on the board for the waiting events, as an endpoint's key does for its queue.
pub const KEY: EndpointKey = -1;

/// Buckets are stored, so this must never change.
const BUCKETS: i32 = 256;
const STEP: usize = 200;
/// The worker reads nothing during a step, so one ends after the event that brings it to this many deliveries.
const STEP_DELIVERIES: usize = 1000;

thread_local! {
    static SCHEDULED: Inserter = const { Inserter::new(c"scheduled", &[c"send_at", c"emitted_at", c"event_id", c"bucket", c"source_time"]) };
}

/// In a bucket, events for the same moment keep the order in which they were emitted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    bucket: i32,
    send_at: Time,
    emitted_at: Time,
}

/// The earliest of the places that it was given in each bucket.
#[derive(Default)]
pub struct Places(BTreeMap<i32, Place>);

#[derive(Default)]
pub struct Step {
    /// Where to go on, in the buckets that have more.
    pub next: Places,
    /// Events that another transaction has locked.
    pub locked: Places,
    /// The bucket whose turn is next.
    pub next_bucket: i32,
}

impl Place {
    fn read(row: &Row) -> Self {
        Self { bucket: row.next(), send_at: row.next(), emitted_at: row.next() }
    }

    fn columns(places: &[Self]) -> (Vec<i32>, Vec<Time>, Vec<Time>) {
        places.iter().map(|place| (place.bucket, place.send_at, place.emitted_at)).collect()
    }
}

impl Places {
    fn add(&mut self, place: Place) {
        self.0.entry(place.bucket).and_modify(|known| *known = place.min(*known)).or_insert(place);
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_values().for_each(|place| self.add(place));
    }

    pub fn remove(&mut self, places: &[Place]) {
        places.iter().for_each(|place| _ = self.0.remove(&place.bucket));
    }

    pub fn earliest(&self) -> Option<Time> {
        self.0.values().map(|place| place.send_at).min()
    }

    /// In the order of their turns.
    pub fn due(&self, now: Time, first_bucket: i32) -> Vec<Place> {
        let in_turn = self.0.range(first_bucket..).chain(self.0.range(..first_bucket));
        in_turn.map(|(_, place)| *place).filter(|place| place.send_at <= now).collect()
    }
}

sql_functions! {
    fn schedule_bucket(account: Text) -> Result<i32> {
        Ok(bucket_of(&account))
    }
}

fn bucket_of(account: &str) -> i32 {
    digest(account).rem_euclid(BUCKETS.into()) as i32
}

pub(super) fn add(event: Id, account: &str, send_at: Time, source_time: Option<Time>) {
    SCHEDULED.with(|table| table.insert(&[&send_at, &board::unique_time(), &event, &bucket_of(account), &source_time]));
    wakeup::queued(KEY, send_at);
}

/// A restore may not have loaded their events or subscriptions yet. Claiming the database tells the worker to look again.
fn must_wait() -> bool {
    !extension::is_updated() || query!("is_copy").first(&[]) == Some(true)
}

/// Each bucket's first event at or after a time.
pub fn heads(since: Time) -> Places {
    let mut heads = Places::default();
    if !must_wait() {
        query!("scheduled_heads").rows(&[&BUCKETS, &since], |row| heads.add(Place::read(row)));
    }
    heads
}

/// Queues some of the events that are due, in equal shares from a place in each of some buckets. It waits for no lock.
pub fn release(from: &[Place]) -> Step {
    let mut step = Step::default();
    if must_wait() {
        return step;
    }
    let (share, (buckets, times, emitted)) = (STEP.div_ceil(from.len()), Place::columns(from));
    let found = query!("scheduled")
        .rows(&[&buckets, &times, &emitted, &(share as i32 + 1)], |row| (Place::read(row), row.next::<Id>()));
    let (now, mut waiting) = (Time::from(SystemTime::now()), Vec::new());
    for events in found.chunk_by(|(one, _), (other, _)| one.bucket == other.bucket) {
        let due = events.partition_point(|(place, _)| place.send_at <= now).min(share);
        waiting.extend_from_slice(&events[..due]);
        events.get(due).inspect(|(place, _)| step.next.add(*place));
    }
    if waiting.is_empty() {
        return step;
    }
    let (mut done, mut versions, mut places) = (Vec::new(), Vec::new(), Vec::new());
    let (mut waiting, mut deliveries) = (waiting.iter(), 0);
    query!("lock_scheduled").rows(&[&Vec::from_iter(waiting.clone().map(|(_, id)| *id))], |row| {
        let &(place, event_id) = waiting.next().expect("a row for each id");
        if deliveries >= STEP_DELIVERIES {
            return step.next.add(place);
        }
        step.next_bucket = place.bucket + 1;
        if row.next() {
            return step.locked.add(place);
        }
        // One that was retracted or erased has no account here.
        let version = row.next::<Option<Text>>().and_then(|account| {
            let (kind, subject, labels): (Text, Option<Text>, Option<Text>) = (row.next(), row.next(), row.next());
            let labels = labels.and_then(|json| Labels::parse(&json).ok()).unwrap_or_default();
            let delivery =
                Delivery { event_id, event_ctid: None, subject: subject.as_deref(), size: row.next(), replay_of: None };
            let routing = routing_to(&account, &kind, row.next());
            let version = (routing.versioned && subject.is_some()).then(next_state_version);
            deliveries += delivery.enqueue_all(&routing, &labels, board::unique_time());
            version
        });
        done.push(event_id);
        versions.push(version);
        places.push(place);
    });
    let (buckets, times, emitted) = Place::columns(&places);
    query!("released").run(&[&done, &versions, &buckets, &times, &emitted]);
    step
}
