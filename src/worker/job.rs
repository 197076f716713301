//! A queued delivery on its way through the worker.

use crate::delivery::attempt::{Outcome, Target};
use crate::delivery::budget::Reservation;
use crate::delivery::envelope::Body;
use crate::delivery::profile::Profile;
use crate::delivery::sender;
use crate::delivery::signature::Message;
use crate::id::{EndpointKey, Id};
use crate::postgres::datum::Time;
use crate::postgres::spi::Row;
use std::sync::Arc;

/// A row of the queue.
#[derive(Clone, Copy)]
pub struct Queued {
    pub endpoint: EndpointKey,
    pub id: Id,
    pub event_id: Id,
    pub created_at: Time,
    pub due_at: Time,
    pub lane: Option<i64>,
    pub revision: i32,
    pub epoch: i32,
    pub size: i32,
    pub attempts: i16,
    pub envelope: bool,
}

pub struct Job {
    pub queued: Queued,
    pub target: Arc<Target>,
    pub body: Arc<Body>,
    pub _memory: Reservation,
}

pub struct Receipt {
    pub queued: Queued,
    /// Missing when the delivery ended before it became a job.
    pub profile: Option<Arc<Profile>>,
}

impl Queued {
    pub fn read(row: &Row) -> Self {
        Self {
            endpoint: row.next(),
            id: row.next(),
            event_id: row.next(),
            created_at: row.next(),
            due_at: row.next(),
            lane: row.next(),
            revision: row.next(),
            epoch: row.next(),
            size: row.next(),
            attempts: row.next(),
            envelope: row.next(),
        }
    }

    pub fn refused(self, reason: &str) -> (Receipt, Outcome) {
        (Receipt { queued: self, profile: None }, Outcome::Refused(reason.to_owned()))
    }
}

impl sender::Job for Job {
    type Receipt = Receipt;

    async fn run(&self) -> Outcome {
        let Queued { id, event_id, envelope, .. } = &self.queued;
        self.target.send(&Message { event_id, delivery_id: id, body: self.body.bytes(*envelope) }).await
    }

    fn into_receipt(self) -> Receipt {
        Receipt { queued: self.queued, profile: Some(self.target.profile.clone()) }
    }

    fn is_awaited(&self) -> bool {
        self.queued.lane.is_some()
    }
}
