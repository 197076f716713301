//! The one way in: an event and its deliveries become rows in the writer's transaction.

mod routes;
pub mod schedule;
pub mod standby;
pub mod wakeup;

pub use routes::{Route, Routing, routing, routing_changed, routing_to};

use crate::board;
use crate::id::{self, Id};
use crate::postgres::datum::{Ctid, Jsonb, Time};
use crate::postgres::inserter::Inserter;
use crate::postgres::privilege::as_extension;
use crate::postgres::{catalog, extension};
use crate::routing::labels::Labels;
use sha2::{Digest, Sha256};
use std::ffi::CStr;

/// Both go in one index entry, which holds about 2,700 bytes.
pub const MAX_ACCOUNT_BYTES: usize = 512;
pub const MAX_SUBJECT_BYTES: usize = 1024;

const EVENT_COLUMNS: &[&CStr] = &[
    c"created_at",
    c"state_version",
    c"id",
    c"account",
    c"type",
    c"schema_version",
    c"subject",
    c"idempotency_key",
    c"labels",
    c"data",
    c"retracted_at",
    c"only_endpoint",
    c"is_scheduled",
    c"is_relayed",
];
const QUEUE_COLUMNS: &[&CStr] = &[
    c"created_at",
    c"due_at",
    c"lane",
    c"endpoint",
    c"revision",
    c"epoch",
    c"size",
    c"attempts",
    c"envelope",
    c"id",
    c"event_id",
    c"replay_of",
    c"event_ctid",
];

thread_local! {
    static EVENT: Inserter = const { Inserter::new(c"event", EVENT_COLUMNS) };
    static QUEUE: Inserter = const { Inserter::new(c"queue", QUEUE_COLUMNS) };
}

pub struct Event<'a> {
    pub id: Id,
    pub created_at: Time,
    pub account: &'a str,
    pub data: &'a str,
    pub subject: Option<&'a str>,
    pub labels: Option<(Jsonb, Labels)>,
    pub idempotency_key: Option<&'a str>,
    /// Whatever its type is.
    pub is_versioned: bool,
    pub is_scheduled: bool,
    /// When a relayed event was emitted, by its source's clock.
    pub source_time: Option<Time>,
}

pub struct Delivery<'a> {
    pub event_id: Id,
    pub event_ctid: Option<Ctid>,
    pub subject: Option<&'a str>,
    pub size: i32,
    pub replay_of: Option<Id>,
}

impl<'a> Event<'a> {
    pub fn new(account: &'a str, data: &'a str, subject: Option<&'a str>) -> Self {
        let created_at = board::unique_time();
        let id = id::new(id::EVENT, created_at.0);
        Self {
            id,
            created_at,
            account,
            data,
            subject,
            labels: None,
            idempotency_key: None,
            is_versioned: false,
            is_scheduled: false,
            source_time: None,
        }
    }

    /// It then counts as having happened at that time, unless that has passed.
    pub fn schedule(&mut self, send_at: Time) {
        if send_at > self.created_at {
            (self.id, self.created_at, self.is_scheduled) = (id::new(id::EVENT, send_at.0), send_at, true);
        }
    }

    pub fn store(self, routing: &Routing) {
        wakeup::visit();
        let (stored_labels, labels) = self.labels.unzip();
        let state_version = ((routing.versioned || self.is_versioned) && !self.is_scheduled).then(next_state_version);
        let place = EVENT.with(|table| {
            table.insert(&[
                &self.created_at,
                &state_version,
                &self.id,
                &self.account,
                &routing.name,
                &routing.schema_version,
                &self.subject,
                &self.idempotency_key,
                &stored_labels,
                &self.data,
                &None::<Time>,
                &routing.only_endpoint,
                &self.is_scheduled.then_some(true),
                &self.source_time.map(|_| true),
            ])
        });
        if self.is_scheduled {
            return schedule::add(self.id, self.account, self.created_at, self.source_time);
        }
        let delivery = Delivery {
            event_id: self.id,
            event_ctid: place.filter(|_| extension::is_updated()),
            subject: self.subject,
            size: self.data.len() as i32,
            replay_of: None,
        };
        delivery.enqueue_all(routing, &labels.unwrap_or_default(), self.created_at);
    }
}

impl Delivery<'_> {
    /// Returns how many endpoints get it.
    fn enqueue_all(&self, routing: &Routing, labels: &Labels, at: Time) -> usize {
        let mut count = 0;
        for subscriber in routing.subscribers.iter().filter(|subscriber| subscriber.is_active) {
            if routing.only_endpoint.is_some() || routing.matches(subscriber, self.subject, labels) {
                self.enqueue(&subscriber.route, at);
                count += 1;
            }
        }
        count
    }

    pub fn enqueue(&self, route: &Route, at: Time) -> Id {
        let id = id::new(id::DELIVERY, at.0);
        let lane = route.ordered.then(|| digest(self.subject.unwrap_or_default()));
        let (created_at, due_at, attempts) = (at, at, 0_i16);
        QUEUE.with(|table| {
            table.insert(&[
                &created_at,
                &due_at,
                &lane,
                &route.endpoint,
                &route.revision,
                &route.epoch,
                &self.size,
                &attempts,
                &route.envelope,
                &id,
                &self.event_id,
                &self.replay_of,
                &self.event_ctid,
            ]);
        });
        wakeup::queued(route.endpoint, at);
        id
    }
}

/// Never below the clock, so it passes the versions that another server gave out and this one never heard of.
/// Not `nextval`, which would replace the id that the application reads with `lastval()`.
fn next_state_version() -> i64 {
    as_extension(|| {
        catalog::one_at_a_time(catalog::internal_relation(c"state_version"), || {
            query!("next_state_version").first(&[&board::unique_time().0]).expect("a sequence has one row")
        })
    })
}

/// Is stored, so it must never change. Two subjects that shared a digest would only share a lane.
pub fn digest(text: &str) -> i64 {
    i64::from_be_bytes(*Sha256::digest(text).first_chunk().expect("a digest has 32 bytes"))
}
