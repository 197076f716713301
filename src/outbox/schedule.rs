//! Events that wait for their time. Each is stored at once, and gets its deliveries and its version then.

use super::{Delivery, next_state_version, routing_to, wakeup};
use crate::board;
use crate::id::{EndpointKey, Id};
use crate::postgres::datum::{Text, Time};
use crate::postgres::extension;
use crate::postgres::inserter::Inserter;
use crate::routing::labels::Labels;
use std::time::SystemTime;

/// Stands on the board for the waiting events, as an endpoint's key does for its queue.
pub const KEY: EndpointKey = -1;

const STEP: i32 = 200;
/// The worker reads nothing during a step, so one ends after the event that brings it to this many deliveries.
const STEP_DELIVERIES: usize = 1000;

thread_local! {
    static SCHEDULED: Inserter = const { Inserter::new(c"scheduled", &[c"send_at", c"emitted_at", c"event_id"]) };
}

/// Events for the same moment keep the order in which they were emitted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub send_at: Time,
    emitted_at: Time,
}

#[derive(Default)]
pub struct Step {
    pub next: Option<Place>,
    pub first_locked: Option<Place>,
}

impl From<Time> for Place {
    fn from(send_at: Time) -> Self {
        Self { send_at, emitted_at: Time(0) }
    }
}

pub(super) fn add(event: Id, send_at: Time) {
    SCHEDULED.with(|table| table.insert(&[&send_at, &board::unique_time(), &event]));
    wakeup::queued(KEY, send_at);
}

/// Queues some of the events that are due, from a place on. It waits for no lock.
pub fn release(from: Place) -> Step {
    // A restore may not have loaded their events or subscriptions yet. Claiming the database tells the worker to look again.
    if !extension::is_updated() || query!("is_copy").first(&[]) == Some(true) {
        return Step::default();
    }
    let mut waiting = query!("scheduled").rows(&[&from.send_at, &from.emitted_at, &(STEP + 1)], |row| {
        (Place { send_at: row.next(), emitted_at: row.next() }, row.next::<Id>())
    });
    let now = Time::from(SystemTime::now());
    let due = waiting.partition_point(|(place, _)| place.send_at <= now).min(STEP as usize);
    let mut step = Step { next: waiting.get(due).map(|(place, _)| *place), first_locked: None };
    waiting.truncate(due);
    if due == 0 {
        return step;
    }
    let (mut done, mut versions, mut places) = (Vec::new(), Vec::new(), Vec::new());
    let (mut waiting, mut deliveries) = (waiting.iter(), 0);
    query!("lock_scheduled").rows(&[&Vec::from_iter(waiting.clone().map(|(_, id)| *id))], |row| {
        let &(place, event_id) = waiting.next().expect("a row for each id");
        if deliveries >= STEP_DELIVERIES {
            step.next = step.next.into_iter().chain([place]).min();
            return;
        }
        if row.next() {
            step.first_locked.get_or_insert(place);
            return;
        }
        // One that was retracted or erased has no account here.
        let version = row.next::<Option<Text>>().and_then(|account| {
            let (kind, subject, labels): (Text, Option<Text>, Option<Text>) = (row.next(), row.next(), row.next());
            let labels = labels.and_then(|json| Labels::parse(&json).ok()).unwrap_or_default();
            let delivery = Delivery { event_id, subject: subject.as_deref(), size: row.next(), replay_of: None };
            let routing = routing_to(&account, &kind, row.next());
            let version = (routing.versioned && subject.is_some()).then(next_state_version);
            deliveries += delivery.enqueue_all(&routing, &labels, board::unique_time());
            version
        });
        done.push(event_id);
        versions.push(version);
        places.push(place);
    });
    let [times, emitted] = [|place: &Place| place.send_at, |place: &Place| place.emitted_at]
        .map(|time| Vec::from_iter(places.iter().map(time)));
    query!("released").run(&[&done, &versions, &times, &emitted]);
    step
}
