//! What sessions have committed since a worker last looked.
//!
//! Transactions commit out of order, so a cursor alone would pass over rows. Each commit, once
//! visible, lowers a floor here, and the worker takes the floors before it takes its snapshot.

use crate::id::EndpointKey;
use crate::postgres::datum::Time;
use bytemuck::Zeroable;

const CAPACITY: usize = 4096;

/// How far the worker must look beyond the listed floors.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Zeroable)]
#[repr(u8)]
pub enum Scope {
    #[default]
    Listed = 0,
    /// Other endpoints have new rows too.
    Overflow,
    /// Anything may have changed, and probably nothing but rows.
    Unknown,
    /// Something changed that applies to every endpoint.
    Everything,
}

#[derive(Zeroable)]
pub struct Inbox {
    length: usize,
    commits: u32,
    scope: Scope,
    /// The worker will look by itself in a moment, so new rows need not wake it.
    pub is_polled: bool,
    pub has_reload: bool,
    endpoints: [EndpointKey; CAPACITY],
    floors: [i64; CAPACITY],
    /// Where an endpoint was last listed, by its bucket. A stale entry costs only a second listing.
    positions: [u16; CAPACITY],
    parked: [EndpointKey; CAPACITY],
}

pub struct Posted {
    pub has_changes: bool,
    pub needs_waking: bool,
}

pub struct News {
    pub floors: Vec<(EndpointKey, Time)>,
    pub scope: Scope,
    pub changes: u64,
    pub commits: u32,
    pub has_reload: bool,
}

impl Inbox {
    pub fn post(&mut self, floors: impl IntoIterator<Item = (EndpointKey, Time)>, scope: Scope) -> Posted {
        let was_empty = self.is_empty();
        let mut has_changes = scope == Scope::Everything;
        self.scope = self.scope.max(scope);
        self.commits = self.commits.saturating_add(1);
        for (endpoint, floor) in floors {
            let is_change = floor == Time::DAWN;
            has_changes |= is_change;
            if is_change || self.parked[bucket(endpoint)] != endpoint {
                self.lower(endpoint, floor);
            }
        }
        Posted { has_changes, needs_waking: has_changes || (was_empty && !self.is_empty() && !self.is_polled) }
    }

    pub fn take(&mut self, changes: u64) -> News {
        let floors: Vec<_> = (0..self.length).map(|at| (self.endpoints[at], Time(self.floors[at]))).collect();
        for (endpoint, _) in floors.iter().filter(|(_, floor)| *floor == Time::DAWN) {
            self.parked[bucket(*endpoint)] = 0;
        }
        self.length = 0;
        News {
            floors,
            scope: std::mem::take(&mut self.scope),
            changes,
            commits: std::mem::take(&mut self.commits),
            has_reload: std::mem::take(&mut self.has_reload),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0 && self.scope == Scope::Listed
    }

    pub fn park(&mut self, endpoints: &[EndpointKey]) {
        for &endpoint in endpoints {
            self.parked[bucket(endpoint)] = endpoint;
        }
    }

    pub fn unpark_all(&mut self) {
        self.parked.fill(0);
    }

    fn lower(&mut self, endpoint: EndpointKey, Time(floor): Time) {
        let at = usize::from(self.positions[bucket(endpoint)]);
        if at < self.length && self.endpoints[at] == endpoint {
            self.floors[at] = self.floors[at].min(floor);
        } else if self.length < CAPACITY {
            (self.endpoints[self.length], self.floors[self.length]) = (endpoint, floor);
            self.positions[bucket(endpoint)] = self.length as u16;
            self.length += 1;
        } else {
            self.scope = self.scope.max(if Time(floor) == Time::DAWN { Scope::Everything } else { Scope::Overflow });
        }
    }
}

fn bucket(endpoint: EndpointKey) -> usize {
    endpoint as usize % CAPACITY
}
