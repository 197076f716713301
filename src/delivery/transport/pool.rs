//! Idle connections by origin.

use super::connection::Connection;
use crate::delivery::destination::Origin;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Firewalls forget quiet connections without a word, and a request on one would only time out.
const MAX_IDLE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pool {
    /// The most recently used connection is at the back.
    idle: FxHashMap<Origin, VecDeque<(Connection, Instant)>>,
    count: usize,
    limit: usize,
}

// Connections to close are handed back, so that the caller closes them outside its lock.
impl Pool {
    pub fn take(&mut self, origin: &Origin) -> Option<Connection> {
        let (connection, _) = self.idle.get_mut(origin)?.pop_back()?;
        self.count -= 1;
        Some(connection)
    }

    pub fn put(&mut self, origin: &Origin, connection: Connection, now: Instant) -> Option<Connection> {
        if self.count >= self.limit {
            return Some(connection);
        }
        match self.idle.get_mut(origin) {
            Some(connections) => connections.push_back((connection, now)),
            None => drop(self.idle.insert(origin.clone(), [(connection, now)].into())),
        }
        self.count += 1;
        None
    }

    /// Leaves an eighth of `limit` free, so that old connections cannot keep busy origins out.
    pub fn trim(&mut self, limit: usize, now: Instant) -> Vec<Connection> {
        self.limit = limit;
        let mut last_uses: Vec<_> = self.idle.values().flatten().map(|(_, last_use)| *last_use).collect();
        last_uses.sort_unstable_by(|a, b| b.cmp(a));
        let newest_surplus = last_uses.get(limit - limit / 8).copied();
        let is_stale = |(_, last_use): &mut (Connection, Instant)| {
            Some(*last_use) <= newest_surplus || now.duration_since(*last_use) > MAX_IDLE
        };
        let mut closed = Vec::new();
        self.idle.retain(|_, connections| {
            closed.extend(std::iter::from_fn(|| connections.pop_front_if(is_stale)).map(|(connection, _)| connection));
            !connections.is_empty()
        });
        self.count -= closed.len();
        closed
    }
}
