//! Idle connections by their thread and origin.

use super::connection::Connection;
use crate::delivery::destination::Origin;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

/// Firewalls forget quiet connections without a word, and a request on one would only time out.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// A connection that was used this lately is no spare.
const IN_DEMAND: Duration = Duration::from_millis(200);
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
    /// An origin's spare connection goes before another's only one, and an older before a newer.
    pub fn trim(&mut self, limit: usize, now: Instant) -> Vec<Connection> {
        self.limit = limit;
        self.bypassed_until.retain(|_, until| now < *until);
        let rank = |newer: usize, last_use: Instant| (newer > 0 && now - last_use > IN_DEMAND, Reverse(last_use));
        let kept = limit - limit / 8;
        let first_surplus = (kept < self.count).then(|| {
            let origins = self.idle.values().flat_map(FxHashMap::values);
            let connections = origins.flat_map(|connections| connections.iter().rev().enumerate());
            let mut ranks: Vec<_> = connections.map(|(newer, (_, last_use))| rank(newer, *last_use)).collect();
            *ranks.select_nth_unstable(kept).1
        });
        let mut closed = Vec::new();
        let mut close_stale = |connections: &mut Idle| {
            while let Some(&(_, last_use)) = connections.front()
                && (now - last_use > MAX_IDLE
                    || first_surplus.is_some_and(|first| rank(connections.len() - 1, last_use) >= first))
            {
                closed.extend(connections.pop_front().map(|(connection, _)| connection));
            }
            !connections.is_empty()
        };
        self.idle.values_mut().for_each(|origins| origins.retain(|_, connections| close_stale(connections)));
        self.count -= closed.len();
        closed
    }
}
