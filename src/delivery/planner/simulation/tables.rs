//! The committed rows of the queue, and what the planner's queries would find in them.

use crate::delivery::planner::{Lookup, Micros, Row, Scan, Sweep};
use crate::id::{EndpointKey, Id};
use std::collections::{BTreeMap, BTreeSet};

const ENDPOINTS_PER_SWEEP_STEP: usize = 512;

/// A row is named by its endpoint and its creation time, which no other row of the endpoint has.
pub type Name = (EndpointKey, Micros);

#[derive(Default)]
pub struct Queue {
    pub rows: BTreeMap<Name, Row>,
    by_due: BTreeSet<(EndpointKey, Micros, Micros)>,
    by_lane: BTreeSet<(EndpointKey, i64, Micros)>,
}

pub fn name(row: &Row) -> Name {
    (row.endpoint, row.created_at)
}

pub fn id(text: std::fmt::Arguments) -> Id {
    Id::try_from(text).expect("a short id")
}

impl Queue {
    pub fn insert(&mut self, row: Row) {
        self.by_due.insert((row.endpoint, row.due_at, row.created_at));
        self.by_lane.extend(row.lane.map(|lane| (row.endpoint, lane, row.created_at)));
        self.rows.insert(name(&row), row);
    }

    pub fn remove(&mut self, name: Name) -> Option<Row> {
        let row = self.rows.remove(&name)?;
        self.by_due.remove(&(row.endpoint, row.due_at, row.created_at));
        row.lane.inspect(|lane| _ = self.by_lane.remove(&(row.endpoint, *lane, row.created_at)));
        Some(row)
    }

    pub fn update(&mut self, name: Name, change: impl FnOnce(&mut Row)) {
        if let Some(mut row) = self.remove(name) {
            change(&mut row);
            self.insert(row);
        }
    }

    pub fn of(&self, endpoint: EndpointKey, floor: Micros) -> impl Iterator<Item = Row> {
        let range = (endpoint, floor, Micros::MIN)..(endpoint + 1, Micros::MIN, Micros::MIN);
        self.by_due.range(range).map(|&(endpoint, _, created_at)| self.rows[&(endpoint, created_at)])
    }

    pub fn lane(&self, endpoint: EndpointKey, lane: i64, floor: Micros) -> impl Iterator<Item = Row> {
        let range = (endpoint, lane, floor)..(endpoint, lane + 1, Micros::MIN);
        self.by_lane.range(range).map(|&(endpoint, _, created_at)| self.rows[&(endpoint, created_at)])
    }

    pub fn scan(&self, scan: &Scan) -> Vec<Row> {
        let last = self.of(scan.endpoint, scan.floor).take(scan.limit).last().map(|row| row.due_at);
        self.of(scan.endpoint, scan.floor).take_while(|row| Some(row.due_at) <= last).collect()
    }

    pub fn look_up(&self, lookup: &Lookup) -> Vec<Row> {
        self.lane(lookup.endpoint, lookup.lane, lookup.floor).take(lookup.limit).collect()
    }

    pub fn sweep(&self, sweep: Sweep, endpoints: usize) -> (Vec<(EndpointKey, Micros)>, Option<EndpointKey>) {
        let keys = (sweep.after.max(-1) + 1..endpoints as EndpointKey).take(ENDPOINTS_PER_SWEEP_STEP);
        let heads = keys.clone().filter_map(|key| Some((key, self.of(key, sweep.since).next()?.due_at))).collect();
        (heads, keys.max().filter(|last| (*last as usize) < endpoints - 1))
    }
}
