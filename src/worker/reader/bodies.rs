//! Reads events as request bodies. One that goes to many endpoints is read and held once.

use crate::delivery::envelope::{Body, Event};
use crate::delivery::planner::Row;
use crate::id::{self, Id};
use crate::postgres::datum::{Text, Time};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Weak};

#[derive(Default)]
pub struct Bodies {
    /// Those that the planner counts once, for as long as a job holds them.
    shared: FxHashMap<Id, Weak<Body>>,
    alive_when_pruned: usize,
}

impl Bodies {
    /// An event that was erased is left out.
    pub fn load(&mut self, rows: &[&Row]) -> FxHashMap<Id, Arc<Body>> {
        if self.shared.len() > 1024 + 2 * self.alive_when_pruned {
            self.shared.retain(|_, body| body.strong_count() > 0);
            self.alive_when_pruned = self.shared.len();
        }
        let (mut bodies, mut missing) =
            (FxHashMap::with_capacity_and_hasher(rows.len(), Default::default()), Vec::new());
        for row in rows {
            match row.shares_payload().then(|| self.shared.get(&row.event_id)?.upgrade()).flatten() {
                Some(body) => drop(bodies.insert(row.event_id, body)),
                None => missing.push(row.event_id),
            }
        }
        if !missing.is_empty() {
            bodies.extend(read(&missing));
        }
        for row in rows.iter().filter(|row| row.shares_payload()) {
            self.shared.extend(bodies.get(&row.event_id).map(|body| (row.event_id, Arc::downgrade(body))));
        }
        bodies
    }
}

fn read(ids: &Vec<Id>) -> Vec<(Id, Arc<Body>)> {
    query!("events").rows(&[ids], |row| {
        let (id, kind, schema_version): (Id, Text, Text) = (row.next(), row.next(), row.next());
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
        (id, Arc::new(Body::new(&event)))
    })
}
