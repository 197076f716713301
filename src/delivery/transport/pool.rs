//! Idle connections by their thread and origin.

use super::connection::Connection;
use crate::delivery::destination::Origin;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

/// Firewalls forget quiet connections without a word, and a request on one would only time out.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// How long no connection is kept for a receiver that closes each without saying so.
const BYPASS: Duration = Duration::from_secs(10);

/// The most recently used connection is at the back.
type Idle = VecDeque<(Connection, Instant)>;

#[derive(Default)]
pub struct Pool {
    idle: FxHashMap<ThreadId, FxHashMap<Origin, Idle>>,
    bypassed_until: FxHashMap<Origin, Instant>,
    count: usize,
    limit: usize,
}

// Connections to close are handed back, so that the caller closes them outside its lock.
impl Pool {
    /// Another thread's connection is slower to use, but a new one could be more than the receiver allows.
    pub fn take(&mut self, origin: &Origin) -> Option<Connection> {
        let newest = |origins: &mut FxHashMap<Origin, Idle>| origins.get_mut(origin)?.pop_back();
        let own = self.idle.get_mut(&thread::current().id()).and_then(newest);
        let (connection, _) = own.or_else(|| self.idle.values_mut().find_map(newest))?;
        self.count -= 1;
        Some(connection)
    }

    pub fn put(&mut self, origin: &Origin, connection: Connection, now: Instant) -> Option<Connection> {
        if self.count >= self.limit || self.bypassed_until.contains_key(origin) {
            return Some(connection);
        }
        let idle = self.idle.entry(connection.home).or_default();
        match idle.get_mut(origin) {
            Some(connections) => connections.push_back((connection, now)),
            None => drop(idle.insert(origin.clone(), [(connection, now)].into())),
        }
        self.count += 1;
        None
    }

    pub fn bypass(&mut self, origin: &Origin, now: Instant) {
        self.bypassed_until.insert(origin.clone(), now + BYPASS);
    }

    /// Leaves an eighth of `limit` free, so that old connections cannot keep busy origins out.
    pub fn trim(&mut self, limit: usize, now: Instant) -> Vec<Connection> {
        self.limit = limit;
        self.bypassed_until.retain(|_, until| now < *until);
        let mut last_uses: Vec<_> =
            self.idle.values().flat_map(FxHashMap::values).flatten().map(|(_, last_use)| *last_use).collect();
        let kept = limit - limit / 8;
        let newest_surplus =
            (kept < last_uses.len()).then(|| *last_uses.select_nth_unstable_by(kept, |a, b| b.cmp(a)).1);
        let is_stale = |(_, last_use): &mut (Connection, Instant)| {
            Some(*last_use) <= newest_surplus || now.duration_since(*last_use) > MAX_IDLE
        };
        let mut closed = Vec::new();
        let mut close_stale = |connections: &mut Idle| {
            closed.extend(std::iter::from_fn(|| connections.pop_front_if(is_stale)).map(|(connection, _)| connection));
            !connections.is_empty()
        };
        self.idle.values_mut().for_each(|origins| origins.retain(|_, connections| close_stale(connections)));
        self.count -= closed.len();
        closed
    }
}
