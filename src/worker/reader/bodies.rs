//! Reads events as request bodies. One that goes to many endpoints is read and held once.

use crate::delivery::envelope::{Body, Event};
use crate::delivery::planner::Row;
use crate::id::{self, Id};
use crate::postgres::datum::{Ctid, Text, Time};
use crate::postgres::spi;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Weak};

/// An event that was erased has no body.
pub type Found = FxHashMap<Id, Option<Arc<Body>>>;

#[derive(Default)]
pub struct Bodies {
    /// Those that the planner counts once, for as long as a job holds them.
    shared: FxHashMap<Id, Weak<Body>>,
    alive_when_pruned: usize,
}

impl Bodies {
    pub fn load(&mut self, rows: &[&Row]) -> Found {
        if self.shared.len() > 1024 + 2 * self.alive_when_pruned {
            self.shared.retain(|_, body| body.strong_count() > 0);
            self.alive_when_pruned = self.shared.len();
        }
        let mut bodies = Found::with_capacity_and_hasher(rows.len(), Default::default());
        let mut places = Vec::new();
        for row in rows {
            let held = row.shares_payload().then(|| self.shared.get(&row.event_id)?.upgrade()).flatten();
            places.extend(row.event_ctid.filter(|_| held.is_none()).map(Ctid));
            bodies.insert(row.event_id, held);
        }
        if !places.is_empty() {
            query!("events_at").rows(&[&places], |row| keep_if_wanted(row, &mut bodies));
        }
        // An update, a restore or a rewrite of the table moves an event.
        let missing = Vec::from_iter(bodies.iter().filter(|(_, body)| body.is_none()).map(|(id, _)| *id));
        if !missing.is_empty() {
            query!("events").rows(&[&missing], |row| keep_if_wanted(row, &mut bodies));
        }
        for row in rows.iter().filter(|row| row.shares_payload()) {
            self.shared.extend(bodies[&row.event_id].as_ref().map(|body| (row.event_id, Arc::downgrade(body))));
        }
        bodies
    }
}

fn keep_if_wanted(row: &spi::Row, bodies: &mut Found) {
    let id: Id = row.next();
    let Some(body @ None) = bodies.get_mut(&id) else { return };
    let (kind, schema_version): (Text, Text) = (row.next(), row.next());
    let (Time(stored_at), state_version, data): (_, _, Text) = (row.next(), row.next(), row.next());
    let event = Event {
        id: &id,
        kind: &kind,
        schema_version: &schema_version,
        // A relayed event was stored later than it happened, and its id holds the time at its source.
        created_unix_micros: id::unix_micros(&id).unwrap_or(stored_at),
        state_version,
        data: &data,
    };
    *body = Some(Arc::new(Body::new(&event)));
}
